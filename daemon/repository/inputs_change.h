/* How the inputs that a model declares differ from its predecessor's. */
#pragma once

#include "engine/engine.h"

/* Appends the differences in names, types and shapes, in words. The order of the inputs and the names of
 * their dimensions do not matter to a caller, and so are none. */
void inputs_change_append(struct text *text, const struct model_info *before, const struct model_info *after);
