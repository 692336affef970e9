/* The jobs that wait, in the order that is fair: by priority, then the user who has had the least, then that
 * user's process that has had the least, then arrival. No locking. */
#pragma once

#include "base/table.h"
#include "daemon/sched/scheduler.h"

/* A share's part in one priority. */
struct lane {
    struct list members; /* A process's jobs; else the children's lanes that have jobs, least served first. */
    struct list link;
    int64_t served_ns; /* Virtual: it grows with use, and jumps to the parent's `front_ns` after idleness. */
    int64_t front_ns;  /* The most that a child had been served when it was picked. */
};

/* Everyone, a user, or a process. */
struct share {
    struct share *parent;
    uint64_t key;
    size_t children;
    size_t jobs; /* Admitted, whether they wait or run. */
    size_t bytes;
    int64_t late_until_ns;
    struct list idle_link;
    struct lane lanes[PRIORITY_LOWEST + 1];
};

struct queue {
    struct scheduler_limits limits;
    struct share everyone;
    struct table shares;
    struct list idle; /* Processes without jobs, kept so that a pause does not wipe what they have had. */
    size_t idle_count;
    size_t waiting[PRIORITY_LOWEST + 1];
};

void queue_init(struct queue *queue);
void queue_fini(struct queue *queue);

/* Counts a job against the bounds until it is dismissed. It does not wait yet. */
status *queue_admit(struct queue *queue, struct job *job);
void queue_dismiss(struct queue *queue, struct job *job);

void queue_add_new(struct queue *queue, struct job *job, int64_t now_ns);
void queue_add_first(struct queue *queue, struct job *job);
void queue_add_last(struct queue *queue, struct job *job);

/* Taking a job is its share's turn; removing it is not. */
void queue_take(struct queue *queue, struct job *job);
void queue_remove(struct queue *queue, struct job *job);

/* Says that the job has waited past its chance, so its process is sending more than can be served. */
void queue_note_late(struct job *job, int64_t now_ns);

/* Charges an admitted job's user and process for time on the cores. */
void queue_charge(struct job *job, int64_t cost_ns);

struct job *queue_first(const struct queue *queue, int priority);
struct job *queue_next(const struct job *job);
