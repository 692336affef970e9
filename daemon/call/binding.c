#include "daemon/call/binding.h"

#include "proto/kserve/strings.h"
#include "proto/triton/datatypes.h"

#include <string.h>

status *binding_init(struct binding *binding, const struct served_model *served, bool by_signature)
{
    const struct model_info *info = model_info(served->model);
    size_t output_bytes = sizeof *binding->outputs + sizeof *binding->positions + sizeof *binding->wanted;

    *binding = (struct binding){ .info = info, .signature = by_signature ? served->signature : NULL };
    /* The four arrays share one allocation, in descending order of alignment. */
    TRY_ALLOC(binding->inputs =
                  calloc(1, info->input_count * sizeof(struct view) + info->output_count * output_bytes + 1));
    binding->outputs = (size_t *)(binding->inputs + info->input_count);
    binding->positions = binding->outputs + info->output_count;
    binding->wanted = (bool *)(binding->positions + info->output_count);
    return NULL;
}

void binding_fini(struct binding *binding)
{
    free(TAKE(binding->inputs));
}

/* Callers mostly keep the model's order, which spares the search. */
static status *find_port(const struct port *ports, size_t count, const char *role, const char *name,
                         size_t guess, size_t *out_port)
{
    *out_port = guess;
    if (guess < count && strcmp(ports[guess].name, name) == 0)
        return NULL;
    return port_find(ports, count, role, name, out_port);
}

static status *refuse_default(const struct model_info *info, const char *name)
{
    for (size_t i = 0; i < info->default_count; i++)
        if (strcmp(info->inputs[info->input_count + i].name, name) == 0)
            return INVALID("input \"%s\" has a default, which is a constant unless the model is loaded with "
                           "feed_defaults",
                           name);
    return NULL;
}

static status *reshape_strings(const struct signature *signature, size_t port, struct view *packed)
{
    struct shape shape;
    struct view elements;

    TRY(strings_open(packed, &shape, &elements));
    TRY(signature_reshape_input(signature, port, &shape));
    strings_reshape(&elements, &shape, packed);
    return NULL;
}

status *binding_add_input(struct binding *binding, const char *name, const struct view *view)
{
    const struct signature *signature = binding->signature;
    const struct port *ports = signature ? signature->inputs.ports : binding->info->inputs;
    size_t count = signature ? signature->inputs.count : binding->info->input_count;
    size_t port;

    if (binding->input_count >= count || strcmp(ports[binding->input_count].name, name) != 0)
        TRY(refuse_default(binding->info, name));
    TRY(find_port(ports, count, "input", name, binding->input_count++, &port));

    struct view *bound = &binding->inputs[signature ? signature->inputs.items[port].model_index : port];

    REQUIRE(!bound->buffer, "input \"%s\" is given twice", name);
    *bound = *view;
    if (!signature)
        return NULL;

    enum dtype dtype = view->dtype == DTYPE_PACKED ? DTYPE_STRING : view->dtype;

    REQUIRE(dtype == ports[port].dtype, "input \"%s\" is %s, but the model takes %s", name,
            kserve_type_name(dtype), kserve_type_name(ports[port].dtype));
    if (dtype == DTYPE_STRING)
        return reshape_strings(signature, port, bound);
    return signature_reshape_input(signature, port, &bound->shape);
}

status *binding_add_output(struct binding *binding, const char *name)
{
    const struct signature *signature = binding->signature;
    const struct port *ports = signature ? signature->outputs.ports : binding->info->outputs;
    size_t count = signature ? signature->outputs.count : binding->info->output_count;
    size_t port;

    TRY(find_port(ports, count, "output", name, binding->output_count, &port));

    size_t index = signature ? signature->outputs.items[port].model_index : port;

    REQUIRE(!binding->wanted[index], "output \"%s\" is asked for twice", name);
    binding->wanted[index] = true;
    binding->positions[index] = binding->output_count;
    binding->outputs[binding->output_count++] = port;
    return NULL;
}

struct run_options binding_options(const struct binding *binding)
{
    return (struct run_options){ .inputs = binding->inputs,
                                 .wanted = binding->output_count ? binding->wanted : NULL };
}
