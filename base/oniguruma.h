/* Oniguruma, set up once for the process, for UTF-8. */
#pragma once

#include "base/text.h"

#include <oniguruma.h>

/* Free the result with onig_free(). */
status *oniguruma_compile(const struct text *source, OnigOptionType options, OnigSyntaxType *syntax,
                          OnigRegex *out_regex);
