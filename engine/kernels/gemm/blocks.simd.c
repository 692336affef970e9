/* A lane is a column, so a block's sums meet their scales without any sum across lanes, and activations are
 * only ever broadcast. Masking a row of words gives four codes for each column: what one dot product of bytes
 * takes. */
#include "engine/kernels/gemm/blocks.h"

#include "engine/kernels/gemm/simd_tile.h"

enum {
    ROW_BYTES = TILE_COLUMNS * 4,
    BYTE_TILE_ROWS = VECTOR_REGISTERS > 16 ? 6 : 4,
    /* How far ahead a panel is fetched. The hardware's own fetching stops at each page. */
    PREFETCH_BYTES = 2048,
};

typedef int8_t sixteen_bytes __attribute__((vector_size(16)));
typedef uint16_t vector_of_halves __attribute__((vector_size(LANES * 4)));

SIMD_INLINE void quantize_group(struct block_group *group, const float *from, int64_t count, bool splits)
{
    vf values[BLOCK_GROUP / LANES];
    int32_t integers[BLOCK_GROUP];
    vf peak = { 0 };
    vf poison = { 0 };
    vf sum = { 0 };

    for (int64_t part = 0; part < BLOCK_GROUP / LANES; part++) {
        values[part] =
            part * LANES < count ? vf_load_part(from + part * LANES, count - part * LANES) : (vf){ 0 };
        peak = vf_max(vf_abs(values[part]), peak);
        poison += values[part] * 0;
    }

    /* The floor keeps the reciprocal finite. */
    float scale = MAX(vf_highest(peak), 0x1p-119F) / 127;
    for (int64_t part = 0; part < BLOCK_GROUP / LANES; part++) {
        vf rounded = vf_max(vf_round(values[part] * (1 / scale)), vf_splat(-127));
        vi whole = __builtin_convertvector(rounded, vi);

        sum += rounded;
        memcpy(integers + part * LANES, &whole, sizeof whole);
    }
    for (int index = 0; index < BLOCK_GROUP; index++)
        group->values[index] = (int8_t)integers[index];
    for (size_t first = 0; splits && first < BLOCK_GROUP; first += sizeof(sixteen_bytes)) {
        sixteen_bytes bytes;

        memcpy(&bytes, group->values + first, sizeof bytes);
        bytes = __builtin_shufflevector(bytes, bytes, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
        memcpy(group->values + first, &bytes, sizeof bytes);
    }
    group->scale = scale + vf_sum(poison);
    group->sum = vf_sum(sum);
}

void SIMD_NAME(blocks_quantize_row)(struct block_group *groups, const float *row, int64_t depth,
                                    struct block_format format)
{
    int64_t size = block_group_size(format);
    int64_t first = 0;

    for (; size == BLOCK_GROUP && first + size <= depth; first += size)
        quantize_group(groups++, row + first, BLOCK_GROUP, format.bits < 8);
    for (; first < depth; first += size)
        quantize_group(groups++, row + first, MIN(size, depth - first), format.bits < 8);
}

SIMD_INLINE vu load_words(const char *row, int64_t vector)
{
    return (vu)vf_load((const float *)row + vector * LANES);
}

SIMD_INLINE vf load_zeros(const struct block_panels *panel, const char *zeros, int64_t block, int64_t vector)
{
    if (panel->format.zeros == BLOCK_ZEROS_NONE)
        return vf_splat((float)(1 << (panel->format.bits - 1)));
    return vf_load_as(zeros, panel->format.zeros == BLOCK_ZEROS_INTEGERS,
                      block * TILE_COLUMNS + vector * LANES, LANES);
}

/* Adds four products to each lane. Without VNNI they gather in the lane's two halves, which hold those of a
 * whole group as long as the codes have four bits: 16 x 15 x 127. */
SIMD_INLINE vi add_products(vi sums, vu codes, vi values, bool vnni)
{
#if defined(SIMD_AVX512)
    if (vnni)
        return vi_dot_bytes(sums, (vi)codes, values);
    vector_of_halves pairs = (vector_of_halves)_mm512_maddubs_epi16((__m512i)codes, (__m512i)values);
    return (vi)vf_pin((vf)((vector_of_halves)sums + pairs));
#elif defined(SIMD_AVX2)
    vector_of_halves pairs = (vector_of_halves)_mm256_maddubs_epi16((__m256i)codes, (__m256i)values);
    return (vi)vf_pin((vf)((vector_of_halves)sums + pairs));
#else
    for (int shift = 0; shift < 32; shift += 8)
        sums += (vi)(codes >> shift & 0xff) * ((vi)((vu)values << (24 - shift)) >> 24);
    return sums;
#endif
}

SIMD_INLINE vf total_of_products(vi sums, bool vnni)
{
#if defined(SIMD_AVX512)
    if (!vnni)
        sums = (vi)_mm512_madd_epi16((__m512i)sums, (__m512i)((vi){ 0 } + 0x10001));
#elif defined(SIMD_AVX2)
    sums = (vi)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
#endif
    return __builtin_convertvector(sums, vf);
}

/* All of it is known when a tile is compiled, but for the quads of a group that is not whole. */
struct tile_form {
    int rows;
    int quads;
    bool has_byte_codes;
    bool vnni;
};

/* Without VNNI, codes of a byte are multiplied a half at a time, so that nothing saturates. */
SIMD_INLINE vu load_quad(struct tile_form form, const char *codes, int64_t quad, int64_t vector, int half)
{
    if (!form.has_byte_codes)
        return load_words(codes + quad / 2 * ROW_BYTES, vector) >> quad % 2 * 4 & 0x0f0f0f0f;

    vu words = load_words(codes + quad * ROW_BYTES, vector);
    return form.vnni ? words : words >> half * 4 & 0x0f0f0f0f;
}

SIMD_INLINE void multiply_group(struct tile_form form, const char *codes, const char *groups,
                                int64_t row_stride_bytes, int half, vi out_dots[][TILE_VECTORS])
{
#pragma GCC unroll 6
    for (int row = 0; row < form.rows; row++)
        out_dots[row][0] = out_dots[row][1] = (vi){ 0 };
#pragma GCC unroll 8
    for (int64_t quad = 0; quad < form.quads; quad++) {
        vu left = load_quad(form, codes, quad, 0, half);
        vu right = load_quad(form, codes, quad, 1, half);

        if (form.has_byte_codes || quad % 2 == 0) {
            const char *ahead = codes + (form.has_byte_codes ? quad : quad / 2) * ROW_BYTES + PREFETCH_BYTES;

            for (int64_t line = 0; line < ROW_BYTES; line += 64)
                __builtin_prefetch(ahead + line);
        }
#pragma GCC unroll 6
        for (int row = 0; row < form.rows; row++) {
            int32_t four;

            memcpy(&four, groups + row * row_stride_bytes + quad * 4, sizeof four);
            out_dots[row][0] = add_products(out_dots[row][0], left, (vi){ 0 } + four, form.vnni);
            out_dots[row][1] = add_products(out_dots[row][1], right, (vi){ 0 } + four, form.vnni);
        }
    }
}

SIMD_INLINE void multiply_byte_tile(const struct block_product *product, int64_t first, struct tile_form form)
{
    const struct block_panels panel = product->panel;
    const int64_t stride_bytes = product->row_stride_bytes;
    const int64_t group_size = form.quads * (int64_t)4;
    const char *zeros = panel.data + block_count(&panel) * block_bytes(&panel);
    const char *groups = (const char *)product->rows + first * stride_bytes;
    const char *codes = panel.data;
    const char *scales = codes;
    vf sums[BYTE_TILE_ROWS][TILE_VECTORS] = { 0 };
    vi dots[BYTE_TILE_ROWS][TILE_VECTORS];

    for (int64_t index = 0, block = -1; index < panel.depth; index += group_size) {
        if ((index & (panel.format.block_size - 1)) == 0) {
            block++;
            scales = codes;
            codes += ROW_BYTES;
            for (int64_t line = 0; line < ROW_BYTES; line += 64)
                __builtin_prefetch(scales + line + PREFETCH_BYTES);
        }
        for (int half = 0; half < (form.has_byte_codes && !form.vnni ? 2 : 1); half++) {
            multiply_group(form, codes, groups, stride_bytes, half, dots);
#pragma GCC unroll 2
            for (int64_t vector = 0; vector < TILE_VECTORS; vector++) {
                vf scale = (vf)load_words(scales, vector) * (half ? 16.F : 1.F);
                vf zero = half ? (vf){ 0 } : load_zeros(&panel, zeros, block, vector);

#pragma GCC unroll 6
                for (int row = 0; row < form.rows; row++) {
                    const struct block_group *group = (const void *)(groups + row * stride_bytes);
                    vf dot = total_of_products(dots[row][vector], form.vnni) - zero * group->sum;

                    sums[row][vector] += dot * (scale * group->scale);
                }
            }
        }
        codes += (form.has_byte_codes ? form.quads : form.quads / 2) * (int64_t)ROW_BYTES;
        groups += sizeof(struct block_group);
    }
#pragma GCC unroll 6
    for (int row = 0; row < form.rows; row++) {
        vf_store(product->sums + (first + row) * product->sums_stride, sums[row][0]);
        vf_store(product->sums + (first + row) * product->sums_stride + LANES, sums[row][1]);
    }
}

SIMD_INLINE void multiply_byte_tiles(const struct block_product *product, struct tile_form form)
{
    int64_t first = 0;

    for (form.rows = BYTE_TILE_ROWS; product->row_count - first >= form.rows; first += form.rows)
        multiply_byte_tile(product, first, form);
    for (form.rows = 2; product->row_count - first >= form.rows; first += form.rows)
        multiply_byte_tile(product, first, form);
    form.rows = 1;
    if (first < product->row_count)
        multiply_byte_tile(product, first, form);
}

SIMD_INLINE void multiply_bytes(const struct block_product *product, bool vnni)
{
    int quads = (int)block_group_size(product->panel.format) / 4;

    if (product->panel.format.bits == 8)
        multiply_byte_tiles(product,
                            (struct tile_form){ .quads = quads, .has_byte_codes = true, .vnni = vnni });
    else if (quads == BLOCK_GROUP / 4)
        multiply_byte_tiles(product, (struct tile_form){ .quads = BLOCK_GROUP / 4, .vnni = vnni });
    else
        multiply_byte_tiles(product, (struct tile_form){ .quads = quads, .vnni = vnni });
}

void SIMD_NAME(blocks_multiply_bytes)(const struct block_product *product)
{
#if defined(SIMD_AVX512)
    if (isa_has_vnni()) {
        multiply_bytes(product, true);
        return;
    }
#endif
    multiply_bytes(product, false);
}

/* Widens `count` rows of the panel, and on to the end of a word. */
SIMD_INLINE void widen_run(const struct block_panels *panel, int64_t first, int64_t count, int bits,
                           float *to)
{
    const char *zeros = panel->data + block_count(panel) * block_bytes(panel);
    const int64_t size = panel->format.block_size;
    const int64_t per_word = 32 / bits;

    for (int64_t index = first, block = first / size; index < first + count; block++) {
        const char *scales = panel->data + block * block_bytes(panel);
        const char *codes = scales + (1 + (index - block * size) / per_word) * ROW_BYTES;
        const int64_t end = MIN((block + 1) * size, first + count);
        const vf scale[] = { (vf)load_words(scales, 0), (vf)load_words(scales, 1) };
        const vf zero[] = { load_zeros(panel, zeros, block, 0), load_zeros(panel, zeros, block, 1) };

        for (; index < end; index += per_word, codes += ROW_BYTES, to += per_word * TILE_COLUMNS) {
#pragma GCC unroll 2
            for (int64_t vector = 0; vector < TILE_VECTORS; vector++) {
                vu words = load_words(codes, vector);

                __builtin_prefetch(codes + vector * LANES * 4 + PREFETCH_BYTES);
#pragma GCC unroll 8
                for (int64_t code = 0; code < per_word; code++) {
                    vf level = __builtin_convertvector((vi)(words >> code * bits & ((1U << bits) - 1)), vf);

                    vf_store(to + code * TILE_COLUMNS + vector * LANES,
                             (level - zero[vector]) * scale[vector]);
                }
            }
        }
    }
}

void SIMD_NAME(blocks_multiply_floats)(const struct block_product *product, float *scratch)
{
    const struct block_panels *panel = &product->panel;
    struct matrix rows = { product->rows, product->row_stride_bytes / (int64_t)sizeof(float), 1 };

    for (int64_t first = 0; first < panel->depth; first += BLOCK_FLOAT_RUN) {
        struct tile_operands operands = {
            .a = matrix_at(rows, 0, first),
            .b = scratch,
            .b_row_stride = TILE_COLUMNS,
            .depth = MIN(BLOCK_FLOAT_RUN, panel->depth - first),
            .c = product->sums,
            .c_row_stride = product->sums_stride,
            .accumulates = first > 0,
        };

        if (panel->format.bits == 8)
            widen_run(panel, first, operands.depth, 8, scratch);
        else
            widen_run(panel, first, operands.depth, 4, scratch);
        multiply_tiles(&operands, product->row_count, TILE_VECTORS);
    }
}
