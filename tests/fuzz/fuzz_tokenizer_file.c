/* Loads the input as tokenizer.json, and uses what loads. */
#include "tests/fuzz/check_encoding.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const char sample[] =
        " The  ferry's <mask> caf\u00e9 e\u0301\u0323\r\n12 \u6e21\U0001f600\0aab</s> ";
    SCOPED(tokenizer_free) struct tokenizer *tokenizer = NULL;
    struct tokenizer_input input = { { { sample, sizeof sample - 1 }, { sample, 5 } } };

    if (!status_consume(tokenizer_new((const char *)data, bytes, bytes % 2, &tokenizer)))
        return 0;
    check_encoding(tokenizer, &input);
    input.is_pair = true;
    input.max_tokens = 9;
    check_encoding(tokenizer, &input);
    return 0;
}
