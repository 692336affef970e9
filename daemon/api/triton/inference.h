/* An inference in the Open Inference Protocol, whatever its transport: decode the request, bind it through
 * the model's signature, run, and encode the reply. The transport supplies the first and the last. */
#pragma once

#include "daemon/api/requests.h"
#include "daemon/call/binding.h"
#include "proto/kserve/reply.h"
#include "proto/kserve/request.h"

struct triton_inference;

struct triton_codec {
    /* Fills `request`. It and `encode` may run on another thread. */
    status *(*decode)(struct triton_inference *inference);
    /* Optional: completes the request from the model. */
    status *(*found)(struct triton_inference *inference);
    status *(*encode)(struct triton_inference *inference);
    /* Owns `failure`, and may free the inference. It may be called from within the start. */
    void (*done)(struct triton_inference *inference, status *failure);
};

/* In the caller's storage. */
struct triton_inference {
    /* Set before the start, or by `decode`. The name is borrowed until `done`. */
    const char *model;
    int64_t version;

    struct kserve_request request;
    struct kserve_reply reply;
    struct call call; /* For its model and times. A deadline may be set in it before the start. */

    /* Private. */
    const struct api *api;
    const struct peer *peer;
    const struct triton_codec *codec;
    atomic_bool is_cancelled;
    struct work_item work;
    status *failure; /* Of the work item. */
    struct binding binding;
};

/* The request arrives now. */
void triton_inference_init(struct triton_inference *inference, const struct api *api, const struct peer *peer,
                           const struct triton_codec *codec, struct request_record *record);
void triton_inference_fini(struct triton_inference *inference);

/* `decoding_work` is as request_decoding_work() gives it. */
void triton_inference_start(struct triton_inference *inference, size_t decoding_work);

/* The client is gone. `done` still follows. */
void triton_inference_cancel(struct triton_inference *inference);

/* Puts in front the words that applications written for Triton look for. Accepts NULL. */
status *in_tritons_words(status *failure);
