/* Trained weights can make subnormal floats, which slow some CPUs down thirtyfold. So a thread flushes them
 * to zero while it works on a product or a convolution, and at no other time. */
#pragma once

#include <stdbool.h>

/* Sets the mode of the calling thread, and returns the one before. */
bool subnormals_set_flushing(bool flushes);
