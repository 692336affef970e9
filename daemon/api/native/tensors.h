/* Replies that hand tensors to a client. */
#pragma once

#include "daemon/api/native/client.h"

/* Sends `reply`, whose shared tensors have handles fresh from handles_add(), with the descriptors that they
 * need. After a failure the caller takes the handles back. `lent` is as in output_send_lent(). */
status *tensors_send(struct native_client *client, uint64_t id, struct native_message *reply,
                     const struct view *const *lent, size_t lent_count);

/* Releases the handles of the shared ones among tensors that were never sent. */
void tensors_take_back(struct native_client *client, const struct native_tensors *tensors);
