/* An inference in the Open Inference Protocol, whatever its transport: from a decoded request, through the
 * model's signature, to a reply that is ready to encode. */
#pragma once

#include "daemon/api/api.h"
#include "daemon/call/binding.h"
#include "proto/kserve/reply.h"
#include "proto/kserve/request.h"

/* In the caller's storage. */
struct triton_inference {
    /* Set before the start. */
    struct kserve_request request;
    status *(*found)(
        struct triton_inference *inference); /* Optional: completes the request from the model. */
    void (*done)(struct triton_inference *inference, status *failure); /* As in struct call_ops. */

    struct kserve_reply reply; /* After a success, for any one thread. */
    struct call call;          /* To cancel it, and to give it a record. */
    struct binding binding;    /* Private. */
};

/* The request arrives now, and may then be decoded on any thread. */
void triton_inference_init(struct triton_inference *inference, const struct api *api,
                           const struct peer *peer);
void triton_inference_fini(struct triton_inference *inference);

void triton_inference_start(struct triton_inference *inference, const struct api *api, const char *model,
                            int64_t version);

/* Puts in front the words that applications written for Triton look for. Accepts NULL. */
status *in_tritons_words(status *failure);
