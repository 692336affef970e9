#include "daemon/call/record.h"

#include "base/clock.h"
#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

void record_begin(struct request_record *record, const char *protocol, const struct peer *peer,
                  int64_t began_ns)
{
    static uint64_t begun;

    begun++;
    /* The hash's seed is drawn at each start, so two daemons give different ids. */
    *record = (struct request_record){
        .protocol = protocol, .peer = peer, .began_ns = began_ns, .own_id = hash_bytes(&begun, sizeof begun)
    };
}

/* Cuts between characters. */
static void keep(char *out, size_t capacity, const char *string)
{
    size_t bytes = strnlen(string, capacity - 1);

    while (bytes > 0 && (string[bytes] & 0xC0) == 0x80)
        bytes--;
    memcpy(out, string, bytes);
    out[bytes] = '\0';
}

/* VERSION-TRACE-SPAN-FLAGS, in lower-case hex. Neither id is all zeros, and a later version may add fields.
 */
static bool is_traceparent(const char *value)
{
    static const size_t digits[] = { 2, TRACE_ID_DIGITS, SPAN_ID_DIGITS, 2 };
    const char *field = value;

    for (size_t i = 0; i < ARRAY_COUNT(digits); i++) {
        if (i > 0 && *field++ != '-')
            return false;
        if (strspn(field, "0123456789abcdef") != digits[i] ||
            (digits[i] > 2 && strspn(field, "0") == digits[i]))
            return false;
        field += digits[i];
    }
    return strncmp(value, "ff", 2) != 0 && (!*field || (*field == '-' && strncmp(value, "00", 2) != 0));
}

void record_read_header(struct request_record *record, const char *name, const char *value)
{
    if (strcasecmp(name, "x-request-id") == 0)
        keep(record->header_id, sizeof record->header_id, value);
    else if (strcasecmp(name, "traceparent") == 0 && is_traceparent(value))
        keep(record->traceparent, sizeof record->traceparent, value);
}

void record_set_id(struct request_record *record, const char *id)
{
    keep(record->id, sizeof record->id, id ?: "");
}

void record_set_model(struct request_record *record, const char *name)
{
    keep(record->model, sizeof record->model, name ?: "");
}

static struct record_text first_id(const struct request_record *record, const char *first, const char *second)
{
    struct record_text id;

    if (*first || *second)
        keep(id.text, sizeof id.text, *first ? first : second);
    else
        snprintf(id.text, sizeof id.text, "%016" PRIx64, record->own_id);
    return id;
}

struct record_text record_id(const struct request_record *record)
{
    return first_id(record, record->id, record->header_id);
}

/* Printable ASCII, and no space at an end, which HTTP/2 forbids. */
static bool fits_header(const char *value)
{
    for (const char *cursor = value; *cursor; cursor++)
        if (*cursor < ' ' || *cursor > '~' || (*cursor == ' ' && (cursor == value || !cursor[1])))
            return false;
    return true;
}

struct record_text record_id_header(const struct request_record *record)
{
    struct record_text id = first_id(record, record->header_id, record->id);

    return record->protocol && fits_header(id.text) ? id : (struct record_text){ "" };
}

struct record_text record_timing_header(const struct request_record *record)
{
    struct record_text timing = { "" };
    int64_t queue_us = record->queue_ns / NS_PER_US;
    int64_t compute_us = record->compute_ns / NS_PER_US;

    if (record->arrived_ns)
        snprintf(timing.text, sizeof timing.text, "queue;dur=%" PRId64 ".%03d, compute;dur=%" PRId64 ".%03d",
                 queue_us / 1000, (int)(queue_us % 1000), compute_us / 1000, (int)(compute_us % 1000));
    return timing;
}
