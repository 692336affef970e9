#include "engine/kernels/copy/copy.h"

#include "engine/kernels/map/convert.h"
#include "engine/kernels/map/copy_tile.h"

enum {
    TO,
    FROM
};

enum {
    TILE_ELEMENTS = 4096, /* Both sides of a tile of floats fit the first-level cache. */
    TRANSPOSED_SIDE = 64,
};

static const double TILE_NS = 10;
static const double BYTE_NS = 0.03;

/* Makes the axis along which the source is contiguous the tiles' rows, unless it is their columns. */
static bool choose_transposition(struct walk *walk)
{
    if (llabs(walk_columns(walk)->strides[FROM]) <= 1)
        return false;
    for (int axis = walk->rank - 2; axis >= 0; axis--) {
        struct walk_axis contiguous = walk->axes[axis];

        if (contiguous.strides[FROM] != 1)
            continue;
        for (int later = axis; later < walk->rank - 2; later++)
            walk->axes[later] = walk->axes[later + 1];
        walk->axes[walk->rank - 2] = contiguous;
        return true;
    }
    return false;
}

void copy_init(struct copy *copy, const struct tensor *to, const struct tensor *from)
{
    struct walk *walk = &copy->walk;
    int64_t from_strides[SHAPE_MAX_RANK];

    copy->units = 0;
    copy->unit_ns = 0;
    copy->to_bytes = tensor_element_bytes(to);
    copy->from_bytes = tensor_element_bytes(from);
    copy->transposes = false;
    if (tensor_count(to) == 0)
        return;
    tensor_broadcast_strides(from, &to->shape, from_strides);
    walk_init(walk, &to->shape, (const int64_t *[]){ to->strides, from_strides }, 2);
    copy->transposes = choose_transposition(walk);

    int64_t rows = copy->transposes ? MIN(walk_rows(walk)->size, TRANSPOSED_SIDE) : 1;
    walk_set_tiles(walk, TILE_ELEMENTS, TILE_ELEMENTS / rows);
    copy->units = walk->tile_count;

    double bytes =
        (double)(walk->tile_rows * walk->tile_columns) * (double)(copy->to_bytes + copy->from_bytes);
    copy->unit_ns = TILE_NS + bytes * BYTE_NS;
}

static void convert_run(const struct copy *copy, void *to, const void *from, int64_t count)
{
    bool narrows = copy->to_bytes < copy->from_bytes;

    convert_elements(to, narrows ? DTYPE_BF16 : DTYPE_F32, from, narrows ? DTYPE_F32 : DTYPE_BF16, count);
}

/* Conversion needs contiguous elements, so a side that has none goes through a buffer. */
static void convert_tile(const struct copy *copy, char *to, const char *from, struct tile tile)
{
    _Alignas(64) float gathered[TILE_ELEMENTS];
    _Alignas(64) float converted[TILE_ELEMENTS];

    if (tile.from_column == 1 && tile.to_column == 1 && (tile.rows == 1 || tile.columns >= TRANSPOSED_SIDE)) {
        for (int64_t row = 0; row < tile.rows; row++)
            convert_run(copy, to + row * tile.to_row * (int64_t)copy->to_bytes,
                        from + row * tile.from_row * (int64_t)copy->from_bytes, tile.columns);
        return;
    }

    struct tile inward = { tile.rows, tile.columns, tile.columns, 1, tile.from_row, tile.from_column };
    struct tile outward = { tile.rows, tile.columns, tile.to_row, tile.to_column, tile.columns, 1 };
    bool direct = tile.to_column == 1 && tile.to_row == tile.columns;
    SIMD_PICK(copy_tile)(gathered, from, copy->from_bytes, &inward);
    convert_run(copy, direct ? to : (char *)converted, gathered, tile.rows * tile.columns);
    if (!direct)
        SIMD_PICK(copy_tile)(to, converted, copy->to_bytes, &outward);
}

void copy_run(const struct copy *copy, void *to, const void *from, int64_t begin, int64_t end)
{
    const struct walk *walk = &copy->walk;
    struct walk_cursor cursor;

    if (begin >= end)
        return;
    walk_seek(walk, begin, &cursor);
    for (int64_t unit = begin; unit < end; unit++, walk_next(walk, &cursor)) {
        char *tile_to = (char *)to + cursor.offsets[TO] * (int64_t)copy->to_bytes;
        const char *tile_from = (const char *)from + cursor.offsets[FROM] * (int64_t)copy->from_bytes;
        struct tile tile = {
            .rows = cursor.rows,
            .columns = cursor.columns,
            .to_row = walk_rows(walk)->strides[TO],
            .to_column = walk_columns(walk)->strides[TO],
            .from_row = walk_rows(walk)->strides[FROM],
            .from_column = walk_columns(walk)->strides[FROM],
        };

        if (copy->to_bytes == copy->from_bytes)
            SIMD_PICK(copy_tile)(tile_to, tile_from, copy->to_bytes, &tile);
        else
            convert_tile(copy, tile_to, tile_from, tile);
    }
}

void tensor_copy(const struct tensor *to, const struct tensor *from)
{
    struct copy copy;

    copy_init(&copy, to, from);
    copy_run(&copy, to->data, from->data, 0, copy.units);
}
