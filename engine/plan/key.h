/* All that a plan depends on: where its segment starts, the type and shape of each tensor that enters
 * it, and the content of the small ones that steer shapes. The planner reads that content from the key
 * and never from the tensor, so a client that rewrites its input cannot make the two disagree. */
#pragma once

#include "engine/ir/eval.h"
#include "engine/plan/program.h"

/* A value that a run holds between two segments. */
struct live_value {
    const struct value *value;
    struct datum datum;
};

/* The most that an input may hold whose content an operator needs for planning. */
enum {
    STEERING_MAX_BYTES = 64 * 1024
};

struct plan_key {
    struct program *program;
    size_t position;
    size_t limit;     /* Where the segment must end at the latest, or 0 for wherever it has to. */
    bool has_content; /* Of some value, besides its shape. */
    struct text entries;
};

status *plan_key_init(struct plan_key *key, struct program *program, size_t position,
                      const struct live_value *live, size_t live_count);

/* The same for a run that holds thousands of values, in a time that does not grow with them. The segment
 * takes only the next few nodes. `places` gives a value's place in `live` plus 1, by its index, or 0. */
status *plan_key_init_short(struct plan_key *key, struct program *program, size_t position,
                            const struct live_value *live, const uint32_t *places);

void plan_key_fini(struct plan_key *key);

uint64_t plan_key_hash(const struct plan_key *key);
bool plan_key_equal(const struct plan_key *a, const struct plan_key *b);

struct key_entry {
    const struct value *value;
    size_t live_index;
    struct tensor tensor; /* Dense. Its data, where the key has the content, points into the key. */
};

/* Visits the entries, from *cursor = 0 until it returns false. */
bool plan_key_next(const struct plan_key *key, size_t *cursor, struct key_entry *out_entry);
