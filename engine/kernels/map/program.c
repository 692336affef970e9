#include "engine/kernels/map/program.h"

#include "engine/kernels/map/convert.h"
#include "engine/kernels/map/copy_tile.h"

#include <string.h>

enum {
    SLOT_COUNT = MAP_PROGRAM_MAX_INPUTS + MAP_PROGRAM_MAX_STEPS,
    TILE_ELEMENTS = 1024,
    /* Each buffer is a cache line longer than a tile, or all would compete for the same cache sets. */
    LINE_BYTES = 64,
    STORAGE_BYTES = 48 * 1024,
};

void map_program_init(struct map_program *program)
{
    program->input_count = 0;
    program->step_count = 0;
    program->overflowed = false;
    program->widest_bytes = 1;
    program->element_ns = 0;
}

static struct map_program_value new_value(struct map_program *program, int slot, enum dtype dtype)
{
    program->widest_bytes = (uint8_t)MAX(program->widest_bytes, dtype_size(dtype));
    return (struct map_program_value){ slot, dtype };
}

struct map_program_value map_program_add_input(struct map_program *program, enum dtype dtype)
{
    if (program->input_count == MAP_PROGRAM_MAX_INPUTS)
        program->overflowed = true;
    else
        program->input_bytes[program->input_count++] = (uint8_t)dtype_size(dtype);
    return new_value(program, program->input_count - 1, dtype);
}

struct map_program_value map_program_add_step(struct map_program *program, struct map_program_step step,
                                              enum dtype result)
{
    if (program->step_count == MAP_PROGRAM_MAX_STEPS)
        program->overflowed = true;
    else
        program->steps[program->step_count++] = step;
    program->element_ns += MAP_STEP_NS;
    return new_value(program, MAP_PROGRAM_MAX_INPUTS + program->step_count - 1, result);
}

static struct map_program_value add_unary(struct map_program *program, map_kernel *kernel,
                                          struct map_program_value value, enum dtype result)
{
    return map_program_add_step(
        program, (struct map_program_step){ kernel, .operands = { (uint8_t)value.slot } }, result);
}

struct map_program_value map_program_convert(struct map_program *program, struct map_program_value value,
                                             enum dtype dtype)
{
    struct convert_step steps[CONVERT_MAX_STEPS];
    int count = value.dtype == dtype ? 0 : convert_steps(dtype, value.dtype, steps);

    for (int step = 0; step < count; step++)
        value = add_unary(program, steps[step].kernel, value, steps[step].result);
    return (struct map_program_value){ value.slot, dtype };
}

bool map_program_checks_divisors(const struct map_program *program)
{
    for (int step = 0; step < program->step_count; step++) {
        if (program->steps[step].divisor_bytes)
            return true;
    }
    return false;
}

void map_program_finish(struct map_program *program, struct map_program_value result)
{
    if (program->step_count == 0 || result.slot != MAP_PROGRAM_MAX_INPUTS + program->step_count - 1)
        add_unary(program, map_copy_kernel(dtype_size(result.dtype)), result, result.dtype);
    program->output_bytes = (uint8_t)dtype_size(result.dtype);
}

/* Gives each step the first buffer that holds nothing still needed, and returns how many there are. The
 * inputs keep the first ones, and the last step writes to the output. */
static int assign_buffers(struct map_program_run *run)
{
    int last_reader[SLOT_COUNT] = { 0 };
    int busy_until[SLOT_COUNT];
    int count = run->input_count;

    for (int step = 0; step < run->step_count; step++) {
        for (int operand = 0; operand < MAP_MAX_OPERANDS; operand++) {
            last_reader[run->steps[step].operands[operand]] = step;
            run->read_slots |= UINT64_C(1) << run->steps[step].operands[operand];
        }
    }
    for (int step = 0; step < run->step_count - 1; step++) {
        int buffer = run->input_count;

        while (buffer < count && busy_until[buffer] >= step)
            buffer++;
        count = MAX(count, buffer + 1);
        busy_until[buffer] = last_reader[MAP_PROGRAM_MAX_INPUTS + step];
        run->steps[step].buffer = (uint8_t)buffer;
    }
    return count;
}

