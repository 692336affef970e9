#include "engine/kernels/reduce/scan.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */

/* One column keeps its total in a register. Several are the lanes of a vector. */
#define SCAN(name, type, operator)                                                              \
    static void name(void *to, const void *from, void *totals, const struct scan_block *shape)  \
    {                                                                                           \
        struct scan_block block = *shape;                                                       \
        type *carried = totals;                                                                 \
                                                                                                \
        if (block.columns == 1) {                                                               \
            type total = *carried;                                                              \
                                                                                                \
            for (int64_t row = 0; row < block.rows; row++) {                                    \
                type next = (type)(total operator((const type *)from)[row * block.row_stride]); \
                ((type *)to)[row * block.row_stride] = block.exclusive ? total : next;          \
                total = next;                                                                   \
            }                                                                                   \
            *carried = total;                                                                   \
            return;                                                                             \
        }                                                                                       \
        for (int64_t row = 0; row < block.rows; row++) {                                        \
            const type *xs = (const type *)from + row * block.row_stride;                       \
            type *results = (type *)to + row * block.row_stride;                                \
                                                                                                \
            _Pragma("omp simd") for (int64_t at = 0; at < block.columns; at++)                  \
            {                                                                                   \
                type next = (type)(carried[at] operator xs[at]);                                \
                results[at] = block.exclusive ? carried[at] : next;                             \
                carried[at] = next;                                                             \
            }                                                                                   \
        }                                                                                       \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

#define SCANS(suffix, type)     \
    SCAN(sum_##suffix, type, +) \
    SCAN(product_##suffix, type, *)

SCANS(f32, float)
SCANS(f64, double)
SCANS(32, uint32_t)
SCANS(64, uint64_t)

#define BY_TYPE(name)                                                                \
    {                                                                                \
        [DTYPE_F32] = name##_f32, [DTYPE_F64] = name##_f64, [DTYPE_I32] = name##_32, \
        [DTYPE_U32] = name##_32, [DTYPE_I64] = name##_64, [DTYPE_U64] = name##_64,   \
    }

const struct scan_table SIMD_NAME(scan_table) = { BY_TYPE(sum), BY_TYPE(product) };
