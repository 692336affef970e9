#include "daemon/sched/queue.h"

#include "base/clock.h"
#include "base/hash.h"

#define LATE_SPELL_NS (200 * NS_PER_MS)

enum {
    MAX_IDLE_PROCESSES = 256,
};

struct share_key {
    const struct share *parent;
    uint64_t key;
};

static void share_init(struct share *share, struct share *parent, uint64_t key)
{
    *share = (struct share){ .parent = parent, .key = key };
    list_init(&share->idle_link);
    for (int priority = PRIORITY_HIGHEST; priority <= PRIORITY_LOWEST; priority++) {
        list_init(&share->lanes[priority].members);
        list_init(&share->lanes[priority].link);
    }
}

static uint64_t share_hash(const struct share *parent, uint64_t key)
{
    return hash_bytes(&(struct share_key){ parent, key }, sizeof(struct share_key));
}

static bool share_matches(const void *entry, const void *wanted)
{
    const struct share *share = entry;
    const struct share_key *key = wanted;

    return share->parent == key->parent && share->key == key->key;
}

static struct share *find_share(const struct queue *queue, const struct share *parent, uint64_t key)
{
    return table_find(&queue->shares, share_hash(parent, key), share_matches,
                      &(struct share_key){ parent, key });
}

static status *find_or_add_share(struct queue *queue, struct share *parent, uint64_t key,
                                 struct share **out_share)
{
    *out_share = find_share(queue, parent, key);
    if (*out_share)
        return NULL;

    SCOPED(free) struct share *share = malloc(sizeof *share);
    TRY_ALLOC(share);
    share_init(share, parent, key);
    TRY(table_insert(&queue->shares, share_hash(parent, key), share));
    parent->children++;
    *out_share = TAKE(share);
    return NULL;
}

/* Frees a share without children, and then its parent if that leaves it with none. */
static void prune(struct queue *queue, struct share *share)
{
    while (share->parent && share->children == 0) {
        struct share *parent = share->parent;

        table_remove(&queue->shares, share_hash(parent, share->key), share);
        free(share);
        parent->children--;
        share = parent;
    }
}

static void forget_idle(struct queue *queue, size_t kept)
{
    for (; queue->idle_count > kept; queue->idle_count--) {
        struct share *stalest = LIST_FIRST(&queue->idle, struct share, idle_link);

        list_remove(&stalest->idle_link);
        prune(queue, stalest);
    }
}

void queue_init(struct queue *queue)
{
    *queue = (struct queue){ .limits = { SIZE_MAX, SIZE_MAX } };
    share_init(&queue->everyone, NULL, 0);
    list_init(&queue->idle);
}

void queue_fini(struct queue *queue)
{
    forget_idle(queue, 0);
    table_fini(&queue->shares);
}

static status *check_bound(const struct share *share, const struct job *job, size_t max_jobs,
                           size_t max_bytes, const char *whose)
{
    if (share->jobs >= max_jobs)
        return status_new(STATUS_OVERLOADED, "overloaded: %s has reached its limit of %zu queued requests",
                          whose, max_jobs);
    if (share->bytes + job->input_bytes > max_bytes)
        return status_new(STATUS_OVERLOADED, "overloaded: %s has reached its limit of %s of queued inputs",
                          whose, bytes_text(max_bytes).text);
    return NULL;
}

/* Each level gets at most half of the one above, so that one flood always leaves room for others. */
static status *check_bounds(const struct queue *queue, const struct share *process, const struct job *job)
{
    size_t user_jobs = MIN(job->user_max_jobs, MAX(queue->limits.max_jobs / 2, 1));
    size_t user_bytes = MIN(job->user_max_bytes, queue->limits.max_bytes / 2);

    /* However many flood, a process gets one request in. The limit on connections bounds those. */
    if (process->jobs == 0)
        return NULL;
    TRY(check_bound(process, job, MAX(user_jobs / 2, 1), user_bytes / 2, "this process"));
    TRY(check_bound(process->parent, job, user_jobs, user_bytes, "this user"));
    return check_bound(&queue->everyone, job, queue->limits.max_jobs, queue->limits.max_bytes, "the daemon");
}

static void note_if_idle(struct queue *queue, struct share *process)
{
    if (process->jobs > 0)
        return;
    list_append(&queue->idle, &process->idle_link);
    queue->idle_count++;
    forget_idle(queue, MAX_IDLE_PROCESSES);
}

status *queue_admit(struct queue *queue, struct job *job)
{
    struct share *user;
    struct share *process;

    TRY(find_or_add_share(queue, &queue->everyone, job->user, &user));
    status *failure = find_or_add_share(queue, user, job->process, &process);
    if (failure) {
        prune(queue, user);
        return failure;
    }
    queue->idle_count -= !list_is_empty(&process->idle_link);
    list_remove(&process->idle_link);
    failure = check_bounds(queue, process, job);
    if (failure) {
        note_if_idle(queue, process);
        return failure;
    }
    job->share = process;
    for (struct share *share = process; share; share = share->parent) {
        share->jobs++;
        share->bytes += job->input_bytes;
    }
    return NULL;
}

