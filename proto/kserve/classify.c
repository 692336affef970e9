#include "proto/kserve/classify.h"

#include "proto/kserve/json_tensor.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define SIGN_BIT (UINT64_C(1) << 63)

enum {
    TYPICAL_CLASS_BYTES = 96
};

struct candidate {
    uint64_t key; /* Orders as the value does, whatever its type. */
    int64_t index;
};

struct shape classification_shape(const struct classification *classification, const struct shape *scores)
{
    if (!classification->by_row || scores->rank == 0)
        return SHAPE(MIN(classification->count, shape_count(scores)));
    return SHAPE(scores->dims[0], MIN(classification->count, shape_product(scores, 1, scores->rank)));
}

size_t classification_bytes(const struct classification *classification, const struct shape *scores)
{
    struct shape shape = classification_shape(classification, scores);

    return (size_t)shape_count(&shape) * TYPICAL_CLASS_BYTES;
}

static uint64_t key_at(const struct view *scores, int64_t index)
{
    if (!dtype_is_float(scores->dtype))
        return tensor_integer_at(view_data(scores), scores->dtype, index) ^
               (dtype_is_signed_integer(scores->dtype) ? SIGN_BIT : 0);

    double value = tensor_float_at(view_data(scores), scores->dtype, index);
    uint64_t bits;

    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0 : bits & SIGN_BIT ? -bits : bits | SIGN_BIT;
}

static bool ranks_below(struct candidate a, struct candidate b)
{
    return a.key < b.key || (a.key == b.key && a.index > b.index);
}

/* Puts `entering` at `position` of a heap whose root ranks lowest, or further down. */
static void sift_down(struct candidate *heap, int64_t count, int64_t position, struct candidate entering)
{
    for (int64_t child; (child = 2 * position + 1) < count; position = child) {
        child += child + 1 < count && ranks_below(heap[child + 1], heap[child]);
        if (!ranks_below(heap[child], entering))
            break;
        heap[position] = heap[child];
    }
    heap[position] = entering;
}

/* Leaves the best `count` of a row in `best`, highest first. */
static void rank_row(const struct view *scores, int64_t first, int64_t length, struct candidate *best,
                     int64_t count)
{
    for (int64_t index = count; index-- > 0;)
        sift_down(best, count, index, (struct candidate){ key_at(scores, first + index), index });
    for (int64_t index = count; index < length; index++) {
        struct candidate candidate = { key_at(scores, first + index), index };

        if (ranks_below(best[0], candidate))
            sift_down(best, count, 0, candidate);
    }
    while (--count > 0) {
        struct candidate last = best[count];

        best[count] = best[0];
        sift_down(best, count, 0, last);
    }
}

static void describe(struct text *text, const struct view *scores, int64_t first, int64_t index,
                     const struct labels *labels)
{
    const void *data = view_data(scores);

    text_truncate(text, 0);
    if (dtype_is_float(scores->dtype))
        text_printf(text, "%f", tensor_float_at(data, scores->dtype, first + index));
    else if (dtype_is_signed_integer(scores->dtype))
        text_printf(text, "%" PRId64, (int64_t)tensor_integer_at(data, scores->dtype, first + index));
    else
        text_printf(text, "%" PRIu64, tensor_integer_at(data, scores->dtype, first + index));
    text_printf(text, ":%" PRId64, index);
    if (labels && (size_t)index < labels->count && *labels->names[index])
        text_printf(text, ":%s", labels->names[index]);
}

static void append_class(struct text *out, const struct text *class, bool is_binary, bool is_first)
{
    if (is_binary) {
        text_append(out, &(uint32_t){ (uint32_t) class->length }, sizeof(uint32_t));
        text_append(out, class->data, class->length);
    } else {
        text_append_string(out, is_first ? "" : ",");
        text_append_json(out, text_string(class));
    }
}

status *classify(const struct classification *classification, const struct view *scores, bool is_binary,
                 struct text *out)
{
    struct shape shape = classification_shape(classification, &scores->shape);
    int64_t count = shape.dims[shape.rank - 1];
    int64_t rows = count ? shape_product(&shape, 0, shape.rank - 1) : 0;
    int64_t length = rows ? shape_count(&scores->shape) / rows : 0;
    SCOPED_FINI(text_fini) struct text class = { 0 };
    SCOPED(free) struct candidate *best = NULL;

    TRY_ALLOC(best = calloc(rows ? count : 1, sizeof *best));
    text_append_string(out, is_binary ? "" : "[");
    for (int64_t row = 0; row < rows; row++) {
        rank_row(scores, row * length, length, best, count);
        for (int64_t place = 0; place < count; place++) {
            describe(&class, scores, row * length, best[place].index, classification->labels);
            append_class(out, &class, is_binary, row == 0 && place == 0);
        }
    }
    text_append_string(out, is_binary ? "" : "]");
    TRY(text_status(&class));
    return text_status(out);
}