void map_program_run_init(struct map_program_run *run, const struct map_program *program,
                          const struct shape *shape, const int64_t *const *strides)
{
    run->input_count = program->input_count;
    run->step_count = program->step_count;
    run->read_slots = 0;
    run->element_bytes[0] = program->output_bytes;
    memcpy(run->element_bytes + 1, program->input_bytes, (size_t)program->input_count);
    memcpy(run->steps, program->steps, (size_t)program->step_count * sizeof *run->steps);

    int buffer_count = assign_buffers(run);
    int64_t lines = STORAGE_BYTES / LINE_BYTES / MAX(buffer_count, 1) - 1;
    int64_t elements = MIN(TILE_ELEMENTS, lines * LINE_BYTES / program->widest_bytes);
    run->buffer_bytes = (size_t)elements * program->widest_bytes + LINE_BYTES;

    struct walk *walk = &run->walk;
    walk_init(walk, shape, strides, 1 + program->input_count);
    /* The output's part of a tile must be contiguous: whole rows, or a piece of one. */
    walk_set_tiles(walk, elements, elements);
    if (walk->tile_columns < walk_columns(walk)->size)
        walk_set_tiles(walk, walk->tile_columns, walk->tile_columns);
}

/* What an input's buffer holds. A broadcast input is gathered once and serves many tiles. */
struct gathered {
    const void *from;
    int64_t rows;
    int64_t columns;
};

static const void *load_input(const struct map_program_run *run, const struct walk_cursor *cursor,
                              int operand, const char *data, void *buffer, struct gathered *gathered)
{
    const char *from = data + cursor->offsets[operand] * run->element_bytes[operand];
    int64_t row_stride = walk_rows(&run->walk)->strides[operand];
    int64_t column_stride = walk_columns(&run->walk)->strides[operand];

    if ((column_stride == 1 || cursor->columns == 1) && (cursor->rows == 1 || row_stride == cursor->columns))
        return from;

    bool held =
        gathered->from == from && gathered->rows >= cursor->rows &&
        (cursor->rows == 1 ? gathered->columns >= cursor->columns : gathered->columns == cursor->columns);
    if (!held) {
        struct tile tile = { cursor->rows, cursor->columns, cursor->columns, 1, row_stride, column_stride };

        SIMD_PICK(copy_tile)(buffer, from, run->element_bytes[operand], &tile);
        *gathered = (struct gathered){ from, cursor->rows, cursor->columns };
    }
    return buffer;
}

static bool has_zero(const void *integers, size_t bytes, int64_t count)
{
    bool found = false;

    for (int64_t at = 0; at < count; at++)
        found |= bytes == 4 ? ((const int32_t *)integers)[at] == 0 : ((const int64_t *)integers)[at] == 0;
    return found;
}

bool map_program_run(const struct map_program_run *run, void *output, const void *const *inputs,
                     int64_t begin, int64_t end)
{
    _Alignas(LINE_BYTES) char storage[STORAGE_BYTES];
    struct gathered gathered[MAP_PROGRAM_MAX_INPUTS] = { 0 };
    const void *slots[SLOT_COUNT] = { 0 };
    struct walk_cursor cursor;

    walk_seek(&run->walk, begin, &cursor);
    for (int64_t unit = begin; unit < end; unit++, walk_next(&run->walk, &cursor)) {
        for (int input = 0; input < run->input_count; input++) {
            if (run->read_slots >> input & 1)
                slots[input] = load_input(run, &cursor, 1 + input, inputs[input],
                                          storage + (size_t)input * run->buffer_bytes, &gathered[input]);
        }
        for (int index = 0; index < run->step_count; index++) {
            const struct map_program_step *step = &run->steps[index];
            const void *operands[] = { slots[step->operands[0]], slots[step->operands[1]],
                                       slots[step->operands[2]] };
            void *result = index < run->step_count - 1
                               ? storage + step->buffer * run->buffer_bytes
                               : (char *)output + cursor.offsets[0] * run->element_bytes[0];

            if (step->divisor_bytes &&
                has_zero(operands[1], step->divisor_bytes, cursor.rows * cursor.columns))
                return false;
            step->kernel(result, operands, cursor.rows * cursor.columns, step->alpha, step->beta);
            slots[MAP_PROGRAM_MAX_INPUTS + index] = result;
        }
    }
    return true;
}
