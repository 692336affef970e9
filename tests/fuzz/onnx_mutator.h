/* Changes one field of an ONNX model and keeps the lengths around it right. Flipping bytes would spend
 * nearly every run on the first check of the wire reader, and seldom reach an operator. */
#pragma once

#include "base/text.h"
#include "engine/ir/op.h"

#include <string.h>

enum message {
    NOT_A_MESSAGE,
    MODEL,
    GRAPH,
    NODE,
    ATTRIBUTE,
    TENSOR,
    VALUE,
    TYPE,
    TENSOR_TYPE,
    DIMENSIONS,
    DIMENSION,
    OPSET,
    FUNCTION,
    MESSAGE_COUNT,
};

enum {
    FIELD_COUNT = 26,
    MUTATOR_MAX_DEPTH = 16,
    MUTATOR_MAX_DATA_BYTES = 1 << 16,
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_KIND = 4,
    DIMENSION_SIZE = 1, /* In a tensor too. */
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
};

static const uint8_t children[MESSAGE_COUNT][FIELD_COUNT] = {
    [MODEL] = { [7] = GRAPH, [8] = OPSET, [25] = FUNCTION },
    [GRAPH] = { [1] = NODE, [5] = TENSOR, [11] = VALUE, [12] = VALUE },
    [NODE] = { [5] = ATTRIBUTE },
    [ATTRIBUTE] = { [5] = TENSOR, [6] = GRAPH },
    [VALUE] = { [2] = TYPE },
    [TYPE] = { [1] = TENSOR_TYPE },
    [TENSOR_TYPE] = { [2] = DIMENSIONS },
    [DIMENSIONS] = { [1] = DIMENSION },
    [FUNCTION] = { [7] = NODE, [9] = OPSET, [11] = ATTRIBUTE },
};

struct field {
    uint64_t key;
    uint64_t number; /* The value of a varint, or else the length of `data`. */
    const uint8_t *data;
};

struct mutator {
    uint64_t random;
    size_t visited;
    size_t target;
    struct field name; /* One of the names of values, which a node may be made to read. */
    size_t name_count;

    /* Every dimension of one size gets another, which keeps most shapes fitting each other. */
    bool resizes;
    uint64_t old_size;
    uint64_t new_size;
    size_t size_count;
};

static uint64_t draw(struct mutator *mutator, uint64_t bound)
{
    mutator->random = mutator->random * 6364136223846793005U + 1442695040888963407U;
    return (mutator->random >> 33) % bound;
}

static uint64_t draw_integer(struct mutator *mutator, uint64_t old)
{
    static const int64_t edges[] = {
        INT64_MIN, INT64_MIN + 1,
        INT64_MAX, INT64_MAX - 1,
        INT32_MIN, INT32_MAX,
        1LL << 31, 1LL << 32,
        1LL << 39, 1LL << 40,
        1LL << 62, -(1LL << 40),
        1 << 20,   65536,
        4096,      1000,
        255,       64,
        33,        32,
        17,        16,
    };

    switch (draw(mutator, 5)) {
    case 0:
        return (uint64_t)edges[draw(mutator, ARRAY_COUNT(edges))];
    case 1:
        return old + draw(mutator, 5) - 2;
    case 2:
        return draw(mutator, 2);
    default:
        return draw(mutator, 18) - 4;
    }
}

static uint32_t draw_float_bits(struct mutator *mutator)
{
    static const float edges[] = { 0,
                                   -1,
                                   1,
                                   0.5F,
                                   2,
                                   1e-30F,
                                   1e-3F,
                                   1e6F,
                                   1e10F,
                                   -1e10F,
                                   3e38F,
                                   __builtin_inff(),
                                   -__builtin_inff(),
                                   __builtin_nanf("") };
    uint32_t bits;

    memcpy(&bits, &edges[draw(mutator, ARRAY_COUNT(edges))], sizeof bits);
    return bits;
}

static bool take_varint(const uint8_t **cursor, const uint8_t *end, uint64_t *out_value)
{
    *out_value = 0;
    for (int shift = 0; shift < 64 && *cursor < end; shift += 7) {
        *out_value |= (uint64_t)(**cursor & 0x7f) << shift;
        if (*(*cursor)++ < 0x80)
            return true;
    }
    return false;
}

static bool take_field(const uint8_t **cursor, const uint8_t *end, struct field *out_field)
{
    *out_field = (struct field){ 0 };
    if (!take_varint(cursor, end, &out_field->key))
        return false;

    uint64_t type = out_field->key & 7;

    if (type == 0)
        return take_varint(cursor, end, &out_field->number);
    out_field->number = type == 1 ? 8 : 4;
    if ((type == 2 && !take_varint(cursor, end, &out_field->number)) ||
        out_field->number > (size_t)(end - *cursor))
        return false;
    out_field->data = *cursor;
    *cursor += out_field->number;
    return true;
}

static void put_varint(struct text *out, uint64_t value)
{
    do {
        text_append(out, &(uint8_t){ (value & 0x7f) | (value > 0x7f ? 0x80 : 0) }, 1);
        value >>= 7;
    } while (value);
}

static void put_field(struct text *out, const struct field *field)
{
    put_varint(out, field->key);
    if ((field->key & 7) == 0 || (field->key & 7) == 2)
        put_varint(out, field->number);
    if (field->data)
        text_append(out, field->data, field->number);
}

