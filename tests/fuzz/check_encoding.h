#pragma once

#include "base/arithmetic.h"
#include "text/tokenizer.h"

/* Aborts if an encoding breaks its limit or points outside its texts. Returns whether there was one. */
static inline bool check_encoding(const struct tokenizer *tokenizer, const struct tokenizer_input *input)
{
    SCOPED_FINI(encoding_fini) struct encoding encoding = { 0 };
    size_t longest = MAX(input->texts[0].bytes, input->is_pair ? input->texts[1].bytes : 0);

    if (!status_consume(tokenizer_encode(tokenizer, input, &encoding)))
        return false;
    if (input->max_tokens && encoding.count > input->max_tokens)
        abort();
    for (size_t i = 0; i < encoding.count; i++) {
        if (encoding.tokens[i].start > encoding.tokens[i].stop || encoding.tokens[i].stop > longest)
            abort();
    }
    return true;
}
