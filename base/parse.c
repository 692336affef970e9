#include "base/parse.h"

#include "base/arithmetic.h"
#include "base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

struct unit {
    const char *spellings; /* Separated by spaces. */
    double scale;
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

/* Whether `text`, without the spaces around it, is one of the words of `words`, in any case. */
static bool is_one_of(const char *text, const char *words)
{
    text = skip_spaces(text);
    size_t length = strcspn(text, " \t");

    if (*skip_spaces(text + length))
        return false;
    for (; *words; words = skip_spaces(words + strcspn(words, " ")))
        if (strcspn(words, " ") == length && strncasecmp(words, text, length) == 0)
            return true;
    return false;
}

/* strtod() alone would also take signs, "nan", and hexadecimal. */
static bool read_decimal(const char *text, double *out_value, const char **out_rest)
{
    const char *start = skip_spaces(text);
    char *end;

    if (!*start || !strchr("0123456789.", *start))
        return false;
    *out_value = strtod(start, &end);
    *out_rest = skip_spaces(end);
    return end > start && (size_t)(end - start) <= strspn(start, "0123456789.eE+-") && *out_value < 1e300;
}

static bool read_quantity(const char *text, const struct unit *units, size_t unit_count, double *out_value)
{
    const char *rest;

    if (!read_decimal(text, out_value, &rest))
        return false;
    for (size_t i = 0; i < unit_count; i++) {
        if (*rest ? is_one_of(rest, units[i].spellings) : i == 0) {
            *out_value = *out_value * units[i].scale + 0.5;
            return *out_value < 0x1p62;
        }
    }
    return false;
}

status *parse_integer(const char *text, int64_t minimum, int64_t maximum, int64_t *out_value)
{
    char *end;

    errno = 0;
    int64_t value = strtoll(text, &end, 10);

    REQUIRE(end > text && !*skip_spaces(end) && errno == 0 && value >= minimum && value <= maximum,
            "expected a whole number from %" PRId64 " to %" PRId64 ", got \"%s\"", minimum, maximum, text);
    *out_value = value;
    return NULL;
}

status *parse_number(const char *text, double *out_value)
{
    const char *rest;

    REQUIRE(read_decimal(text, out_value, &rest) && !*rest, "expected a number, 0 or more, got \"%s\"", text);
    return NULL;
}

status *parse_boolean(const char *text, bool *out_value)
{
    *out_value = is_one_of(text, "true yes on 1");
    REQUIRE(*out_value || is_one_of(text, "false no off 0"), "expected true or false, got \"%s\"", text);
    return NULL;
}

status *parse_size(const char *text, size_t *out_bytes)
{
    static const struct unit units[] = {
        { "b byte bytes", 1 },     { "k kb ki kib", 0x1p10 }, { "m mb mi mib", 0x1p20 },
        { "g gb gi gib", 0x1p30 }, { "t tb ti tib", 0x1p40 },
    };
    double bytes;

    REQUIRE(read_quantity(text, units, ARRAY_COUNT(units), &bytes),
            "expected a size such as 512M or 1.5GiB, got \"%s\"", text);
    *out_bytes = (size_t)bytes;
    return NULL;
}

status *parse_duration(const char *text, int64_t *out_ns)
{
    static const struct unit units[] = {
        { "s sec second seconds", NS_PER_S },
        { "us", NS_PER_US },
        { "ms", NS_PER_MS },
        { "m min minute minutes", 60 * NS_PER_S },
        { "h hour hours", 3600 * NS_PER_S },
        { "d day days", 86400 * NS_PER_S },
    };
    double ns;

    REQUIRE(read_quantity(text, units, ARRAY_COUNT(units), &ns),
            "expected seconds, or a time such as 500ms or 5m, got \"%s\"", text);
    *out_ns = (int64_t)ns;
    return NULL;
}

status *parse_shape(const char *text, struct shape *out_shape)
{
    const char *cursor = skip_spaces(text);

    for (out_shape->rank = 0; *cursor >= '0' && *cursor <= '9' && out_shape->rank < SHAPE_MAX_RANK;) {
        char *end;

        out_shape->dims[out_shape->rank++] = strtoll(cursor, &end, 10);
        cursor = skip_spaces(end);
        if (!*cursor)
            return shape_check(out_shape);
        if (!strchr("xX,", *cursor))
            break;
        cursor = skip_spaces(cursor + 1);
    }
    return INVALID("expected a shape such as 1x128, of at most %d dimensions, got \"%s\"", SHAPE_MAX_RANK,
                   text);
}

int parse_find_choice(const char *text, const char *choices)
{
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, "|");

        if (strlen(text) == length && strncasecmp(choices, text, length) == 0)
            return index;
        choices += length + (choices[length] == '|');
    }
    return -1;
}
