/* The Open Inference Protocol's names for element types. */
#pragma once

#include "base/dtype.h"
#include "base/status.h"

/* "FP32" and so on. */
const char *kserve_type_name(enum dtype dtype);

status *kserve_type_from_name(const char *name, enum dtype *out_dtype);
