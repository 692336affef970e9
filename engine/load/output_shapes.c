/* Fills in what the file leaves open about the outputs. Operators know sizes but no symbols, so shapes are
 * found for several sizes of the inputs' open dimensions. An output's dimension that is the same in all these
 * probes is fixed, and one that always follows an input's has its name. */
#include "engine/exec/model.h"
#include "engine/load/source.h"
#include "engine/plan/shapes.h"

#include <string.h>

enum {
    MAX_SYMBOLS = 64
};

/* The nth symbol has the size first + n * step. */
static const struct probe {
    int64_t first;
    int64_t step;
    bool by_axis; /* Then n is the axis, for files that give two names to dimensions that must agree. */
} PROBES[] = {
    { 1, 0 },
    { 32, 32 }, /* Networks that halve a picture five times and double it again take only multiples. */
    { 96, 64 },
    { 37, 2 },     /* Shows a size that is rounded up. */
    { 100003, 6 }, /* Shows one that is cut off. */
    { 2400, -32 }, /* For a dimension that must exceed a later one. */
    { 64, 32, true },
    { 160, 64, true },
};

#define PROBE_COUNT ((int)ARRAY_COUNT(PROBES))

struct symbol {
    const char *name; /* The file has interned it. */
    int axis;
};

struct probing {
    const struct model_info *info;
    struct symbol symbols[MAX_SYMBOLS];
    int symbol_count;
    struct tensor *inputs;
    struct tensor *outputs; /* By output, then by probe. Without a type where the probe found nothing. */
};

static void probing_fini(struct probing *probing)
{
    free(probing->inputs);
    free(probing->outputs);
}

static int find_symbol(const struct probing *probing, const char *name)
{
    for (int symbol = 0; symbol < probing->symbol_count; symbol++) {
        if (probing->symbols[symbol].name == name)
            return symbol;
    }
    return -1;
}

/* False if there are too many. */
static bool collect_symbols(struct probing *probing)
{
    const struct model_info *info = probing->info;

    for (const struct port *port = info->inputs; port < info->inputs + info->input_count; port++) {
        for (int axis = 0; axis < port->shape.rank; axis++) {
            const char *name = port->dim_names[axis];

            if (!name || find_symbol(probing, name) >= 0)
                continue;
            if (probing->symbol_count == MAX_SYMBOLS)
                return false;
            probing->symbols[probing->symbol_count++] = (struct symbol){ name, axis };
        }
    }
    return true;
}

/* Dimensions without a name have one size for each axis, since those of two inputs mostly must agree. */
static int64_t probe_size(const struct probing *probing, int probe, int symbol, int axis)
{
    int number = symbol < 0 ? probing->symbol_count + axis : symbol;

    if (PROBES[probe].by_axis)
        number = symbol < 0 ? axis : probing->symbols[symbol].axis;
    return PROBES[probe].first + number * PROBES[probe].step;
}

static struct tensor probe_input(const struct probing *probing, const struct port *port, int probe)
{
    struct tensor input = { .dtype = port->dtype, .shape = port->shape };

    if (!port->has_shape || port->kind != PORT_TENSOR || port_may_be_omitted(port))
        return (struct tensor){ 0 };
    for (int axis = 0; axis < input.shape.rank; axis++) {
        if (input.shape.dims[axis] < 0)
            input.shape.dims[axis] =
                probe_size(probing, probe, find_symbol(probing, port->dim_names[axis]), axis);
    }
    return input;
}

static status *run_probes(struct probing *probing, const struct program *program)
{
    const struct model_info *info = probing->info;
    SCOPED(free) struct tensor *outputs = NULL;

    TRY_ALLOC(outputs = calloc(info->output_count + 1, sizeof *outputs));
    TRY_ALLOC(probing->inputs = calloc(info->input_count + 1, sizeof *probing->inputs));
    TRY_ALLOC(probing->outputs = calloc(info->output_count * PROBE_COUNT + 1, sizeof *probing->outputs));
    for (int probe = 0; probe < PROBE_COUNT; probe++) {
        for (size_t index = 0; index < info->input_count; index++)
            probing->inputs[index] = probe_input(probing, &info->inputs[index], probe);
        TRY(program_find_shapes(program, probing->inputs, probe, outputs));
        for (size_t index = 0; index < info->output_count; index++)
            probing->outputs[index * PROBE_COUNT + (size_t)probe] = outputs[index];
    }
    return NULL;
}

/* Whether a dimension is `fixed` in every probe, or else the size of `symbol`. It takes two probes to tell.
 */
static bool is_always(const struct probing *probing, const struct tensor *seen, int axis, int64_t fixed,
                      int symbol)
{
    int witnesses = 0;

    for (int probe = 0; probe < PROBE_COUNT; probe++) {
        if (!seen[probe].dtype)
            continue;
        if (seen[probe].shape.dims[axis] != (symbol < 0 ? fixed : probe_size(probing, probe, symbol, 0)))
            return false;
        witnesses += probe > 0;
    }
    return witnesses >= 2;
}

static void complete_port(const struct probing *probing, const struct tensor *seen, struct port *port)
{
    const struct tensor *sample = NULL;

    for (int probe = 0; probe < PROBE_COUNT && !sample; probe++)
        sample = seen[probe].dtype ? &seen[probe] : NULL;
    if (!sample || port->kind != PORT_TENSOR)
        return;
    if (!port->dtype && dtype_is_plain(sample->dtype))
        port->dtype = sample->dtype;
    for (int probe = 0; probe < PROBE_COUNT; probe++) {
        if (seen[probe].dtype && seen[probe].shape.rank != sample->shape.rank)
            return;
    }
    if (port->has_shape && port->shape.rank != sample->shape.rank)
        return;
    for (int axis = 0; axis < sample->shape.rank; axis++) {
        if (port->has_shape && port->shape.dims[axis] >= 0)
            continue;

        bool is_fixed = is_always(probing, seen, axis, sample->shape.dims[axis], -1);

        port->shape.dims[axis] = is_fixed ? sample->shape.dims[axis] : -1;
        for (int symbol = 0; !is_fixed && !port->dim_names[axis] && symbol < probing->symbol_count;
             symbol++) {
            if (is_always(probing, seen, axis, 0, symbol))
                port->dim_names[axis] = probing->symbols[symbol].name;
        }
    }
    port->shape.rank = sample->shape.rank;
    port->has_shape = true;
}

static bool leaves_something_open(const struct probing *probing)
{
    const struct model_info *info = probing->info;

    for (const struct port *port = info->outputs; port < info->outputs + info->output_count; port++) {
        if (!port->dtype || !port->has_shape)
            return true;
        for (int axis = 0; axis < port->shape.rank; axis++) {
            if (port->shape.dims[axis] < 0 && find_symbol(probing, port->dim_names[axis]) < 0)
                return true;
        }
    }
    return false;
}

void model_infer_outputs(struct model *model)
{
    SCOPED_FINI(probing_fini) struct probing probing = { &model->info };
    size_t cache_count;
    const struct model_cache *caches = model_caches(model, &cache_count);

    if (!collect_symbols(&probing) || !leaves_something_open(&probing) ||
        !status_consume(run_probes(&probing, model->program)))
        return;
    /* The program has only a placeholder for such an output. */
    for (size_t index = 0; index < cache_count; index++)
        memset(&probing.outputs[caches[index].output * PROBE_COUNT], 0,
               PROBE_COUNT * sizeof *probing.outputs);
    for (size_t index = 0; index < model->info.output_count; index++)
        complete_port(&probing, &probing.outputs[index * PROBE_COUNT], &model->source->file.outputs[index]);
}
