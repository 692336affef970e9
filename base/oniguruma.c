#include "base/oniguruma.h"

#include <pthread.h>

static void initialize(void)
{
    onig_initialize((OnigEncoding[]){ ONIG_ENCODING_UTF8 }, 1);
}

status *oniguruma_compile(const struct text *source, OnigOptionType options, OnigSyntaxType *syntax,
                          OnigRegex *out_regex)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const OnigUChar *first = (const OnigUChar *)text_string(source);
    OnigUChar message[ONIG_MAX_ERROR_MESSAGE_LEN];
    OnigErrorInfo where;

    pthread_once(&once, initialize);
    int result =
        onig_new(out_regex, first, first + source->length, options, ONIG_ENCODING_UTF8, syntax, &where);

    if (result == ONIG_NORMAL)
        return NULL;
    onig_error_code_to_str(message, result, &where);
    return INVALID("pattern: %s", (const char *)message);
}
