#include "mem/budget.h"

#include "base/clock.h"
#include "base/text.h"
#include "mem/claim.h"
#include "mem/unmap.h"

#include <pthread.h>
#include <stdatomic.h>

#define MAX_RESERVE_BYTES (256 * MIB)
#define MIN_SCRATCH_BYTES (2 * MIB)

static atomic_size_t limit = SIZE_MAX / 2;
static atomic_size_t used;
static atomic_size_t peak;
static atomic_size_t used_by[MEMORY_USE_COUNT];
static atomic_size_t claimed_bytes; /* Held by all claims, */
static atomic_size_t loading_bytes; /* by those of loads, */
static atomic_size_t slight_bytes;  /* and by those that hold little. */
static atomic_size_t evictable_bytes;

static _Thread_local struct claim *current;
static void (*notice_shortage)(void *context, bool is_load);
static void *shortage_context;

static pthread_mutex_t reclaimers_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list reclaimers = LIST_INITIALIZER(reclaimers);

const char *memory_use_name(enum memory_use use)
{
    static const char *const names[MEMORY_USE_COUNT] = {
        "model", "weights", "code", "plans", "workspace", "tensors", "shared", "messages", "pooled",
    };

    return names[use];
}

void budget_add_reclaimer(struct reclaimer *reclaimer)
{
    pthread_mutex_lock(&reclaimers_lock);
    list_append(&reclaimers, &reclaimer->link);
    pthread_mutex_unlock(&reclaimers_lock);
}

void budget_remove_reclaimer(struct reclaimer *reclaimer)
{
    pthread_mutex_lock(&reclaimers_lock);
    list_remove(&reclaimer->link);
    pthread_mutex_unlock(&reclaimers_lock);
}

void budget_set_limit(size_t limit_bytes)
{
    limit = MIN(limit_bytes, SIZE_MAX / 2);
}

/* Charges and returns 0, or returns how many bytes are missing. */
static size_t try_charge(size_t bytes)
{
    size_t limit_bytes = limit;
    size_t before = used;

    do {
        if (before + bytes > limit_bytes)
            return before + bytes - limit_bytes;
    } while (!atomic_compare_exchange_weak(&used, &before, before + bytes));

    size_t highest = peak;
    while (before + bytes > highest && !atomic_compare_exchange_weak(&peak, &highest, before + bytes))
        continue;
    return 0;
}

static bool reclaim_and_charge(size_t bytes, size_t missing_bytes)
{
    struct claim *claim = claim_enter(NULL);

    pthread_mutex_lock(&reclaimers_lock);
    /* Twice, because what one reclaimer lets go can fall to an earlier one, such as the pool. */
    for (int round = 0; round < 2; round++) {
        LIST_FOR_EACH(struct reclaimer, reclaimer, &reclaimers, link) {
            if (!missing_bytes)
                break;
            reclaimer->reclaim(reclaimer, missing_bytes);
            missing_bytes = try_charge(bytes);
        }
    }
    pthread_mutex_unlock(&reclaimers_lock);
    claim_enter(claim);
    return missing_bytes == 0;
}

/* ---- Accounts and claims ---- */

void account_add(struct account *account, size_t bytes)
{
    for (; account; account = account->parent)
        account->bytes += bytes;
}

void account_subtract(struct account *account, size_t bytes)
{
    for (; account; account = account->parent)
        account->bytes -= bytes;
}

struct claim *claim_enter(struct claim *claim)
{
    struct claim *previous = current;

    current = claim;
    return previous;
}

struct claim *claim_current(void)
{
    return current;
}

/* Idle memory is nobody's, and neither is what a run adds to the caches that all share. */
static bool is_claimed(enum memory_use use)
{
    if (use == MEMORY_MODEL || use == MEMORY_WEIGHTS)
        return current && current->is_load;
    return current && (use == MEMORY_WORKSPACE || use == MEMORY_TENSORS || use == MEMORY_SHARED);
}

/* Work that holds no more than this is slight. */
static size_t slight_limit_bytes(void)
{
    return budget_reserve_bytes() / 4;
}

static void claim_set_held(struct claim *claim, size_t bytes)
{
    size_t before = claim->held_bytes;
    size_t slight = slight_limit_bytes();

    claim->held_bytes = bytes;
    claimed_bytes += bytes - before;
    slight_bytes += (bytes <= slight ? bytes : 0) - (before <= slight ? before : 0);
    if (claim->is_load)
        loading_bytes += bytes - before;
}

