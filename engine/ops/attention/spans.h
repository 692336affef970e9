/* An Attend step as engine/plan/demand.h sees it: which keys its masks hide, and a way to run it on a part
 * of each text. The first axis of its queries counts the texts. */
#pragma once

#include "engine/ir/op.h"

#include <stdatomic.h>

struct token_span {
    int64_t first;
    int64_t end;
};

struct attend_span {
    struct token_span queries;
    struct token_span keys;
    /* The keys that were left out weigh nothing only beside scores of an ordinary size. */
    float peak_limit;
};

/* The offsets are what the edits make of a score of zero: [head][query][key] for each text. */
struct attend_mask {
    bool varies_by_key;
    int64_t heads;   /* 1 if the heads of a text share their offsets, */
    int64_t queries; /* and 1 if its queries do. */
};

struct attend_mask attend_mask_of(const struct op_call *call);

/* Whether two steps would have the same offsets, given the same inputs. */
bool attend_masks_alike(const struct op_call *a, const struct op_call *b);

/* One offset for each key. It reads no query, key or value. */
void attend_offsets(const struct op_call *call, int64_t text, int64_t head, int64_t query,
                    float *out_offsets);

/* The step's `run`, with a span for each text, or NULL for all of them. It sets *doubted if a score passes
 * its span's limit. */
void attend_run_spans(const struct op_call *call, const struct op_work *work, const struct attend_span *spans,
                      atomic_bool *doubted);
