/* An immutable tensor of a model, counted by reference. */
#pragma once

#include "mem/view.h"

enum {
    DIGEST_BYTES = 32
};

struct constant {
    struct view view;
    size_t references; /* Changed only by the thread that loads or frees the model. */
    bool was_half;     /* A scalar that the file of a 16-bit model holds with those few digits. */
    bool has_fillers;  /* Weights whose negative zeroes stand for no product: see PANEL_FILLER. */
    bool has_digest;
    uint8_t digest[DIGEST_BYTES];
};

/* Uninitialised, charged as MEMORY_MODEL. Fill it before anything asks for its digest. */
status *constant_new(enum dtype dtype, const struct shape *shape, struct constant **out_constant);

/* The same, but filled only when its data is first read: see buffer_new_deferred(). */
struct filler;
status *constant_new_deferred(enum dtype dtype, const struct shape *shape, const struct filler *filler,
                              void *context, size_t context_bytes, struct constant **out_constant);

/* Takes its own reference on the view's buffer. */
status *constant_new_from_view(const struct view *view, struct constant **out_constant);

/* Both accept NULL. */
struct constant *constant_ref(struct constant *constant);
void constant_unref(struct constant *constant);
DEFINE_SCOPED(struct constant *, constant_unref)

/* Equal digests mean equal bytes. Unless it is named otherwise, this is the SHA-256 of the bytes alone,
 * computed on the first call. Loader thread only. */
const uint8_t *constant_digest(struct constant *constant);

/* Spares a derived constant its hashing, by naming it after `recipe`: bytes that determine its content, such
 * as a tag for the derivation with the shapes and digests of the sources. */
void constant_name_after(struct constant *constant, const void *recipe, size_t recipe_bytes);

static inline void *constant_data(const struct constant *constant)
{
    return view_data(&constant->view);
}
