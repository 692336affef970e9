#include "engine/exec/caches.h"

#include "engine/exec/run.h"
#include "engine/ops/indexing/index.h"

struct held_cache {
    struct view past;
    struct view present; /* Unless it is in the slab. */
    bool wanted;
};

struct run_caches {
    size_t count;
    run_place_slab *place_slab;
    struct view slab;
    bool is_open;
    struct cached_state state; /* Of the step at hand. */
    struct cache_sequence *sequences;
    struct cache_memory *memories;
    struct held_cache held[];
};

status *caches_list(struct model *model)
{
    TRY_ALLOC(model->caches = ARENA_NEW(&model->graph->arena, struct model_cache, model->info.output_count));
    LIST_FOR_EACH(const struct node, node, &model->graph->nodes, link) {
        if (node->op != &op_cached_attention)
            continue;

        struct ints ports = node_ints(node, "ports");
        if (((const struct cached_params *)node->params)->layer * 2 != (int64_t)model->cache_count)
            return status_new(STATUS_INTERNAL, "the layers of the cache are out of order");
        for (size_t index = 0; index < ports.count; index += 2)
            model->caches[model->cache_count++] =
                (struct model_cache){ (size_t)ports.items[index], (size_t)ports.items[index + 1] };
    }
    return NULL;
}

const struct model_cache *model_caches(const struct model *model, size_t *out_count)
{
    *out_count = model->cache_count;
    return model->caches;
}

status *caches_new(struct run *run, const struct run_options *options)
{
    const struct model *model = run->model;
    struct run_caches *caches = calloc(1, sizeof *caches + model->cache_count * sizeof *caches->held);

    TRY_ALLOC(run->caches = caches);
    TRY_ALLOC(caches->memories = calloc(model->cache_count, sizeof *caches->memories));
    caches->count = model->cache_count;
    caches->place_slab = options->place_slab;
    for (size_t index = 0; index < caches->count; index++) {
        struct model_cache ports = model->caches[index];
        const struct view *past = &options->inputs[ports.input];

        REQUIRE(past->shape.rank == 4, "input \"%s\": the past has shape %s, but needs four axes",
                model->info.inputs[ports.input].name, shape_text(&past->shape).text);
        caches->held[index] = (struct held_cache){ view_clone(past), .wanted = run->wanted[ports.output] };
        caches->memories[index] = (struct cache_memory){ past->shape, view_data(past),
                                                         options->past_capacity ?: past->shape.dims[2] };
        if (!run->wanted[ports.output] || !shape_equal(&past->shape, &caches->held[0].past.shape))
            caches->place_slab = NULL;
        run->wanted[ports.output] = false;
    }
    return NULL;
}

void caches_free(struct run_caches *caches)
{
    if (!caches)
        return;
    for (size_t index = 0; index < caches->count; index++) {
        view_fini(&caches->held[index].past);
        view_fini(&caches->held[index].present);
    }
    view_fini(&caches->slab);
    free(caches->sequences);
    free(caches->memories);
    free(caches);
}

bool caches_are_due(const struct run *run)
{
    const struct step *step = run->caches && !run->caches->is_open ? run_step(run) : NULL;

    return step && step->op == &op_cached_attention;
}

/* Sets the sequences and the presents' lengths. `out_appends` says whether all of the past stays as it is. */
static status *measure(struct run_caches *caches, const struct op_call *call, bool *out_appends)
{
    const struct tensor *positions = &call->inputs[CACHED_POSITIONS];
    int64_t tokens = positions->shape.dims[1];
    int64_t total = read_integer_once(&call->inputs[CACHED_TOTAL_LENGTH], 0);
    int64_t shortest_past = INT64_MAX;

    for (size_t index = 0; index < caches->count; index++) {
        int64_t past_length = caches->memories[index].past_shape.dims[2];

        caches->memories[index].length = MAX(total, past_length);
        shortest_past = MIN(shortest_past, past_length);
    }
    if (!caches->sequences)
        TRY_ALLOC(caches->sequences = calloc((size_t)positions->shape.dims[0], sizeof *caches->sequences));
    *out_appends = true;
    for (int64_t sequence = 0; sequence < positions->shape.dims[0]; sequence++) {
        int64_t first = read_integer_once(positions, sequence * tokens);
        int64_t last = read_integer_once(&call->inputs[CACHED_LAST_POSITIONS], sequence);

        REQUIRE(first >= 0 && first <= shortest_past && first + tokens <= total,
                "seqlens_k implies a past of %" PRId64 " tokens, but it has %" PRId64, first, shortest_past);
        caches->sequences[sequence] = (struct cache_sequence){ first, CLAMP(last, -1, total - 1) + 1 };
        *out_appends &= first == shortest_past;
    }
    return NULL;
}

static status *place_in_slab(struct run *run, bool appends)
{
    struct run_caches *caches = run->caches;
    const int64_t *dims = caches->memories->past_shape.dims;
    struct shape shape = SHAPE((int64_t)caches->count, dims[0], dims[1], caches->memories->length, dims[3]);

    TRY(shape_check(&shape));
    caches->place_slab(run->context, &shape, appends, &caches->slab);
    for (size_t index = 0; caches->slab.buffer && index < caches->count; index++) {
        caches->memories[index].present =
            (float *)view_data(&caches->slab) + (int64_t)index * shape_product(&caches->slab.shape, 1, 5);
        caches->memories[index].capacity = caches->slab.shape.dims[3];
    }
    return NULL;
}

static status *place_alone(struct run *run, size_t index)
{
    struct held_cache *held = &run->caches->held[index];
    struct cache_memory *memory = &run->caches->memories[index];
    size_t output = run->model->caches[index].output;
    struct shape shape = memory->past_shape;

    shape.dims[2] = memory->capacity = memory->length;
    TRY(shape_check(&shape));
    if (held->wanted && run->place_output)
        TRY(run->place_output(run->context, output, DTYPE_F32, &shape, &held->present));
    if (!held->present.buffer)
        TRY_CONTEXT(view_init_pooled(&held->present, DTYPE_F32, &shape), "output \"%s\" of shape %s",
                    run->model->info.outputs[output].name, shape_text(&shape).text);
    memory->present = view_data(&held->present);
    if (held->wanted)
        run->outputs[output] = view_clone(&held->present);
    return NULL;
}

status *caches_open(struct run *run)
{
    struct run_caches *caches = run->caches;
    struct op_call call = step_bind_call(run, run_step(run));
    bool appends = false;

    /* A client may have changed the lengths since an attempt that found too little memory. */
    for (size_t index = 0; index < caches->count; index++) {
        view_fini(&caches->held[index].present);
        view_fini(&run->outputs[run->model->caches[index].output]);
    }
    TRY(node_context(measure(caches, &call, &appends), call.node));
    if (caches->place_slab)
        TRY(place_in_slab(run, appends));
    for (size_t index = 0; !caches->slab.buffer && index < caches->count; index++)
        TRY(place_alone(run, index));
    caches->is_open = true;
    return NULL;
}

status *caches_bind(struct run *run, struct op_call *call)
{
    struct run_caches *caches = run->caches;
    int64_t layer = ((const struct cached_params *)call->params)->layer;

    caches->state = (struct cached_state){ caches->memories + 2 * layer, caches->sequences };
    return node_context(cached_attention_bind(call, &caches->state), call->node);
}
