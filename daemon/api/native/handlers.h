/* The native requests. A handler that succeeds has replied, or has made a call that will. */
#pragma once

#include "daemon/api/native/client.h"

typedef status *native_handler(struct native_client *client, struct native_frame *frame);

native_handler handle_infer;
native_handler handle_text;
native_handler handle_load;
native_handler handle_files;
native_handler handle_unload;
native_handler handle_list;
native_handler handle_info_or_dump;
native_handler handle_tensor_create;
native_handler handle_tensor_reshape;

/* For a load that names a model of the repository and brings no file. */
native_handler handle_repository_load;

/* The entry that a request's name and version, or its session, stand for. Borrowed. */
status *client_find_entry(struct native_client *client, const struct native_message *message,
                          struct model_entry **out_entry);

/* Replies, unless it fails, with what INFO gives for a model that has been published, and with `session`
 * unless it is 0. */
status *reply_with_info(struct native_client *client, uint64_t id, const struct served_model *served,
                        uint64_t session);
