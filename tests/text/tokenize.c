/* Drives a tokeniser for tests/text/driver.py. Usage: tokenize TOKENIZER.JSON [lowercase] <requests >replies
 *
 * All numbers are uint32. A request is flags, max_tokens, two lengths and two texts. A reply is a line with
 * an error's message or nothing, then `truncated`, a count, and five numbers for each token. */
#include "text/tokenizer.h"

#include "tests/text/read_file.h"

enum {
    IS_PAIR = 1,
    OMIT_SPECIAL_TOKENS = 2,
    TRUNCATE_LEFT = 4,
};

static status *load(const char *path, bool lowercase, struct tokenizer **out_tokenizer)
{
    SCOPED_FINI(text_fini) struct text json = { 0 };

    TRY(read_file(path, &json));
    return tokenizer_new(text_string(&json), json.length, lowercase, out_tokenizer);
}

static bool serve(const struct tokenizer *tokenizer, struct encoding *encoding)
{
    uint32_t head[4];

    if (fread(head, sizeof head, 1, stdin) != 1)
        return false;

    SCOPED(free) char *texts = malloc(head[2] + head[3]);
    struct tokenizer_input input = {
        .texts = { { texts, head[2] }, { texts + head[2], head[3] } },
        .is_pair = head[0] & IS_PAIR,
        .omit_special_tokens = head[0] & OMIT_SPECIAL_TOKENS,
        .truncate_left = head[0] & TRUNCATE_LEFT,
        .max_tokens = head[1],
    };

    if (fread(texts, 1, head[2] + head[3], stdin) != head[2] + head[3])
        return false;

    SCOPED(status_free) status *failure = tokenizer_encode(tokenizer, &input, encoding);

    puts(failure ? status_message(failure) : "");
    fwrite((uint32_t[]){ encoding->truncated, encoding->count }, sizeof(uint32_t), 2, stdout);
    for (size_t i = 0; i < encoding->count; i++) {
        struct token token = encoding->tokens[i];
        uint32_t row[] = { token.id, token.type_id, token.special, token.start, token.stop };

        fwrite(row, sizeof row, 1, stdout);
    }
    return true;
}

int main(int count, char **arguments)
{
    SCOPED(tokenizer_free) struct tokenizer *tokenizer = NULL;
    SCOPED_FINI(encoding_fini) struct encoding encoding = { 0 };
    SCOPED(status_free) status *failure = load(arguments[1], count > 2, &tokenizer);

    if (failure) {
        fputs(status_message(failure), stderr);
        return 2;
    }
    while (serve(tokenizer, &encoding))
        continue;
    return 0;
}
