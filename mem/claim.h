/* Whose memory it is. A run or a load charges the budget under a claim, which counts what it holds and names
 * the account that answers for it. The more an account holds, the more it must leave free for the others, up
 * to the reserve; a load always leaves the whole reserve. Any thread. */
#pragma once

#include "mem/budget.h"

#include <stdatomic.h>
#include <stdint.h>

enum {
    /* An owner that is alone may take all but an eighth. */
    SPARED_PART = 8
};

/* Of a user, or of a process with its user's as the parent. Start from zeroes. */
struct account {
    struct account *parent;
    atomic_size_t bytes;      /* Its children's included. */
    _Atomic int64_t short_ns; /* When it was last refused memory that it could have later. */
};

/* Both accept NULL. */
void account_add(struct account *account, size_t bytes);
void account_subtract(struct account *account, size_t bytes);

/* Start from zeroes. One thread at a time works under it. */
struct claim {
    /* The owner's. */
    struct account *account; /* Borrowed, or NULL for the daemon's own. */
    bool is_load;
    bool is_committed;      /* A refusal would end the work, which otherwise waits and tries again. */
    bool is_probe;          /* A load that only reads a graph, to look for a model that has it. */
    size_t fixed_bytes;     /* What the work needs besides, and others have charged: its inputs, say. */
    size_t expected_bytes;  /* Optional. What it is known to need at least, before it ends. */
    size_t held_back_bytes; /* For more urgent work that waits. It binds until this work holds much itself. */
    /* Optional. Called without any lock when a charge does not fit but could later. It may block, and true
     * means try again. */
    bool (*make_room)(struct claim *claim);

    /* Read-only. */
    atomic_size_t held_bytes;
    size_t wanted_bytes; /* What it held at its last refusal, with what had to be available then. */

    /* Private. */
    size_t accounted_bytes;
    size_t admitted_bytes; /* What it held after its last charge that could have waited. */
};

/* Puts this thread's charges under `claim`, or under none for NULL. Returns the one before, to go back to. */
struct claim *claim_enter(struct claim *claim);
struct claim *claim_current(void);

/* Takes whatever it still holds off its account. */
void claim_fini(struct claim *claim);

/* An eighth of the limit, and at most 256 MiB. */
size_t budget_reserve_bytes(void);

/* What a charge could get if all idle buffers, plans and code were freed. */
size_t budget_available_bytes(void);

/* What comes back with no client's doing: the memory of runs, loads and messages, and evictable models. */
size_t budget_passing_bytes(void);

/* The memory of the models that are neither being loaded nor evictable. */
size_t budget_lasting_bytes(void);

/* Whether `account` may take so much more, which is charged to the budget apart. Fails as a charge does. */
status *budget_check_share(struct account *account, enum memory_use use, size_t bytes);

/* Whether so much may be taken from an idle buffer, or as a size that is rounded up. */
bool budget_admits(enum memory_use use, size_t bytes);

/* Counts models that would be given up for other work, or that are being freed. */
void budget_add_evictable(size_t bytes);
void budget_subtract_evictable(size_t bytes);

/* `notice` is called, on any thread, when memory is refused that could be had later. Set it before there are
 * other threads. */
void budget_on_shortage(void (*notice)(void *context, bool is_load), void *context);
