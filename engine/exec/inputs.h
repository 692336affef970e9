#pragma once

#include "engine/engine.h"

/* Holds one view for each input of the model against its declared type and shape. */
status *inputs_check(const struct model_info *info, const struct view *inputs);
