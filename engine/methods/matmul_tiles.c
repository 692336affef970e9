#include "engine/methods/matmul_tiles.h"

#include <float.h>
#include <string.h>

enum {
    /* oneDNN's kernels keep offsets in 32 bits. */
    MAX_DEPTH = 1 << 18,
    MAX_OUTPUTS = 1 << 20,
#if defined(__x86_64__)
    /* Without VNNI, pairs of products are added in 16 bits, which weights up to this cannot overflow. */
    MAX_WEIGHT = 64,
#else
    MAX_WEIGHT = 128,
#endif
    /* The columns that are transposed together. */
    SQUARE = 16,
};

static const int64_t heights[MATMUL_HEIGHT_COUNT] = { 768, 384, 192, 96, 64, 48, 32, 16, 8, 4, 2, 1 };

static uint8_t sign_flip(const struct filter *filter)
{
    return filter->dtype == DTYPE_U8 ? 0x80 : 0;
}

/* With VNNI, oneDNN's brgemm adds in 32 bits throughout. Its other kernels may pass the sums through f32. */
static bool is_exact(const struct filter *filter, const struct filter_weights *weights)
{
    const uint8_t *bytes = weights->values.data;
    int64_t depth = filter_depth(filter);

    if (filter->element != ELEMENT_I8 || cpu_has_vnni())
        return true;
    if (!weights->constant)
        return false;
    for (int64_t n = 0; n < filter_outputs(filter); n++) {
        int64_t positive = 0;
        int64_t negative = 0;

        for (int64_t k = 0; k < depth; k++) {
            uint8_t byte = bytes[filter->kind == FILTER_GEMM ? k * filter->columns + n : n * depth + k];
            int weight = (byte ^ sign_flip(filter) ^ 0x80) - 128;

            if (abs(weight) > MAX_WEIGHT)
                return false;
            positive += MAX(weight, 0);
            negative -= MIN(weight, 0);
        }
        if (MAX(positive, negative) * UINT8_MAX > 1 << FLT_MANT_DIG)
            return false;
    }
    return true;
}

static int64_t tile_width(const struct matmul_tiles *tiles, int64_t tile)
{
    return MIN(tiles->width, tiles->matmul.n - tile % tiles->count * tiles->width);
}

static status *acquire_reorder(const struct matmul_tiles *tiles, const struct op_env *env, int64_t tile,
                               struct primitive **out_reorder)
{
    return matmul_acquire_reorder(env->code_cache, tiles->matmul.element, tiles->matmul.k,
                                  tile_width(tiles, tile), out_reorder);
}

status *matmul_tiles_init(struct matmul_tiles *tiles, const struct filter *filter, const struct op_env *env,
                          int64_t width)
{
    SCOPED(primitive_unref) struct primitive *first = NULL;
    SCOPED(primitive_unref) struct primitive *last = NULL;

    *tiles = (struct matmul_tiles){
        .width = MIN(width, filter->columns),
        .count = divide_up(filter->columns, width),
        .matmul = { .n = filter->columns, .k = filter_depth(filter), .element = filter->element },
    };
    TRY(acquire_reorder(tiles, env, 0, &first));
    TRY(acquire_reorder(tiles, env, tiles->count - 1, &last));
    tiles->tile_bytes = align_up(MAX(first->destination_bytes, last->destination_bytes), BUFFER_ALIGNMENT);
    return NULL;
}

bool matmul_tiles_accept(const struct filter *filter, const struct filter_weights *weights,
                         const struct op_env *env, int64_t width)
{
    struct matmul_tiles tiles;

    return filter_depth(filter) <= MAX_DEPTH && filter_outputs(filter) <= MAX_OUTPUTS &&
           !filter->has_fillers && is_exact(filter, weights) &&
           !primitive_is_lacking(matmul_tiles_init(&tiles, filter, env, width));
}

/* Copies the weights of `width` outputs to a row-major K x N matrix, where K runs over the channels of one
 * tap and then of the next. */
static inline __attribute__((always_inline)) void cut_tile(const struct filter *filter, const char *weights,
                                                           size_t bytes, int64_t first, int64_t width,
                                                           char *to)
{
    int64_t depth = filter_depth(filter);

    if (filter->kind == FILTER_GEMM) {
        for (int64_t k = 0; k < depth; k++)
            memcpy(to + (size_t)(k * width) * bytes, weights + (size_t)(k * filter->columns + first) * bytes,
                   (size_t)width * bytes);
        return;
    }
    for (int64_t square = 0; square < width; square += SQUARE) {
        for (int64_t source = 0; source < depth; source++) {
            int64_t k = source % filter->taps * filter->channels + source / filter->taps;

            for (int64_t n = square; n < MIN(square + SQUARE, width); n++)
                memcpy(to + (size_t)(k * width + n) * bytes,
                       weights + (size_t)((first + n) * depth + source) * bytes, bytes);
        }
    }
}

