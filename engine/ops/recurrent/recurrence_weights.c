#include "engine/cache/weights_cache.h"
#include "engine/ops/recurrent/recurrence.h"

#include <string.h>

size_t recurrence_packed_bytes(const struct recurrence_params *params, int64_t hidden)
{
    int64_t stretches = params->directions * divide_up(hidden, STRETCH_UNITS);

    return (size_t)recurrence_panels_offset(params, hidden, stretches, 0) * sizeof(float);
}

void recurrence_pack(const struct recurrence_params *params, const struct tensor *weights, float *panels)
{
    int64_t hidden = weights->shape.dims[2];
    int64_t stretches = divide_up(hidden, STRETCH_UNITS);

    for (int64_t stretch = 0; stretch < params->directions * stretches; stretch++) {
        int64_t unit = stretch % stretches * STRETCH_UNITS;

        for (int64_t gate = 0; gate < params->gates; gate++) {
            const float *from =
                tensor_at(weights, ((stretch / stretches * params->gates + gate) * hidden + unit) * hidden);
            float *to = panels + recurrence_panels_offset(params, hidden, stretch, gate);

            SIMD_PICK(stretch_pack)(to, from, MIN(hidden - unit, STRETCH_UNITS), hidden);
        }
    }
}

static status *fill_packed(void *context, void *destination)
{
    const struct recurrence_params *params = context;

    recurrence_pack(params, &params->packed_from, destination);
    return NULL;
}

/* Weights of a wrong shape stay, for `infer` to refuse. */
static bool can_pack(const struct recurrence_params *params, const struct view *weights)
{
    const int64_t *dims = weights->shape.dims;

    return weights->dtype == DTYPE_F32 && weights->shape.rank == 3 && shape_count(&weights->shape) > 0 &&
           dims[0] == params->directions && dims[1] == params->gates * dims[2];
}

status *recurrence_prepare(struct node *node, const struct op_env *env)
{
    struct recurrence_params *params = node->params;
    struct constant *weights = node_constant(node, RECURRENT_WEIGHTS);
    struct {
        char tag[8];
        int64_t layout[3];
        uint8_t digest[DIGEST_BYTES];
    } key = { "recur", { isa_in_use, params->gates, params->directions } };

    if (!weights || !can_pack(params, &weights->view))
        return NULL;
    memcpy(key.digest, constant_digest(weights), DIGEST_BYTES);
    params->packed_from = tensor_of_view(&weights->view);
    TRY(weights_cache_acquire(env->weights_cache, &key, sizeof key,
                              recurrence_packed_bytes(params, weights->view.shape.dims[2]), fill_packed,
                              params, &params->packed));
    params->packed_from.data = NULL;
    return node_set_input(node, RECURRENT_WEIGHTS, NULL);
}

void recurrence_release(void *params)
{
    buffer_unref(TAKE(((struct recurrence_params *)params)->packed));
}