/* A shared buffer outlives the claim, so its pool's owner accounts for it. */
static void claim_add(enum memory_use use, size_t bytes)
{
    if (!is_claimed(use))
        return;
    claim_set_held(current, current->held_bytes + bytes);
    if (!current->is_committed)
        current->admitted_bytes = current->held_bytes;
    if (use != MEMORY_SHARED) {
        current->accounted_bytes += bytes;
        account_add(current->account, bytes);
    }
}

static size_t less(size_t bytes, size_t taken_bytes)
{
    return bytes - MIN(bytes, taken_bytes);
}

/* Work can let go of what it never charged, such as an input. */
static void claim_subtract(struct claim *claim, size_t bytes, bool is_accounted)
{
    size_t accounted_bytes = is_accounted ? MIN(bytes, claim->accounted_bytes) : 0;

    claim_set_held(claim, less(claim->held_bytes, bytes));
    claim->accounted_bytes -= accounted_bytes;
    account_subtract(claim->account, accounted_bytes);
}

void claim_fini(struct claim *claim)
{
    claim_subtract(claim, SIZE_MAX, true);
}

/* ---- The reserve ---- */

size_t budget_reserve_bytes(void)
{
    return MIN(limit / SPARED_PART, MAX_RESERVE_BYTES);
}

size_t budget_available_bytes(void)
{
    size_t idle_bytes = used_by[MEMORY_POOLED] + used_by[MEMORY_PLANS] + used_by[MEMORY_CODE];

    return less(limit, less(used, idle_bytes));
}

size_t budget_passing_bytes(void)
{
    return claimed_bytes + used_by[MEMORY_MESSAGES] + evictable_bytes;
}

size_t budget_lasting_bytes(void)
{
    return less(used_by[MEMORY_MODEL] + used_by[MEMORY_WEIGHTS], loading_bytes + evictable_bytes);
}

/* Half of the reserve is spared by a process for its user's others, and half by a user for other users. Who
 * holds little may use nearly all of it, and who holds as much as the reserve may use none. */
static size_t half_spared(size_t held_bytes)
{
    size_t reserve_bytes = budget_reserve_bytes();

    held_bytes = MIN(held_bytes, reserve_bytes);
    return MAX(held_bytes / (SPARED_PART - 1), less(2 * held_bytes, reserve_bytes)) / 2;
}

/* A run that was let in must be able to end, whatever the others have taken since. */
static bool is_scratch(const struct claim *claim, size_t bytes)
{
    return claim && claim->is_committed &&
           claim->held_bytes + bytes <=
               claim->admitted_bytes + MAX(budget_reserve_bytes() / 16, MIN_SCRATCH_BYTES);
}

/* What must stay available after a charge. Work that can still wait leaves a little more than work that
 * cannot, so that a run which has started finds the scratch memory to end. */
static size_t spared_bytes(const struct account *account, const struct claim *claim, size_t bytes)
{
    size_t spared = 0;

    if (claim && claim->is_load)
        return budget_reserve_bytes() / (claim->is_probe ? 2 : 1);
    if (!account || is_scratch(claim, bytes))
        return 0;

    /* A process that holds very little answers for only half of what its user must spare. */
    size_t parts = account->bytes + bytes <= budget_reserve_bytes() / 8 ? 2 : 1;
    for (; account; account = account->parent)
        spared += half_spared(account->bytes + bytes) / parts;
    return claim && claim->is_committed ? spared - spared / 8 : MAX(spared, budget_reserve_bytes() / 16);
}

/* A waiter holds new work up only if the end of such work would let it in. Work that holds much already goes
 * on, since its end is what the waiter needs. */
static size_t held_back_bytes(const struct claim *claim, size_t bytes)
{
    if (!claim || !claim->held_back_bytes || claim->is_committed || claim->held_bytes > slight_limit_bytes())
        return 0;

    bool stays_slight = claim->held_bytes + bytes <= slight_limit_bytes();
    size_t coming_bytes = stays_slight ? slight_bytes : budget_passing_bytes();
    return claim->held_back_bytes <= budget_available_bytes() + coming_bytes ? claim->held_back_bytes : 0;
}

static bool admits(const struct account *account, const struct claim *claim, size_t bytes)
{
    size_t spared = MAX(spared_bytes(account, claim, bytes), held_back_bytes(claim, bytes));

    return bytes <= limit && (!spared || bytes <= less(budget_available_bytes(), spared));
}