static void make_signed(const struct filter *filter, int8_t *matrix, int64_t width, int32_t *out_sums)
{
    uint8_t flip = sign_flip(filter);

    memset(out_sums, 0, (size_t)width * sizeof *out_sums);
    for (int64_t k = 0; k < filter_depth(filter); k++, matrix += width) {
        for (int64_t n = 0; n < width; n++) {
            matrix[n] = (int8_t)(matrix[n] ^ flip);
            out_sums[n] += matrix[n];
        }
    }
}

status *matmul_tiles_pack(const struct matmul_tiles *tiles, const struct filter *filter,
                          const struct op_env *env, const struct filter_weights *weights, void *packed,
                          int32_t *out_sums)
{
    SCOPED(buffer_unref) struct buffer *matrix = NULL;

    TRY(buffer_new(MEMORY_WORKSPACE, (size_t)(tiles->matmul.k * tiles->width) * dtype_size(filter->dtype),
                   &matrix));
    for (int64_t tile = 0; tile < filter->groups * tiles->count; tile++) {
        SCOPED(primitive_unref) struct primitive *reorder = NULL;
        int64_t first = tile / tiles->count * filter->columns + tile % tiles->count * tiles->width;
        int64_t width = tile_width(tiles, tile);

        if (filter->element == ELEMENT_I8) {
            cut_tile(filter, weights->values.data, 1, first, width, matrix->data);
            make_signed(filter, matrix->data, width, out_sums + first);
        } else {
            cut_tile(filter, weights->values.data, sizeof(float), first, width, matrix->data);
        }
        TRY(acquire_reorder(tiles, env, tile, &reorder));
        TRY(primitive_pack(reorder, matrix->data, (char *)packed + (size_t)tile * tiles->tile_bytes));
    }
    return NULL;
}

static status *hold_height(struct matmul_tiles *tiles, bool last, int index, const struct op_env *env,
                           struct arena *arena)
{
    struct matmul matmul = tiles->matmul;
    struct primitive *primitive = NULL;

    matmul.m = heights[index];
    matmul.n = tile_width(tiles, last ? tiles->count - 1 : 0);
    TRY(matmul_acquire(env->code_cache, &matmul, &primitive));
    TRY(primitive_hold_take(arena, primitive));
    tiles->primitives[last][index] = primitive;
    tiles->scratchpad_bytes = MAX(tiles->scratchpad_bytes, primitive->scratchpad_bytes);
    tiles->name = tiles->name ?: primitive->name;
    /* The kernels of one implementation all sum along K in one order. */
    tiles->rounds_by_height |=
        matmul.element != ELEMENT_I8 && (!strstr(primitive->name, "brg") || strstr(primitive->name, "amx"));
    return NULL;
}

int64_t matmul_tiles_height(int64_t rows)
{
    int index = 0;

    while (heights[index] > rows)
        index++;
    return heights[index];
}

status *matmul_tiles_hold(struct matmul_tiles *tiles, int64_t rows, const struct op_env *env,
                          struct arena *arena)
{
    for (int index = 0; index < MATMUL_HEIGHT_COUNT; index++) {
        if (rows >= heights[index] && !tiles->primitives[true][index]) {
            TRY(hold_height(tiles, false, index, env, arena));
            TRY(hold_height(tiles, true, index, env, arena));
        }
        rows %= heights[index];
    }
    return NULL;
}

status *matmul_tiles_run(const struct matmul_tiles *tiles, int64_t tile, int64_t rows,
                         struct primitive_operands operands)
{
    const struct matmul *matmul = &tiles->matmul;
    const struct primitive *const *primitives = tiles->primitives[(tile + 1) % tiles->count == 0];
    int64_t calls[MATMUL_HEIGHT_COUNT] = { 0 };

    operands.weights = (const char *)operands.weights + (size_t)tile * tiles->tile_bytes;
    for (int index = 0; index < MATMUL_HEIGHT_COUNT; index++)
        for (; primitives[index] && rows >= heights[index]; rows -= heights[index])
            calls[index]++;
    if (rows > 0)
        return status_new(STATUS_INTERNAL, "the plan holds no primitive for the last rows");
    /* The first call waits for the weights, so it is the one that would be too short to fill the pipes. */
    for (int index = MATMUL_HEIGHT_COUNT - 1; index >= 0; index--) {
        for (int64_t height = heights[index]; calls[index] > 0; calls[index]--) {
            TRY(primitive_run(primitives[index], &operands));
            operands.source =
                (const char *)operands.source + height * matmul->a_stride * element_bytes(matmul->element);
            operands.destination =
                (char *)operands.destination + height * matmul->c_stride * element_bytes(matmul->c_element);
        }
    }
    return NULL;
}
