/* One process of a user, or one TCP address, and what it holds. Of each of its user's quotas it leaves as
 * much free as it holds, up to an eighth of the quota, so that it never shuts the user's other processes out.
 */
#pragma once

#include "daemon/access/user.h"

#include <netinet/in.h>

struct process {
    struct user *user;
    uint64_t id;                 /* A process id, or a hash of the remote address. */
    pid_t pid;                   /* 0 for an address, and for a process outside our PID namespace. */
    char name[INET6_ADDRSTRLEN]; /* The address, or the process's name when it last connected; the loop's. */
    struct activity activity;
    atomic_size_t held[QUOTA_COUNT];
    struct account account;     /* Its shared tensors and messages, and the memory of its runs. */
    _Atomic int64_t crowded_ns; /* When it was last refused bytes of a quota that it could have later. */
    atomic_size_t references;
    struct list link; /* In its user's list, which holds it until a look-up finds it gone and not recent. */
};

status *process_acquire(struct user *user, uint64_t id, struct process **out_process);

/* The rest works on any thread. A reference also holds the user. */
struct process *process_ref(struct process *process);
void process_unref(struct process *process);

/* Charges its user too. The failure names the limit. */
status *process_charge(struct process *process, enum quota quota, size_t amount);
void process_release(struct process *process, enum quota quota, size_t amount);

/* Of QUOTA_MESSAGE_BYTES, for a reply whose work is done and whose connection has no other unread. It may
 * overdraw the quota, up to twice its limit, so that stalled connections do not make it fail. */
status *process_charge_reply(struct process *process, size_t bytes);

/* The most that it could hold if it were its user's only process. */
size_t process_limit(const struct process *process, enum quota quota);
