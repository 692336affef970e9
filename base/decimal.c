#include "base/decimal.h"

#include "base/arithmetic.h"
#include "base/half.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define TEN_POWERS(tens)                                                                                    \
    1e##tens##0, 1e##tens##1, 1e##tens##2, 1e##tens##3, 1e##tens##4, 1e##tens##5, 1e##tens##6, 1e##tens##7, \
        1e##tens##8, 1e##tens##9

static const double powers_of_ten[] = {
    TEN_POWERS(0), TEN_POWERS(1), TEN_POWERS(2), TEN_POWERS(3), TEN_POWERS(4), TEN_POWERS(5),
};

enum {
    MAX_POWER = ARRAY_COUNT(powers_of_ten) - 1,
    MAX_EXACT_POWER = 22,
};

static double scale(double value, int power)
{
    return power < 0 ? value / powers_of_ten[-power] : value * powers_of_ten[power];
}

static bool is_digit(const char *cursor, const char *end)
{
    return cursor < end && (unsigned)(*cursor - '0') < 10;
}

/* Eight digits in three multiplications, where one at a time takes a chain of eight. Little-endian. */
static inline bool read_eight_digits(const char *cursor, uint64_t *out_value)
{
    const uint64_t each_byte = UINT64_MAX / 255;
    uint64_t word;

    memcpy(&word, cursor, sizeof word);
    word ^= '0' * each_byte;
    if ((word | (word + (0x80 - 10) * each_byte)) & 0x80 * each_byte)
        return false;
    word = (word * 10 + (word >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
    word = (word * 100 + (word >> 16)) & UINT64_C(0x0000ffff0000ffff);
    *out_value = (word * 10000 + (word >> 32)) & UINT32_MAX;
    return true;
}

/* Adds a run of digits to the number. Returns NULL if there is none. */
static inline const char *scan_digits(const char *cursor, const char *end, bool fraction,
                                      struct decimal *number)
{
    const char *first = cursor;
    uint64_t digits = number->digits;

    for (uint64_t eight; fraction && end - cursor >= 8 && digits < UINT64_MAX / 100000000 &&
                         read_eight_digits(cursor, &eight);
         cursor += 8)
        digits = digits * 100000000 + eight;
    for (; is_digit(cursor, end); cursor++) {
        unsigned digit = *cursor - '0';

        if (digits >= UINT64_MAX / 10 && (digits > UINT64_MAX / 10 || digit > UINT64_MAX % 10))
            break;
        digits = digits * 10 + digit;
    }
    number->digits = digits;
    number->exponent -= fraction ? (int)(cursor - first) : 0;
    for (; is_digit(cursor, end); cursor++) {
        number->truncated |= *cursor != '0';
        number->exponent += !fraction;
    }
    return cursor > first ? cursor : NULL;
}

static const char *scan_exponent(const char *cursor, const char *end, struct decimal *number)
{
    bool negative = cursor < end && *cursor == '-';
    int exponent = 0;

    cursor += cursor < end && (*cursor == '-' || *cursor == '+');
    if (!is_digit(cursor, end))
        return NULL;
    for (; is_digit(cursor, end); cursor++)
        exponent = MIN(exponent * 10 + (*cursor - '0'), 100000);
    number->exponent += negative ? -exponent : exponent;
    return cursor;
}

static const char *scan_special(const char *cursor, const char *end, struct decimal *number)
{
    static const char *const words[] = { "NaN", "Infinity", "Inf" };

    number->special = true;
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        if ((size_t)(end - cursor) >= strlen(words[i]) && memcmp(cursor, words[i], strlen(words[i])) == 0)
            return cursor + strlen(words[i]);
    return NULL;
}

const char *decimal_scan(const char *text, const char *end, struct decimal *out_number)
{
    if (end - text > DECIMAL_MAX_BYTES)
        end = text + DECIMAL_MAX_BYTES + 1;

    struct decimal number = { .text = text, .negative = text < end && *text == '-' };
    const char *cursor = text + number.negative;

    if (!is_digit(cursor, end)) {
        cursor = scan_special(cursor, end, &number);
    } else {
        cursor = scan_digits(cursor, end, false, &number);
        if (cursor < end && *cursor == '.')
            cursor = scan_digits(cursor + 1, end, true, &number);
        if (cursor && cursor < end && (*cursor | 0x20) == 'e')
            cursor = scan_exponent(cursor + 1, end, &number);
    }
    if (!cursor || cursor - text > DECIMAL_MAX_BYTES)
        return NULL;
    number.length = cursor - text;
    *out_number = number;
    return cursor;
}

static bool whole_magnitude(const struct decimal *number, uint64_t *out_magnitude)
{
    uint64_t value = number->digits;

    if (number->special || number->truncated)
        return false;
    for (int power = number->exponent; power < 0 && value; power++, value /= 10)
        if (value % 10)
            return false;
    for (int power = number->exponent; power > 0 && value; power--)
        if (!checked_mul(value, 10, &value))
            return false;
    *out_magnitude = value;
    return true;
}

bool decimal_to_u64(const struct decimal *number, uint64_t *out_value)
{
    return whole_magnitude(number, out_value) && (!number->negative || *out_value == 0);
}

bool decimal_to_i64(const struct decimal *number, int64_t *out_value)
{
    uint64_t magnitude;

    if (!whole_magnitude(number, &magnitude) || magnitude > (uint64_t)INT64_MAX + number->negative)
        return false;
    *out_value = (int64_t)(number->negative ? 0 - magnitude : magnitude);
    return true;
}

struct terminated {
    char text[DECIMAL_MAX_BYTES + 1];
};

static void terminate(const struct decimal *number, struct terminated *out_copy)
{
    memcpy(out_copy->text, number->text, number->length);
    out_copy->text[number->length] = '\0';
}

float decimal_to_f32(const struct decimal *number)
{
    struct terminated copy;

    /* The double is within a few of its last places of the truth. So it rounds to the right float unless
     * the 29 bits that are dropped are about one half. */
    if (!number->special && abs(number->exponent) <= MAX_POWER) {
        double near = scale((double)number->digits, number->exponent);
        uint64_t bits;

        memcpy(&bits, &near, sizeof bits);
        int dropped = (int)(bits & ((1 << 29) - 1));

        if (near == 0 || (near > 0x1p-126 && near < 0x1p127 && abs(dropped - (1 << 28)) > 8))
            return f32_from_bits(f32_bits((float)near) | (uint32_t)number->negative << 31);
    }
    terminate(number, &copy);
    return strtof(copy.text, NULL);
}

double decimal_to_f64(const struct decimal *number)
{
    struct terminated copy;

    /* One operation on two exact operands rounds correctly. */
    if (!number->special && number->digits <= (uint64_t)1 << 53 && abs(number->exponent) <= MAX_EXACT_POWER) {
        double magnitude = scale((double)number->digits, number->exponent);

        return number->negative ? -magnitude : magnitude;
    }
    terminate(number, &copy);
    return strtod(copy.text, NULL);
}

char *decimal_print_u64(char *out, uint64_t value)
{
    char digits[20];
    char *first = digits + sizeof digits;

    do {
        *--first = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    return mempcpy(out, first, digits + sizeof digits - first);
}

char *decimal_print_i64(char *out, int64_t value)
{
    if (value < 0)
        *out++ = '-';
    return decimal_print_u64(out, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

static char *print_special(char *out, double value)
{
    const char *word = isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity";

    return mempcpy(out, word, strlen(word));
}

static char *print_zeros(char *out, int count)
{
    return (char *)memset(out, '0', count) + count;
}

/* Writes value * 10^exponent. */
static char *print_scaled(char *out, uint64_t value, int exponent)
{
    char digits[20];
    int count = (int)(decimal_print_u64(digits, value) - digits);
    int point = count + exponent;

    if (point < -3 || point > 12) {
        *out++ = digits[0];
        if (count > 1)
            out = mempcpy(mempcpy(out, ".", 1), digits + 1, count - 1);
        return decimal_print_i64(mempcpy(out, "e", 1), point - 1);
    }
    if (point <= 0)
        return mempcpy(print_zeros(mempcpy(out, "0.", 2), -point), digits, count);
    if (exponent >= 0)
        return mempcpy(print_zeros(mempcpy(out, digits, count), exponent), ".0", 2);
    return mempcpy(mempcpy(mempcpy(out, digits, point), ".", 1), digits + point, count - point);
}

/* Scales the float to nine or ten whole digits in a double, finds the whole numbers that would be read
 * back as the same float, and drops digits for as long as one of them ends in zero. */
char *decimal_print_f32(char *out, float value)
{
    uint32_t magnitude = f32_bits(value) & 0x7fffffff;

    if (magnitude >= 0x7f800000)
        return print_special(out, value);
    if (f32_bits(value) != magnitude)
        *out++ = '-';
    if (magnitude == 0)
        return mempcpy(out, "0.0", 3);

    int biased = (int)(magnitude >> 23);
    uint32_t significand = biased ? (magnitude & 0x7fffff) | 0x800000 : magnitude;
    int last_place = MAX(biased, 1) - 150;
    int leading_place = last_place + 31 - __builtin_clz(significand);
    int exponent = (leading_place * 1233 >> 12) - 8; /* 1233 / 4096 is log10(2). */
    uint64_t place_bits = (uint64_t)(last_place + 1023) << 52;
    double place;

    memcpy(&place, &place_bits, sizeof place);
    place = scale(place, -exponent);

    /* The margin covers the double's own error, and a reader that rounds twice. */
    const double margin = 1e-4;
    double exact = significand * place;
    uint64_t below = (uint64_t)(exact - place * (significand == 0x800000 ? 0.25 : 0.5) + margin);
    uint64_t highest = (uint64_t)(exact + place * 0.5 - margin);
    int dropped = 0;

    for (; highest / 10 > below / 10; dropped++) {
        highest /= 10;
        below /= 10;
    }
    uint64_t nearest = (uint64_t)(exact / powers_of_ten[dropped] + 0.5);

    return print_scaled(out, CLAMP(nearest, below + 1, highest), exponent + dropped);
}

char *decimal_print_f64(char *out, double value)
{
    int length = 0;

    if (!isfinite(value))
        return print_special(out, value);
    for (int precision = 15; precision <= 17; precision++) {
        length = snprintf(out, DECIMAL_PRINT_BYTES, "%.*g", precision, value);
        /* By bits, since a thread that flushes denormals finds them all equal. */
        if (memcmp(&(double){ strtod(out, NULL) }, &value, sizeof value) == 0) /* NOLINT */
            break;
    }
    return strpbrk(out, ".e") ? out + length : mempcpy(out + length, ".0", 2);
}