void queue_dismiss(struct queue *queue, struct job *job)
{
    for (struct share *share = job->share; share; share = share->parent) {
        share->jobs--;
        share->bytes -= job->input_bytes;
    }
    note_if_idle(queue, TAKE(job->share));
}

/* Searches from the back, where a lane that has just been served belongs. */
static void insert_in_order(struct lane *parent, struct lane *lane)
{
    struct list *before = parent->members.previous;

    while (before != &parent->members && CONTAINER_OF(before, struct lane, link)->served_ns > lane->served_ns)
        before = before->previous;
    list_insert_before(before->next, &lane->link);
}

static void add_before(struct queue *queue, struct job *job, struct list *position)
{
    list_insert_before(position, &job->link);
    job->place = JOB_QUEUED;
    queue->waiting[job->priority]++;
    for (struct share *share = job->share; share->parent; share = share->parent) {
        struct lane *lane = &share->lanes[job->priority];
        struct lane *parent = &share->parent->lanes[job->priority];

        if (!list_is_empty(&lane->link))
            break;
        /* Idleness earns the next turn, and no more. */
        lane->served_ns = MAX(lane->served_ns, parent->front_ns - 1);
        insert_in_order(parent, lane);
    }
}

void queue_add_first(struct queue *queue, struct job *job)
{
    add_before(queue, job, job->share->lanes[job->priority].members.next);
}

void queue_add_last(struct queue *queue, struct job *job)
{
    struct list *jobs = &job->share->lanes[job->priority].members;

    /* With less backlog than the job before it, it would keep newcomers from overtaking any. */
    if (!list_is_empty(jobs))
        job->backlog = CONTAINER_OF(jobs->previous, struct job, link)->backlog;
    add_before(queue, job, jobs);
}

/* A short request need not wait for all that a long one has queued. Each overtaking uses up some of the
 * overtaken job's backlog, so a stream of short requests cannot starve the long one. */
static struct list *overtake(struct list *jobs, const struct job *job)
{
    struct list *position = jobs;

    for (; position->previous != jobs; position = position->previous) {
        struct job *ahead = CONTAINER_OF(position->previous, struct job, link);

        if (ahead->backlog <= job->backlog)
            break;
        ahead->backlog--;
    }
    return position;
}

void queue_add_new(struct queue *queue, struct job *job, int64_t now_ns)
{
    struct list *jobs = &job->share->lanes[job->priority].members;

    /* When not all can be served in time, the oldest have the worst chances and no slack to share a batch.
     * So the newest go first, and the others expire at no cost. */
    if (job->deadline_ns && now_ns < job->share->late_until_ns) {
        LIST_FOR_EACH(struct job, other, jobs, link) {
            if (other->deadline_ns && !other->company) {
                add_before(queue, job, &other->link);
                return;
            }
        }
    }
    add_before(queue, job, overtake(jobs, job));
}

void queue_note_late(struct job *job, int64_t now_ns)
{
    job->share->late_until_ns = now_ns + LATE_SPELL_NS;
}

void queue_remove(struct queue *queue, struct job *job)
{
    list_remove(&job->link);
    queue->waiting[job->priority]--;
    for (struct share *share = job->share; share->parent; share = share->parent) {
        if (!list_is_empty(&share->lanes[job->priority].members))
            break;
        list_remove(&share->lanes[job->priority].link);
    }
}

void queue_take(struct queue *queue, struct job *job)
{
    for (struct share *share = job->share; share->parent; share = share->parent) {
        struct lane *parent = &share->parent->lanes[job->priority];
        const struct lane *least = LIST_FIRST(&parent->members, struct lane, link);

        parent->front_ns = MAX(parent->front_ns, least->served_ns);
    }
    queue_remove(queue, job);
}

void queue_charge(struct job *job, int64_t cost_ns)
{
    for (struct share *share = job->share; share->parent; share = share->parent) {
        struct lane *lane = &share->lanes[job->priority];
        struct lane *parent = &share->parent->lanes[job->priority];

        /* With nobody waiting there is no debt: it would count against a long run once others came. */
        if (list_is_empty(&parent->members))
            parent->front_ns = MAX(parent->front_ns, lane->served_ns);
        lane->served_ns += cost_ns;
        if (!list_is_empty(&lane->link)) {
            list_remove(&lane->link);
            insert_in_order(parent, lane);
        }
    }
}

/* The first job under a lane that has some, `depth` levels above a process's. */
static struct job *first_below(const struct lane *lane, int depth)
{
    for (; depth > 0; depth--)
        lane = LIST_FIRST(&lane->members, struct lane, link);
    return LIST_FIRST(&lane->members, struct job, link);
}

struct job *queue_first(const struct queue *queue, int priority)
{
    return queue->waiting[priority] ? first_below(&queue->everyone.lanes[priority], 2) : NULL;
}

struct job *queue_next(const struct job *job)
{
    const struct share *share = job->share;

    if (job->link.next != &share->lanes[job->priority].members)
        return CONTAINER_OF(job->link.next, struct job, link);
    for (int depth = 0; share->parent; share = share->parent, depth++) {
        const struct list *sibling = share->lanes[job->priority].link.next;

        if (sibling != &share->parent->lanes[job->priority].members)
            return first_below(CONTAINER_OF(sibling, struct lane, link), depth);
    }
    return NULL;
}
