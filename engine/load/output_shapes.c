/* Fills in what the file leaves open about the outputs. Operators know sizes but no symbols, so the model is
 * planned for a few sizes of the inputs' open dimensions. An output's dimension that is the same in all these
 * probes is fixed, and one that always follows an input's has its name. */
#include "engine/exec/model.h"
#include "engine/load/source.h"
#include "engine/plan/plan.h"

enum {
    PROBE_COUNT = 3,
    MAX_SYMBOLS = 64,
    PROBE_STEP = 32, /* Networks that halve a picture five times and double it again take only multiples. */
};

struct probes {
    const char *symbols[MAX_SYMBOLS]; /* The names of the inputs' dimensions, which the file has interned. */
    int symbol_count;
    struct plan *plans[PROBE_COUNT]; /* NULL where the model takes no such inputs. */
};

static void probes_fini(struct probes *probes)
{
    for (int probe = 0; probe < PROBE_COUNT; probe++)
        plan_unref(probes->plans[probe]);
}

static int find_symbol(const struct probes *probes, const char *name)
{
    for (int symbol = 0; symbol < probes->symbol_count; symbol++) {
        if (probes->symbols[symbol] == name)
            return symbol;
    }
    return -1;
}

/* False if there are too many, or an input's rank is open. */
static bool collect_symbols(struct probes *probes, const struct model_info *info)
{
    for (const struct port *port = info->inputs; port < info->inputs + info->input_count; port++) {
        if (!port->has_shape || !port_is_plain(port))
            return false;
        for (int axis = 0; axis < port->shape.rank; axis++) {
            const char *name = port->dim_names[axis];

            if (!name || find_symbol(probes, name) >= 0)
                continue;
            if (probes->symbol_count == MAX_SYMBOLS)
                return false;
            probes->symbols[probes->symbol_count++] = name;
        }
    }
    return true;
}

static int64_t symbol_size(int symbol, int probe)
{
    return probe == 0 ? 1 : (int64_t)PROBE_STEP * (symbol + 2 * probe - 1);
}

/* Dimensions without a name have one size for each axis, since those of two inputs mostly must agree. */
static struct shape probe_shape(const struct probes *probes, const struct port *port, int probe)
{
    struct shape shape = port->shape;

    for (int axis = 0; axis < shape.rank; axis++) {
        const char *name = port->dim_names[axis];

        if (shape.dims[axis] < 0)
            shape.dims[axis] =
                symbol_size(name ? find_symbol(probes, name) : probes->symbol_count + axis, probe);
    }
    return shape;
}

static status *plan_probe(const struct model *model, struct probes *probes, int probe)
{
    const struct model_info *info = &model->info;
    SCOPED_FINI(plan_key_fini) struct plan_key key = { model->program };

    for (size_t index = 0; index < info->input_count; index++) {
        struct shape shape = probe_shape(probes, &info->inputs[index], probe);

        TRY(shape_check(&shape));
        plan_key_add_shape(&key, model->graph->inputs[index], info->inputs[index].dtype, &shape);
    }
    TRY(text_status(&key.entries));
    TRY(plan_build_take(&key, &probes->plans[probe]));
    if (!probes->plans[probe]->delivers)
        plan_unref(TAKE(probes->plans[probe]));
    return NULL;
}

/* Without both large probes, as when an open dimension must match a fixed one, only types and ranks are
 * known. */
static bool tell_dimensions(const struct probes *probes)
{
    return probes->plans[1] && probes->plans[2];
}

/* Whether an output's dimension is `fixed` in every probe, or else the size of `symbol`. */
static bool is_always(const struct probes *probes, size_t output, int axis, int64_t fixed, int symbol)
{
    if (!tell_dimensions(probes))
        return false;
    for (int probe = 0; probe < PROBE_COUNT; probe++) {
        const struct plan *plan = probes->plans[probe];

        if (plan &&
            plan->buffers[output].shape.dims[axis] != (symbol < 0 ? fixed : symbol_size(symbol, probe)))
            return false;
    }
    return true;
}

static void complete_port(const struct probes *probes, size_t output, struct port *port)
{
    const struct result_buffer *seen = &(probes->plans[1] ?: probes->plans[0])->buffers[output];

    if (!port->dtype && dtype_is_plain(seen->dtype))
        port->dtype = seen->dtype;
    for (int probe = 0; probe < PROBE_COUNT; probe++) {
        if (probes->plans[probe] && probes->plans[probe]->buffers[output].shape.rank != seen->shape.rank)
            return;
    }
    if (port->has_shape && port->shape.rank != seen->shape.rank)
        return;
    for (int axis = 0; axis < seen->shape.rank; axis++) {
        if (port->has_shape && port->shape.dims[axis] >= 0)
            continue;

        bool is_fixed = is_always(probes, output, axis, seen->shape.dims[axis], -1);

        port->shape.dims[axis] = is_fixed ? seen->shape.dims[axis] : -1;
        for (int symbol = 0; !is_fixed && !port->dim_names[axis] && symbol < probes->symbol_count; symbol++) {
            if (is_always(probes, output, axis, 0, symbol))
                port->dim_names[axis] = probes->symbols[symbol];
        }
    }
    port->shape.rank = seen->shape.rank;
    port->has_shape = true;
}

static bool leaves_something_open(const struct probes *probes, const struct model_info *info)
{
    for (const struct port *port = info->outputs; port < info->outputs + info->output_count; port++) {
        if (!port->dtype || !port->has_shape)
            return true;
        for (int axis = 0; axis < port->shape.rank; axis++) {
            if (port->shape.dims[axis] < 0 && find_symbol(probes, port->dim_names[axis]) < 0)
                return true;
        }
    }
    return false;
}

void model_infer_outputs(struct model *model)
{
    SCOPED_FINI(probes_fini) struct probes probes = { 0 };
    struct model_info *info = &model->info;

    if (!collect_symbols(&probes, info) || !leaves_something_open(&probes, info))
        return;
    for (int probe = 0; probe < PROBE_COUNT; probe++)
        status_free(plan_probe(model, &probes, probe));
    for (size_t index = 0; (probes.plans[0] || probes.plans[1]) && index < info->output_count; index++)
        complete_port(&probes, index, &model->source->file.outputs[index]);
}
