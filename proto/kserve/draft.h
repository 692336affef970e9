/* The steps of filling a request that are the same in JSON and in Protocol Buffers. */
#pragma once

#include "proto/kserve/request.h"

/* Of a request's keys and names together, and the failure for more. */
#define KSERVE_MAX_STRINGS_BYTES (4 * MIB)
status *kserve_refuse_strings(void);

/* A zeroed input, which stays in place until the next. */
status *kserve_request_add_input(struct kserve_request *request, struct kserve_input **out_input);

/* `outcome` is that of reading the output. */
status *kserve_request_add_output_take(struct kserve_request *request, const struct kserve_output *output,
                                       status *outcome);

/* Puts a tensor's name in front, or its place if `name` is NULL. `role` is "input" or "output". */
status *kserve_name_tensor(status *failure, const char *role, const char *name, size_t index);

/* A tensor of these bytes of the body, whose count the caller has checked: where they lie, if they are
 * aligned. The view needs view_fini() whatever the outcome. */
status *kserve_view_binary(const struct payload *body, size_t position, size_t bytes, enum dtype dtype,
                           const struct shape *shape, struct view *out_view);

/* "priority" and "timeout". A value larger than makes sense means "the most". */
bool kserve_is_schedule_parameter(const char *key);
void kserve_request_schedule(struct kserve_request *request, const char *key, uint64_t value);

/* These are refused unless they are false, 0 or empty. */
bool kserve_is_sequence_parameter(const char *key);
status *kserve_refuse_sequence(const char *key);

/* Fails for one that must not be ignored. */
status *kserve_check_tensor_parameter(const char *key);
