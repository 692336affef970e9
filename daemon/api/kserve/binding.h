/* Matches a KServe request's tensors with a model's ports, and a run's outputs with the reply. Private to
 * daemon/http. */
#pragma once

#include "daemon/models/served_model.h"
#include "proto/kserve/reply.h"
#include "proto/kserve/request.h"

/* Start from zeroes. It borrows from the model and the request. */
struct binding {
    struct signature *signature;
    struct view *inputs; /* In the model's order, without references of their own. */
    bool *wanted;
    size_t *output_indices; /* For each result, in the signature. */
    struct kserve_reply reply;
};

/* Its arrays live in the request's arena. */
status *binding_init(struct binding *binding, const struct served_model *served,
                     struct kserve_request *request);
void binding_fini(struct binding *binding);

/* Takes references to the outputs, so that the run can go. */
status *binding_collect(struct binding *binding, const struct run *run);

/* Fills a zeroed request from a body that is nothing but the bytes of the model's one input. */
status *binding_read_raw(const struct served_model *served, const struct payload *body,
                         struct kserve_request *request);
