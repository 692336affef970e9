/* Stockham's form, which needs no reordering: each stage splits every transform of `groups * radix` samples
 * into `radix` transforms of `groups`, and the runs of samples that are treated alike grow by that factor. */
#include "engine/kernels/signal/fourier.h"

#include "base/arithmetic.h"

struct number {
    double real;
    double imaginary;
};

static inline struct number load(struct complex_array array, int64_t index)
{
    return (struct number){ array.real[index], array.imaginary[index] };
}

static inline void store(struct complex_array array, int64_t index, struct number number)
{
    array.real[index] = number.real;
    array.imaginary[index] = number.imaginary;
}

static inline struct number add(struct number a, struct number b)
{
    return (struct number){ a.real + b.real, a.imaginary + b.imaginary };
}

static inline struct number subtract(struct number a, struct number b)
{
    return (struct number){ a.real - b.real, a.imaginary - b.imaginary };
}

static inline struct number multiply(struct number a, struct number b)
{
    return (struct number){ a.real * b.real - a.imaginary * b.imaginary,
                            a.real * b.imaginary + a.imaginary * b.real };
}

static inline void butterfly(const struct fourier *fourier, int64_t from, int64_t from_step, int64_t to,
                             int64_t to_step, const struct number *roots)
{
    struct number first = load(fourier->data, from);
    struct number second = load(fourier->data, from + from_step);
    struct number third = load(fourier->data, from + 2 * from_step);
    struct number fourth = load(fourier->data, from + 3 * from_step);
    struct number turned = { second.imaginary - fourth.imaginary, fourth.real - second.real };

    store(fourier->spare, to, add(add(first, third), add(second, fourth)));
    store(fourier->spare, to + to_step, multiply(roots[0], add(subtract(first, third), turned)));
    store(fourier->spare, to + 2 * to_step,
          multiply(roots[1], subtract(add(first, third), add(second, fourth))));
    store(fourier->spare, to + 3 * to_step, multiply(roots[2], subtract(subtract(first, third), turned)));
}

static void split_in_four(struct fourier fourier, int64_t groups, int64_t run, struct fourier_range range)
{
    int64_t root_step = fourier.length / groups / 4;

    for (int64_t group = range.begin / run; group * run < range.end; group++) {
        int64_t first = MAX(range.begin - group * run, 0);
        int64_t end = MIN(range.end - group * run, run);
        struct number roots[3];

        for (int64_t part = 1; part < 4; part++)
            roots[part - 1] = load(fourier.roots, part * group * root_step);
#pragma omp simd
        for (int64_t at = first; at < end; at++)
            butterfly(&fourier, group * run + at, groups * run, 4 * group * run + at, run, roots);
    }
}

static inline void add_product(const struct fourier *fourier, int64_t to, int64_t from, struct number root)
{
    store(fourier->spare, to, add(load(fourier->spare, to), multiply(root, load(fourier->data, from))));
}

static inline void set_product(const struct fourier *fourier, int64_t to, int64_t from, struct number root)
{
    store(fourier->spare, to, multiply(root, load(fourier->data, from)));
}

static void split_in_any(struct fourier fourier, int64_t radix, int64_t groups, int64_t run,
                         struct fourier_range range)
{
    int64_t root_step = fourier.length / groups / radix;

    for (int64_t group = range.begin / run; group * run < range.end; group++) {
        int64_t first = MAX(range.begin - group * run, 0);
        int64_t end = MIN(range.end - group * run, run);

        for (int64_t part = 0; part < radix; part++) {
            int64_t to = (group * radix + part) * run;
            int64_t angle = part * group * root_step;
            struct number root = load(fourier.roots, angle);

#pragma omp simd
            for (int64_t at = first; at < end; at++)
                set_product(&fourier, to + at, group * run + at, root);
            for (int64_t term = 1; term < radix; term++) {
                angle += part * groups * root_step;
                angle -= angle >= fourier.length ? fourier.length : 0;
                root = load(fourier.roots, angle);
#pragma omp simd
                for (int64_t at = first; at < end; at++)
                    add_product(&fourier, to + at, (group + term * groups) * run + at, root);
            }
        }
    }
}

void SIMD_NAME(fourier_transform)(struct fourier *fourier)
{
    int64_t run = fourier->signals;

    for (int64_t left = fourier->length, radix; left > 1; left /= radix, run *= radix) {
        struct complex_array result = fourier->spare;

        radix = fourier_radix(left);

        struct fourier_range range = fourier_next_pass(fourier, left / radix * run);
        if (radix == 4)
            split_in_four(*fourier, left / radix, run, range);
        else
            split_in_any(*fourier, radix, left / radix, run, range);
        fourier->spare = fourier->data;
        fourier->data = result;
    }
}
