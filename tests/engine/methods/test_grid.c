#include "engine/methods/grid.h"
#include "tests/support/unit.h"

enum {
    MAX_BLOCKS = 4,
    MAX_TILES = 9,
    MAX_ROWS = 100,
};

static void any_ranges_cover_each_row_of_each_tile_once(void **state)
{
    for (int trial = 0; trial < 500; trial++) {
        int64_t rows = random_between(1, MAX_ROWS);
        int64_t quantum = random_between(1, 8);
        struct grid grid =
            grid_new(random_between(1, MAX_BLOCKS), random_between(1, MAX_TILES), rows, quantum);
        int visits[MAX_BLOCKS][MAX_TILES][MAX_ROWS] = { 0 };

        for (struct unit_range range = { 0 }; range.end < grid_units(&grid);) {
            int64_t opened = -1;

            range = (struct unit_range){ .begin = range.end,
                                         .end = random_between(range.end + 1, grid_units(&grid)) };
            for (struct piece piece; grid_next(&grid, &range, &piece); opened = piece.block) {
                struct span span = piece_rows(&grid, &piece, rows, quantum);

                assert_int_equal(piece.opens, piece.block != opened);
                assert_true(span.count > 0 && span.first % quantum == 0);
                for (int64_t tile = piece.first_tile; tile < piece.end_tile; tile++)
                    for (int64_t row = span.first; row < span.first + span.count; row++)
                        visits[piece.block][tile][row]++;
            }
        }
        for (int64_t unit = 0; unit < grid.blocks * grid.tiles * rows; unit++)
            assert_int_equal(visits[unit / rows / grid.tiles][unit / rows % grid.tiles][unit % rows], 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_ranges_cover_each_row_of_each_tile_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
