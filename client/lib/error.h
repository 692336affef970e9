/* An inferd_error is a status under a public name. */
#pragma once

#include "base/status.h"
#include "client/include/inferd.h"

static inline inferd_error *as_error(status *outcome)
{
    return (inferd_error *)outcome;
}

static inline status *as_status(inferd_error *error)
{
    return (status *)error;
}

/* TRY() for a call into the library's public functions. */
#define TRY_CLIENT(call) TRY(as_status(call))

DEFINE_SCOPED(inferd_client *, inferd_close)
DEFINE_SCOPED(inferd_result *, inferd_result_free)
DEFINE_SCOPED(inferd_tensor *, inferd_tensor_free)
