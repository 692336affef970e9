/* A safetensors file: the length of a JSON header, the header, and the tensors' bytes. */
#pragma once

#include "base/arena.h"
#include "base/shape.h"
#include "base/text.h"

/* Copies an F32, F16 or BF16 tensor into `arena`, as floats. It must have this shape. */
status *safetensors_read(const struct text *file, const char *name, const struct shape *shape,
                         struct arena *arena, const float **out_values);
