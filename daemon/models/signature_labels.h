/* Which labels an output's classes get, and what to say when the two differ in number. */
#pragma once

#include "daemon/models/signature.h"

/* The last step of signature_complete(). */
void signature_assign_labels(struct signature *signature, const struct model_info *info);

/* For a result of the output at `index`, in the client's shape; NULL if they do not fit. The first misfit
 * that the load could not foresee is logged. Loop only. */
const struct labels *signature_labels(struct signature *signature, size_t index, const struct shape *shape,
                                      const char *model);

/* Appends both counts for each output whose labels and classes differ. Loop only, once the model serves. */
void signature_describe_misfits(const struct signature *signature, struct text *out_text);
void signature_log_misfits(const struct signature *signature, const char *model);
