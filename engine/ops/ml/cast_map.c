/* CastMap: a map's values in the order of their keys, or each at the place that its key names. */
#include "engine/kernels/reduce/sort.h"
#include "engine/ops/ml/ml.h"
#include "engine/ops/strings/turn.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define SIGN_BIT (UINT64_C(1) << 63) /* Flipped in the entries' keys, which sort as unsigned. */

enum {
    NUMBER_TEXT_STEPS = 64 /* To print or to parse one. */
};

struct cast {
    enum dtype dtype;
    int is_sparse;
    int64_t sparse_width;
};

static status *parse_cast(const struct node *node, void *params)
{
    struct cast *cast = params;
    int choice;

    TRY(node_choice(node, "cast_to", (const char *[]){ "TO_FLOAT", "TO_STRING", "TO_INT64", NULL }, &choice));
    TRY(node_choice(node, "map_form", (const char *[]){ "DENSE", "SPARSE", NULL }, &cast->is_sparse));
    cast->dtype = (const enum dtype[]){ DTYPE_F32, DTYPE_STRING, DTYPE_I64 }[choice];
    cast->sparse_width = node_int(node, "max_map", 1);
    REQUIRE(!cast->is_sparse || cast->sparse_width > 0, "max_map is %" PRId64 ", expected at least 1",
            cast->sparse_width);
    return NULL;
}

static status *parse_number(const char *text, const struct view *output, int64_t place)
{
    char *end;

    errno = 0;
    if (output->dtype == DTYPE_F32)
        ((float *)view_data(output))[place] = strtof(text, &end);
    else
        ((int64_t *)view_data(output))[place] = strtoll(text, &end, 10);
    REQUIRE(end != text && errno == 0, "\"%.40s\" is no %s", text, dtype_name(output->dtype));
    return NULL;
}

static status *cast_value(struct op_eval *eval, const struct view *values, int64_t position, int64_t place)
{
    const struct view *output = &eval->outputs[0].view;
    const struct tensor numbers = tensor_of_view(values);
    char text[400];

    if (values->dtype == output->dtype) {
        memcpy((char *)view_data(output) + (size_t)place * dtype_size(output->dtype),
               tensor_at(&numbers, position), dtype_size(output->dtype));
        return NULL;
    }
    if (values->dtype == DTYPE_STRING)
        return parse_number(string_bytes(view_strings(values)[position]), output, place);
    if (output->dtype == DTYPE_I64) {
        ((int64_t *)view_data(output))[place] = tensor_int(&numbers, position);
        return NULL;
    }
    size_t length = (size_t)snprintf(text, sizeof text, "%f", tensor_real(&numbers, position));

    return string_store_add(eval->strings, text, length, view_strings(output) + place);
}

enum stage {
    LOAD_KEYS,
    SORT_KEYS,
    DROP_REPEATS,
    FILL_OUTPUT,
    DONE,
};

struct casting {
    enum stage stage;
    int64_t position; /* Within the stage. */
    struct view memory;
    int64_t count; /* Of entries. */
    int64_t kept;
    int64_t placed;
    struct sort_state sort;
};

static const struct view *map_part(const struct op_eval *eval, int part)
{
    return &eval->inputs[0].sequence->items[part];
}

static status *begin_casting(const struct op_eval *eval, struct casting *casting)
{
    TRY(datum_require_map(&eval->inputs[0], "the input"));
    TRY(require_type(map_part(eval, MAP_KEYS)->dtype, TYPE_BIT(DTYPE_I64), "a key"));
    TRY(require_type(map_part(eval, MAP_VALUES)->dtype, TYPE_BIT(DTYPE_F32) | TYPES_STRING, "a value"));
    casting->count = shape_count(&map_part(eval, MAP_KEYS)->shape);
    return view_init_pooled(&casting->memory, DTYPE_U8, &SHAPE(2, casting->count, sizeof(struct sort_entry)));
}

static int64_t stage_length(const struct cast *cast, const struct casting *casting)
{
    if (casting->stage == FILL_OUTPUT)
        return cast->is_sparse ? cast->sparse_width : casting->kept;
    return casting->stage == SORT_KEYS && casting->count ? sort_step_count(casting->count) : casting->count;
}

static status *fill_place(struct op_eval *eval, struct casting *casting, int64_t place, int64_t *steps)
{
    static const struct string padding = { 3, "0.f" };
    const struct cast *cast = eval->params;
    const struct view *values = map_part(eval, MAP_VALUES);
    const struct view *output = &eval->outputs[0].view;
    const struct sort_entry *entry = (struct sort_entry *)view_data(&casting->memory) + casting->placed;
    const int64_t key = casting->placed < casting->kept ? (int64_t)(entry->key ^ SIGN_BIT) : INT64_MAX;

    REQUIRE(!cast->is_sparse || key >= 0, "the key %" PRId64 " is negative", key);
    if (!cast->is_sparse || key == place) {
        casting->placed++;
        *steps -= NUMBER_TEXT_STEPS;
        if (values->dtype == DTYPE_STRING)
            *steps -= (int64_t)string_length(view_strings(values)[entry->index]);
        return cast_value(eval, values, entry->index, place);
    }
    if (output->dtype == DTYPE_STRING)
        view_strings(output)[place] = &padding;
    else
        memset((char *)view_data(output) + (size_t)place * dtype_size(output->dtype), 0,
               dtype_size(output->dtype));
    return NULL;
}

static status *take_step(struct op_eval *eval, struct casting *casting, int64_t at, int64_t *steps)
{
    struct sort_entry *entries = view_data(&casting->memory);
    const int64_t *keys = view_data(map_part(eval, MAP_KEYS));

    if (casting->stage == FILL_OUTPUT)
        return fill_place(eval, casting, at, steps);
    if (casting->stage == LOAD_KEYS) {
        entries[at] = (struct sort_entry){ (uint64_t)keys[at] ^ SIGN_BIT, at };
    } else if (casting->stage == SORT_KEYS) {
        sort_step(&casting->sort, entries, entries + casting->count, casting->count, at);
        *steps -= MIN(casting->count, SORT_STEP_ENTRIES);
    } else if (at + 1 == casting->count || entries[at + 1].key != entries[at].key) {
        entries[casting->kept++] = entries[at];
    }
    return NULL;
}

static status *eval_cast(struct op_eval *eval)
{
    const struct cast *cast = eval->params;
    struct casting *casting = eval->state;

    if (!casting->memory.buffer)
        TRY(begin_casting(eval, casting));
    for (int64_t steps = TURN_STEPS; casting->stage != DONE && steps > 0; steps--) {
        if (casting->position < stage_length(cast, casting)) {
            TRY(take_step(eval, casting, casting->position++, &steps));
            continue;
        }
        casting->position = 0;
        if (++casting->stage == FILL_OUTPUT) {
            struct shape shape = SHAPE(1, stage_length(cast, casting));

            TRY(shape_check(&shape));
            TRY(view_init_pooled(&eval->outputs[0].view, cast->dtype, &shape));
        }
    }
    eval->again = casting->stage != DONE;
    return NULL;
}

static void release_casting(void *state)
{
    view_fini(&((struct casting *)state)->memory);
}

static const struct op op_cast_map = {
    .min_inputs = 1,
    .max_inputs = 1,
    .string_outputs = true,
    .params_bytes = sizeof(struct cast),
    .parse = parse_cast,
    .eval = eval_cast,
    .eval_release = release_casting,
    .eval_state_bytes = sizeof(struct casting),
};

OP_ROWS({ DOMAIN_ML, "CastMap", 1, ML_OPSET, &op_cast_map, "cast_to map_form max_map" });
