#pragma once

#include "engine/onnx/file.h"

struct model_source {
    struct onnx_file file;
};

/* Fails unless each external file has been read. */
status *model_source_require_complete(const struct model_source *source);

/* Ends work under the source's deferral. A tensor that could not be read explains whatever followed. */
status *model_source_leave_take(status *outcome);
