/* The process's memory budget. Whatever a file or a client can make large is charged here before it is
 * allocated. Any thread. */
#pragma once

#include "base/list.h"
#include "base/status.h"

enum memory_use {
    MEMORY_MODEL,     /* Files being loaded, graphs, and weights as the file had them. */
    MEMORY_WEIGHTS,   /* The weights cache. */
    MEMORY_CODE,      /* The code cache. */
    MEMORY_PLANS,     /* The plan cache. */
    MEMORY_WORKSPACE, /* Intermediate values of runs. */
    MEMORY_TENSORS,   /* Inputs and outputs in private memory. */
    MEMORY_SHARED,    /* Inputs and outputs in memory shared with clients. */
    MEMORY_MESSAGES,  /* Frames and bodies on their way in or out. */
    MEMORY_POOLED,    /* Idle in the buffer pool. */
    MEMORY_USE_COUNT,
};

const char *memory_use_name(enum memory_use use);

/* Something that holds memory it can do without. `reclaim` frees about `wanted_bytes` of it, or all that
 * it can, on whichever thread is short. So never charge while holding a lock that a reclaimer takes. */
struct reclaimer {
    void (*reclaim)(struct reclaimer *reclaimer, size_t wanted_bytes);
    struct list link;
};

/* Those added first are asked first. Removal waits for a reclaim in progress. */
void budget_add_reclaimer(struct reclaimer *reclaimer);
void budget_remove_reclaimer(struct reclaimer *reclaimer);

/* There is no limit until one is set. */
void budget_set_limit(size_t limit_bytes);

/* Reclaims if it must. The failure says how much was needed: STATUS_OVERLOADED when it could fit once
 * the requests in hand have finished, and STATUS_TOO_LARGE when it could not. */
status *budget_charge(enum memory_use use, size_t bytes);
void budget_release(enum memory_use use, size_t bytes);

/* Moves a charge to another use, which cannot fail. */
void budget_transfer(enum memory_use from, enum memory_use to, size_t bytes);

struct budget_stats {
    size_t limit_bytes;
    size_t used_bytes;
    size_t peak_bytes;
    size_t bytes[MEMORY_USE_COUNT];
};

struct budget_stats budget_stats(void);
