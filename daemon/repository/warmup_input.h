#pragma once

#include "engine/engine.h"

/* Zeroes and empty strings, or with `ones`, ones and "1". A sequence is one tensor of that shape, and a map
 * is empty. The view needs view_fini() whatever the outcome. */
status *warmup_input_make(const struct port *port, const struct shape *shape, bool ones,
                          struct view *out_view);
