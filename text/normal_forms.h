/* NFD, NFKD, NFC and NFKC, with offsets. `out` starts empty. */
#pragma once

#include "text/characters.h"

void normal_form(struct span text, bool compatible, bool composed, struct characters *out);
