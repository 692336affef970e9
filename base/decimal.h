/* Numbers to and from JSON text: exact for 64-bit integers, correctly rounded for floats, and several times
 * as fast as strtod() and printf(). NaN and the infinities are spelt as Python and Triton spell them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    DECIMAL_MAX_BYTES = 400,  /* The longest number that is read. */
    DECIMAL_PRINT_BYTES = 32, /* Room for any that is printed. */
};

/* digits * 10^exponent, give or take the digits that did not fit. */
struct decimal {
    const char *text;
    size_t length;
    uint64_t digits;
    int exponent;
    bool negative;
    bool truncated;
    bool special; /* NaN or an infinity. */
};

/* Returns the end of the number that starts at `text`, or NULL if none does. */
const char *decimal_scan(const char *text, const char *end, struct decimal *out_number);

/* False unless the number is whole and in range. "3.0" and "1e3" are whole. */
bool decimal_to_i64(const struct decimal *number, int64_t *out_value);
bool decimal_to_u64(const struct decimal *number, uint64_t *out_value);

float decimal_to_f32(const struct decimal *number);
double decimal_to_f64(const struct decimal *number);

/* These return the end of what they wrote, which is not terminated. A float gets the few digits that
 * restore it, and always a point or an exponent, so that a reader takes it for a float. */
char *decimal_print_u64(char *out, uint64_t value);
char *decimal_print_i64(char *out, int64_t value);
char *decimal_print_f32(char *out, float value);
char *decimal_print_f64(char *out, double value);