static void overwrite_element(struct mutator *mutator, char *data, size_t bytes)
{
    size_t width = bytes % 8 == 0 && draw(mutator, 3) ? 8 : 4;
    uint64_t bits = width == 4 && draw(mutator, 3) ? draw_float_bits(mutator) : draw_integer(mutator, 0);

    if (bytes >= width)
        memcpy(data + draw(mutator, bytes / width) * width, &bits, width);
}

static void put_mutated(struct mutator *mutator, enum message message, struct field field, struct text *out)
{
    size_t row_count;
    const struct op_row *const *rows = op_table_rows(&row_count);
    uint64_t number = field.key >> 3;
    uint64_t choice = draw(mutator, 8);

    if (choice == 0)
        return;
    if (choice == 1) {
        put_field(out, &field);
    } else if (!field.data) {
        field.number = draw_integer(mutator, field.number);
    } else if (message == NODE && number == NODE_KIND) {
        field.data = (const uint8_t *)rows[draw(mutator, row_count)]->kind;
        field.number = strlen((const char *)field.data);
    } else if (message == NODE && number <= NODE_OUTPUT) {
        field.data = mutator->name.data;
        field.number = choice == 2 ? 0 : mutator->name.number;
    }
    put_field(out, &field);
    if (!out->failed && field.data &&
        ((field.key & 7) == 5 || (message == TENSOR && number == TENSOR_RAW_DATA)))
        overwrite_element(mutator, out->data + out->length - field.number, field.number);
}

static bool is_dimension(enum message message, const struct field *field)
{
    return (message == DIMENSION || message == TENSOR) && field->key == DIMENSION_SIZE << 3;
}

static bool names_a_value(enum message message, uint64_t number)
{
    return (message == NODE && number <= NODE_OUTPUT) || (message == TENSOR && number == TENSOR_NAME);
}

/* Notes what the model holds, each with an equal chance of being the one that a mutation uses. */
static void survey(struct mutator *mutator, enum message message, const struct field *field)
{
    if (field->data && names_a_value(message, field->key >> 3) && draw(mutator, ++mutator->name_count) == 0)
        mutator->name = *field;
    if (is_dimension(message, field) && draw(mutator, ++mutator->size_count) == 0)
        mutator->old_size = field->number;
}

/* `growth` is the factor by which the dimensions so far have changed the tensor's data, which repeats. */
static void resize(const struct mutator *mutator, enum message message, struct field *field, double *growth,
                   struct text *storage)
{
    if (is_dimension(message, field) && field->number == mutator->old_size) {
        field->number = mutator->new_size;
        *growth *= (double)mutator->new_size / (double)MAX(mutator->old_size, 1);
    } else if (message == TENSOR && field->key >> 3 == TENSOR_RAW_DATA && field->data && field->number > 0) {
        size_t bytes = (size_t)MIN((double)field->number * *growth + 0.5, MUTATOR_MAX_DATA_BYTES);

        for (size_t done = 0; done < bytes; done += field->number)
            text_append(storage, field->data, MIN(field->number, bytes - done));
        *field = (struct field){ field->key, storage->length, (const uint8_t *)text_string(storage) };
    }
}

/* Copies a message, and mutates the field whose turn it is. */
static void rewrite(struct mutator *mutator, enum message message, int depth, const uint8_t *data,
                    size_t bytes, struct text *out)
{
    const uint8_t *end = data + bytes;
    double growth = 1;

    for (struct field field; take_field(&data, end, &field);) {
        uint64_t number = field.key >> 3;
        enum message child = number < FIELD_COUNT && (field.key & 7) == 2 ? children[message][number] : 0;
        SCOPED_FINI(text_fini) struct text inner = { 0 };
        bool is_target = mutator->visited++ == mutator->target;

        if (mutator->resizes)
            resize(mutator, message, &field, &growth, &inner);
        else if (mutator->target == SIZE_MAX)
            survey(mutator, message, &field);
        if (child && depth < MUTATOR_MAX_DEPTH) {
            rewrite(mutator, child, depth + 1, field.data, field.number, &inner);
            field = (struct field){ field.key, inner.length, (const uint8_t *)text_string(&inner) };
        }
        if (is_target)
            put_mutated(mutator, message, field, out);
        else
            put_field(out, &field);
    }
}

/* In place. Returns the new size, or 0 if the model is as it was. */
static size_t onnx_mutate(uint8_t *data, size_t bytes, size_t capacity, uint64_t seed)
{
    SCOPED_FINI(text_fini) struct text out = { 0 };
    struct mutator mutator = { .random = seed, .target = SIZE_MAX };

    rewrite(&mutator, MODEL, 0, data, bytes, &out);

    size_t field_count = mutator.visited;

    /* Most fields, such as names, have no mutation of their own. */
    for (int attempt = 0; attempt < 8 && field_count > 0; attempt++) {
        mutator.resizes = draw(&mutator, 5) == 0;
        mutator.new_size = draw_integer(&mutator, mutator.old_size);
        mutator.target = mutator.resizes ? SIZE_MAX : draw(&mutator, field_count);
        mutator.visited = 0;
        text_truncate(&out, 0);
        rewrite(&mutator, MODEL, 0, data, bytes, &out);
        if (out.failed || out.length == 0 || out.length > capacity ||
            (out.length == bytes && memcmp(out.data, data, bytes) == 0))
            continue;
        memcpy(data, out.data, out.length);
        return out.length;
    }
    return 0;
}
