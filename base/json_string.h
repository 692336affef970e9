#pragma once

#include "base/text.h"

/* As text_append_json(), for a string that may hold zero bytes. */
void text_append_json_bytes(struct text *text, const char *string, size_t bytes);