bool budget_admits(enum memory_use use, size_t bytes)
{
    if (is_claimed(use))
        return admits(current->account, current, bytes);
    /* Its owner's share was checked for the size that it asked for, and not for this. */
    return bytes <= budget_reserve_bytes() / 16 ||
           bytes <= less(budget_available_bytes(), budget_reserve_bytes());
}

void budget_add_evictable(size_t bytes)
{
    evictable_bytes += bytes;
}

void budget_subtract_evictable(size_t bytes)
{
    evictable_bytes -= bytes;
}

void budget_on_shortage(void (*notice)(void *context, bool is_load), void *context)
{
    notice_shortage = notice;
    shortage_context = context;
}

/* ---- Charges ---- */

/* Whether it would fit if nothing else were in hand but the models that stay. */
static bool could_fit(const struct account *account, size_t bytes)
{
    size_t own_bytes = MIN(bytes, SIZE_MAX / 2);

    if (current)
        own_bytes = MAX(own_bytes + current->held_bytes + current->fixed_bytes, current->expected_bytes);

    struct account user = { 0 };
    struct account process = { &user };
    size_t spared = spared_bytes(account ? &process : NULL, current, own_bytes);
    return own_bytes <= less(limit, budget_lasting_bytes() + spared);
}

/* Returns whether it could fit later. */
static bool note_shortage(struct account *account, size_t bytes)
{
    if (!could_fit(account, bytes))
        return false;
    if (current)
        current->wanted_bytes = current->held_bytes + bytes + spared_bytes(account, current, bytes);
    if (account)
        account->short_ns = clock_now_ns();
    if (notice_shortage)
        notice_shortage(shortage_context, current && current->is_load);
    return true;
}

static status *refusal(bool may_pass, enum memory_use use, size_t bytes)
{
    size_t available_bytes = budget_available_bytes();

    if (current)
        bytes = MAX(bytes, less(current->expected_bytes, current->held_bytes));
    return status_new(
        may_pass ? STATUS_OVERLOADED : STATUS_TOO_LARGE,
        "needs %s more memory (%s), but %s of the memory limit of %s is in use%s; see --memory-limit",
        bytes_text(bytes).text, memory_use_name(use), bytes_text(less(limit, available_bytes)).text,
        bytes_text(limit).text, bytes <= available_bytes ? ", and the rest is kept for other requests" : "");
}

status *budget_check_share(struct account *account, enum memory_use use, size_t bytes)
{
    return admits(account, current, bytes) ? NULL : refusal(note_shortage(account, bytes), use, bytes);
}

static bool charge_if_admitted(const struct claim *claim, enum memory_use use, size_t bytes)
{
    /* A shared buffer has been through budget_check_share(). */
    if (bytes > limit || (claim && use != MEMORY_SHARED && !admits(claim->account, claim, bytes)))
        return false;
    size_t missing_bytes = try_charge(bytes);
    return !missing_bytes || reclaim_and_charge(bytes, missing_bytes);
}

status *budget_charge(enum memory_use use, size_t bytes)
{
    struct claim *claim = is_claimed(use) ? current : NULL;

    while (!charge_if_admitted(claim, use, bytes)) {
        bool may_pass = note_shortage(claim ? claim->account : NULL, bytes);

        if (!may_pass || !claim || !claim->make_room || !claim->make_room(claim))
            return refusal(may_pass, use, bytes);
    }
    used_by[use] += bytes;
    claim_add(use, bytes);
    /* What was released has to be gone before its place is filled. */
    if (used + unmap_pending_bytes() > limit)
        unmap_finish();
    return NULL;
}

void budget_release(enum memory_use use, size_t bytes)
{
    used_by[use] -= bytes;
    used -= bytes;
    if (is_claimed(use))
        claim_subtract(current, bytes, use != MEMORY_SHARED);
}

void budget_transfer(enum memory_use from, enum memory_use to, size_t bytes)
{
    used_by[from] -= bytes;
    used_by[to] += bytes;
    if (is_claimed(from))
        claim_subtract(current, bytes, from != MEMORY_SHARED);
    claim_add(to, bytes);
}

struct budget_stats budget_stats(void)
{
    struct budget_stats stats = { .limit_bytes = limit, .used_bytes = used, .peak_bytes = peak };

    for (int use = 0; use < MEMORY_USE_COUNT; use++)
        stats.bytes[use] = used_by[use];
    return stats;
}
