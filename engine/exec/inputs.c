#include "engine/exec/inputs.h"

static status *check_input(const struct port *port, const struct view *input)
{
    /* What is packed is checked as it is unpacked. */
    if (input->dtype == DTYPE_PACKED && (!port_is_plain(port) || port_may_be_omitted(port)))
        return NULL;
    if (port->kind == PORT_SEQUENCE && input->shape.rank > 0 &&
        (input->dtype == port->dtype || input->shape.dims[0] == 0))
        return NULL;
    REQUIRE(port_is_plain(port), "expected %s, got a tensor of %s", port_type_text(port).text,
            dtype_name(input->dtype));
    REQUIRE(input->dtype != DTYPE_PACKED, "expected %s, got strings, a sequence, a map or nothing",
            dtype_name(port->dtype));
    REQUIRE(input->dtype == port->dtype, "expected %s, got %s", dtype_name(port->dtype),
            dtype_name(input->dtype));
    return port_check_shape(port, &input->shape);
}

status *inputs_check(const struct model_info *info, const struct view *inputs)
{
    for (size_t index = 0; index < info->input_count; index++) {
        const struct port *port = &info->inputs[index];

        if (inputs[index].buffer)
            TRY_CONTEXT(check_input(port, &inputs[index]), "input \"%s\"", port->name);
        else
            REQUIRE(port_may_be_omitted(port), "input \"%s\" is missing", port->name);
    }
    return NULL;
}
