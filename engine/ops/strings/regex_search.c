/* The threads are in the order of their starts, so where two meet, the one that started first goes on. */
#include "base/oniguruma.h"
#include "base/utf8.h"
#include "engine/ops/strings/regex.h"

#include <string.h>

/* One search is linear in the text, but finding all matches need not be. */
enum {
    SPARE_STEPS = 1 << 24,
    STEPS_PER_BYTE = 1024,
    WIDE_CLASS_STEPS = 16, /* Asking Oniguruma. */
};

void regex_search_fini(struct regex_search *search)
{
    free(TAKE(search->threads));
    free(TAKE(search->stack));
    free(TAKE(search->visits));
}

status *regex_search_begin(struct regex_search *search, const struct regex *regex, const char *text,
                           size_t length, size_t from, bool is_anchored)
{
    if (search->capacity < regex->length) {
        regex_search_fini(search);
        TRY_ALLOC(search->threads = calloc(regex->length + 1, sizeof *search->threads));
        TRY_ALLOC(search->stack = calloc(2 * regex->length + 2, sizeof *search->stack));
        TRY_ALLOC(search->visits = calloc(regex->length, sizeof *search->visits));
        search->steps_left += search->capacity == 0 ? SPARE_STEPS : 0;
        search->capacity = regex->length;
    }
    search->steps_left += from == 0 ? (int64_t)(length + 1) * STEPS_PER_BYTE : 0;
    search->is_running = true;
    search->is_found = false;
    search->regex = regex;
    search->text = text;
    search->length = length;
    search->position = from;
    search->is_anchored = is_anchored;
    search->threads[0] = (struct regex_thread){ 0, (uint32_t)from };
    search->thread_count = 1;
    return NULL;
}

static bool is_word_byte(const struct regex_search *search, size_t position)
{
    char byte = position < search->length ? search->text[position] : ' ';

    return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || byte == '_';
}

static bool holds(const struct regex_search *search, enum regex_code code)
{
    const size_t position = search->position;

    if (code == REGEX_TEXT_START || code == REGEX_LINE_START)
        return position == 0 || (code == REGEX_LINE_START && search->text[position - 1] == '\n');
    if (code == REGEX_TEXT_END || code == REGEX_LINE_END)
        return position == search->length || (code == REGEX_LINE_END && search->text[position] == '\n');
    return (is_word_byte(search, position - 1) != is_word_byte(search, position)) ==
           (code == REGEX_WORD_EDGE);
}

struct character {
    int32_t code; /* Negative at the end, and for a malformed byte. */
    size_t bytes;
};

static struct character read_character(const struct regex_search *search)
{
    struct character character = { -1, 1 };

    if (search->position == search->length)
        return character;
    character.code = (unsigned char)search->text[search->position];
    if (character.code >= 128)
        character.bytes =
            utf8_decode(search->text + search->position, search->length - search->position, &character.code);
    return character.bytes > 0 ? character : (struct character){ -1, 1 };
}

static bool takes(const struct regex_search *search, struct regex_instruction instruction,
                  struct character character, int64_t *steps)
{
    if (instruction.code == REGEX_CHARACTER || character.code < 0)
        return character.code == instruction.operand;
    const struct regex_class *class = &search->regex->classes[instruction.operand];
    const OnigUChar *at = (const OnigUChar *)search->text + search->position;

    if (character.code < 128)
        return class->ascii[character.code / 64] >> character.code % 64 & 1;
    *steps += WIDE_CLASS_STEPS;
    return onig_match(class->others, at, at + character.bytes, at, NULL, ONIG_OPTION_NONE) > 0;
}

/* Takes all threads over one character, and returns the steps that it took. */
static int64_t advance(struct regex_search *search, struct character character)
{
    const uint64_t round = ++search->round;
    struct regex_thread *top = search->stack;
    int64_t steps = 1;

    while (search->thread_count > 0)
        *top++ = search->threads[--search->thread_count];
    for (; top > search->stack; steps++) {
        const struct regex_thread thread = *--top;
        const struct regex_thread next = { thread.instruction + 1, thread.start };
        const struct regex_instruction instruction = search->regex->program[thread.instruction];

        if (search->is_found && thread.start > search->start)
            break;
        if (search->visits[thread.instruction] == round)
            continue;
        search->visits[thread.instruction] = round;
        if (instruction.code <= REGEX_CLASS) {
            if (takes(search, instruction, character, &steps))
                search->threads[search->thread_count++] = next;
        } else if (instruction.code <= REGEX_JUMP) {
            *top++ =
                (struct regex_thread){ thread.instruction + (uint32_t)instruction.operand, thread.start };
            if (instruction.code == REGEX_FORK)
                *top++ = next;
        } else if (instruction.code == REGEX_MATCH) {
            search->is_found = true;
            search->start = thread.start;
            search->end = search->position;
        } else if (holds(search, instruction.code)) {
            *top++ = next;
        }
    }
    return steps;
}

status *regex_search_continue(struct regex_search *search, int64_t *steps)
{
    while (search->is_running && *steps > 0) {
        const struct character character = read_character(search);
        const int64_t taken = advance(search, character);

        *steps -= taken;
        search->steps_left -= taken;
        if (search->steps_left < 0)
            return TOO_LARGE(
                "the regular expression needs more than the limit of %d steps for each byte of text",
                STEPS_PER_BYTE);
        search->position += character.bytes;
        if (!search->is_found && !search->is_anchored)
            search->threads[search->thread_count++] = (struct regex_thread){ 0, (uint32_t)search->position };
        search->is_running = search->thread_count > 0 && search->position <= search->length;
    }
    return NULL;
}
