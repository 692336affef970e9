#include "engine/ops/control/datum.h"

#include "engine/ops/arguments.h"

#include <string.h>

struct datum datum_clone(const struct datum *datum)
{
    if (datum->sequence)
        datum->sequence->references++;
    return (struct datum){ view_clone(&datum->view), datum->sequence };
}

void datum_fini(struct datum *datum)
{
    struct sequence *sequence = datum->sequence;

    view_fini(&datum->view);
    *datum = (struct datum){ 0 };
    if (!sequence || --sequence->references)
        return;
    for (size_t index = 0; index < sequence->count; index++)
        view_fini(&sequence->items[index]);
    budget_release(MEMORY_WORKSPACE, sequence->capacity * sizeof(struct view));
    free(sequence->items);
    free(sequence);
}

static const char *describe(const struct datum *datum)
{
    if (datum->sequence)
        return datum->sequence->is_map ? "made of maps" : "a sequence";
    return datum->view.buffer ? "a tensor" : "absent";
}

status *datum_require_tensor(const struct datum *datum, const char *role)
{
    REQUIRE(datum->view.buffer, "%s is %s, expected a tensor", role, describe(datum));
    return NULL;
}

status *datum_require_sequence(const struct datum *datum, const char *role)
{
    REQUIRE(datum->sequence && !datum->sequence->is_map, "%s is %s, expected a sequence", role,
            describe(datum));
    return NULL;
}

status *datum_require_map(const struct datum *datum, const char *role)
{
    REQUIRE(datum->sequence && datum->sequence->is_map && datum->sequence->items[MAP_VALUES].shape.rank == 1,
            "%s is %s, expected one map", role, describe(datum));
    return NULL;
}

static status *require_scalar(const struct datum *datum, uint32_t types, const char *role)
{
    TRY(datum_require_tensor(datum, role));
    TRY(require_type(datum->view.dtype, types, role));
    REQUIRE(shape_count(&datum->view.shape) == 1, "%s has shape %s, expected one element", role,
            shape_text(&datum->view.shape).text);
    return NULL;
}

status *datum_read_integer(const struct datum *datum, const char *role, int64_t *out_value)
{
    TRY(require_scalar(datum, TYPES_INDEX, role));
    if (datum->view.dtype == DTYPE_I64)
        *out_value = READ_ONCE(*(int64_t *)view_data(&datum->view));
    else
        *out_value = READ_ONCE(*(int32_t *)view_data(&datum->view));
    return NULL;
}

status *datum_read_bool(const struct datum *datum, const char *role, bool *out_value)
{
    TRY(require_scalar(datum, TYPES_BOOL, role));
    *out_value = READ_ONCE(*(uint8_t *)view_data(&datum->view)) != 0;
    return NULL;
}

status *datum_init_scalar(struct datum *datum, enum dtype dtype, int64_t value, bool as_vector)
{
    TRY(view_init_pooled(&datum->view, dtype, &(struct shape){ as_vector, { 1 } }));
    memcpy(view_data(&datum->view), &value, dtype_size(dtype));
    return NULL;
}

status *datum_init_sequence(struct datum *datum, enum dtype dtype)
{
    TRY_ALLOC(datum->sequence = malloc(sizeof *datum->sequence));
    *datum->sequence = (struct sequence){ .references = 1, .dtype = dtype };
    return NULL;
}

static status *reserve_items(struct sequence *sequence, size_t count)
{
    if (count <= sequence->capacity)
        return NULL;
    if (count > SEQUENCE_MAX_ITEMS)
        return TOO_LARGE("the sequence grows past the limit of %d tensors", SEQUENCE_MAX_ITEMS);

    size_t capacity = MAX(count, 2 * sequence->capacity);
    size_t added_bytes = (capacity - sequence->capacity) * sizeof(struct view);

    TRY(budget_charge(MEMORY_WORKSPACE, added_bytes));

    struct view *items = realloc(sequence->items, capacity * sizeof(struct view));

    if (!items) {
        budget_release(MEMORY_WORKSPACE, added_bytes);
        return status_no_memory();
    }
    sequence->items = items;
    sequence->capacity = capacity;
    return NULL;
}

status *datum_init_map(struct datum *datum, const struct view *keys, const struct view *values)
{
    int rank = values->shape.rank;

    REQUIRE(keys->shape.rank == 1 && (rank == 1 || rank == 2) &&
                values->shape.dims[rank - 1] == keys->shape.dims[0],
            "keys of shape %s do not match values of shape %s", shape_text(&keys->shape).text,
            shape_text(&values->shape).text);
    TRY(datum_init_sequence(datum, values->dtype));

    struct sequence *map = datum->sequence;

    TRY(reserve_items(map, 2));
    map->items[MAP_KEYS] = view_clone(keys);
    map->items[MAP_VALUES] = view_clone(values);
    map->count = 2;
    map->is_map = true;
    return NULL;
}

status *datum_own_sequence(struct datum *datum)
{
    const struct sequence *shared = datum->sequence;
    SCOPED_FINI(datum_fini) struct datum copy = { 0 };

    if (shared->references == 1)
        return NULL;
    TRY(datum_init_sequence(&copy, shared->dtype));
    for (size_t index = 0; index < shared->count; index++)
        TRY(sequence_insert(copy.sequence, index, &shared->items[index]));
    datum_fini(datum);
    *datum = datum_take(&copy);
    return NULL;
}

status *sequence_insert(struct sequence *sequence, size_t position, const struct view *item)
{
    REQUIRE(!sequence->dtype || sequence->dtype == item->dtype, "a sequence of %s cannot hold a tensor of %s",
            dtype_name(sequence->dtype), dtype_name(item->dtype));
    TRY(reserve_items(sequence, sequence->count + 1));
    memmove(&sequence->items[position + 1], &sequence->items[position],
            (sequence->count - position) * sizeof(struct view));
    sequence->items[position] = view_clone(item);
    sequence->dtype = item->dtype;
    sequence->count++;
    return NULL;
}

void sequence_erase(struct sequence *sequence, size_t position)
{
    view_fini(&sequence->items[position]);
    sequence->count--;
    memmove(&sequence->items[position], &sequence->items[position + 1],
            (sequence->count - position) * sizeof(struct view));
}
