#include "engine/plan/key.h"

#include "base/hash.h"

#include <string.h>

/* Shapes, axes and bounds are this short. Longer tensors upstream of a shape are usually data. */
enum {
    GUESSED_STEERING_ELEMENTS = 2 * SHAPE_MAX_RANK,
    SHORT_SEGMENT_NODES = 32,
};

/* Followed by the dimensions, then by the content, padded to eight bytes. */
struct entry_head {
    uint32_t value_index;
    uint32_t live_index;
    uint16_t dtype;
    uint16_t rank;
    uint32_t content_bytes;
};

static bool first_node_needs(const struct program *program, size_t position, const struct value *value)
{
    const struct node *node = position < program->count ? program->instructions[position].node : NULL;

    for (size_t index = 0; node && node->op->value_inputs && index < node->input_count; index++) {
        if (node->inputs[index] == value && op_inputs_have(node->op->value_inputs, index))
            return true;
    }
    return false;
}

static size_t content_bytes(const struct program *program, size_t position, const struct live_value *live)
{
    const struct view *view = &live->datum.view;

    /* The address of a string says nothing of it once its run has ended. */
    if (!program->facts[live->value->index].steers || view->dtype == DTYPE_STRING ||
        view_bytes(view) > STEERING_MAX_BYTES)
        return 0;
    bool likely = view->shape.rank <= 1 && shape_count(&view->shape) <= GUESSED_STEERING_ELEMENTS;
    return likely || first_node_needs(program, position, live->value) ? view_bytes(view) : 0;
}

static void add_live(struct plan_key *key, const struct live_value *live, size_t index)
{
    static const char padding[8];
    const struct view *view = &live[index].datum.view;

    if (!view->buffer)
        return;
    struct entry_head head = { (uint32_t)live[index].value->index, (uint32_t)index, (uint16_t)view->dtype,
                               (uint16_t)view->shape.rank,
                               (uint32_t)content_bytes(key->program, key->position, &live[index]) };
    text_append(&key->entries, &head, sizeof head);
    text_append(&key->entries, view->shape.dims, head.rank * sizeof(int64_t));
    if (head.content_bytes) {
        key->has_content = true;
        text_append(&key->entries, view_data(view), head.content_bytes);
        text_append(&key->entries, padding, -head.content_bytes % sizeof padding);
    }
}

status *plan_key_init(struct plan_key *key, struct program *program, size_t position,
                      const struct live_value *live, size_t live_count)
{
    size_t reach = position < program->count ? program->instructions[position].next_eval : position;

    *key = (struct plan_key){ program, position };
    /* The model's last segment also delivers its outputs. */
    reach += program->delivers && reach == program->count;
    for (size_t index = 0; index < live_count; index++) {
        if (program->facts[live[index].value->index].first_use < reach)
            add_live(key, live, index);
    }
    return text_status(&key->entries);
}

static void add_if_live(struct plan_key *key, struct value *const *values, size_t count,
                        const struct live_value *live, const uint32_t *places)
{
    for (size_t index = 0; index < count; index++) {
        if (values[index] && places[values[index]->index])
            add_live(key, live, places[values[index]->index] - 1);
    }
}

status *plan_key_init_short(struct plan_key *key, struct program *program, size_t position,
                            const struct live_value *live, const uint32_t *places)
{
    const struct instruction *instructions = program->instructions;
    size_t limit = position;

    for (int nodes = 0;
         nodes < SHORT_SEGMENT_NODES && limit < program->count && !instructions[limit].node->op->eval;
         nodes++)
        limit = instructions[limit].end;
    *key = (struct plan_key){ program, position, limit };
    for (size_t at = position; at < limit; at++)
        add_if_live(key, instructions[at].node->inputs, instructions[at].node->input_count, live, places);
    if (program->delivers && limit == program->count)
        add_if_live(key, program->graph->outputs, program->graph->output_count, live, places);
    return text_status(&key->entries);
}

void plan_key_fini(struct plan_key *key)
{
    text_fini(&key->entries);
}

uint64_t plan_key_hash(const struct plan_key *key)
{
    uint64_t parts[] = { (uintptr_t)key->program, key->position,
                         hash_bytes(text_string(&key->entries), key->entries.length) };

    return hash_bytes(parts, sizeof parts);
}

bool plan_key_equal(const struct plan_key *a, const struct plan_key *b)
{
    return a->program == b->program && a->position == b->position && a->limit == b->limit &&
           a->entries.length == b->entries.length &&
           memcmp(text_string(&a->entries), text_string(&b->entries), a->entries.length) == 0;
}

bool plan_key_next(const struct plan_key *key, size_t *cursor, struct key_entry *out_entry)
{
    struct entry_head head;

    if (*cursor >= key->entries.length)
        return false;
    memcpy(&head, key->entries.data + *cursor, sizeof head);

    struct shape shape = { .rank = head.rank };
    size_t dims_bytes = head.rank * sizeof(int64_t);
    char *content = key->entries.data + *cursor + sizeof head + dims_bytes;
    memcpy(shape.dims, content - dims_bytes, dims_bytes);
    *out_entry = (struct key_entry){ key->program->graph->values[head.value_index], head.live_index,
                                     tensor_dense(head.dtype, &shape, head.content_bytes ? content : NULL) };
    *cursor += sizeof head + dims_bytes + align_up(head.content_bytes, 8);
    return true;
}
