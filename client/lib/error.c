#include "client/lib/error.h"

_Static_assert((int)INFERD_INTERNAL == (int)STATUS_INTERNAL, "the public codes are the status codes");

enum inferd_code inferd_error_code(const inferd_error *error)
{
    return (enum inferd_code)status_code((const status *)error);
}

const char *inferd_error_message(const inferd_error *error)
{
    return status_message((const status *)error);
}

void inferd_error_free(inferd_error *error)
{
    status_free(as_status(error));
}

const char *inferd_code_name(enum inferd_code code)
{
    return status_code_name((enum status_code)code);
}
