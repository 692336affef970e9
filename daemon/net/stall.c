/* A client that stops in the middle of a request, or reads no replies, keeps its memory only until somebody
 * else needs it. Whoever was refused meanwhile waits, and so does not fail. */
#include "daemon/net/connections.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#define STALLED_AFTER_NS NS_PER_S
/* A request that gets less than this further in that time has stalled too. */
#define TRICKLE_BYTES (32 * KIB)
/* One look proves nothing: the bytes may have just been sent, or the daemon itself may have stood still. */
#define WATCHED_FOR_NS (200 * NS_PER_MS)

/* Long enough to see a client stall, and to have its memory back. */
#define PATIENCE_NS (3 * NS_PER_S)
/* Whoever waits for memory asks again more often than this. */
#define RECENT_NS (100 * NS_PER_MS)

static bool is_mid_request(const struct connection *connection)
{
    return connection->is_mid_request && connection->is_mid_request(connection);
}

void connection_note_progress(struct connection *connection, size_t bytes)
{
    connection->trickled_bytes += bytes;
    if (connection->trickled_bytes < TRICKLE_BYTES && is_mid_request(connection))
        return;
    connection->trickled_bytes = 0;
    connection->progress_ns = clock_now_ns();
    connection->suspected_ns = 0;
}

static int unread_bytes(const struct connection *connection)
{
    int bytes = 0;

    return !connection->may_leave_unread && ioctl(connection->fd, SIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

static bool waits_for_peer(const struct connection *connection, int64_t now_ns)
{
    if (now_ns - connection->last_refused_ns < RECENT_NS)
        return false;
    return is_mid_request(connection) || unread_bytes(connection) > 0;
}

/* A socket can take megabytes, so a peer may read steadily for seconds without making room for a write. */
static void watch(struct connection *connection, int64_t now_ns)
{
    int bytes = unread_bytes(connection);

    if (connection->suspected_ns && connection->unread_bytes - bytes >= (int)TRICKLE_BYTES)
        connection_note_progress(connection, TRICKLE_BYTES);
    if (!waits_for_peer(connection, now_ns)) {
        connection->suspected_ns = 0;
    } else if (!connection->suspected_ns) {
        connection->suspected_ns = now_ns;
        connection->unread_bytes = bytes;
    }
}

static bool is_stalled(const struct connection *connection, int64_t now_ns)
{
    return now_ns - MAX(connection->progress_ns, connection->last_refused_ns) >= STALLED_AFTER_NS &&
           connection->suspected_ns && now_ns - connection->suspected_ns >= WATCHED_FOR_NS &&
           waits_for_peer(connection, now_ns);
}

static bool holds_much(const struct process *process)
{
    size_t bytes = process->held[QUOTA_SHARED_BYTES] + process->held[QUOTA_MESSAGE_BYTES];

    return bytes >= MIN(budget_reserve_bytes() / 16, MIB);
}

static bool may_get_room(const struct connection *connection, int64_t now_ns)
{
    const struct process *process = connection->peer.process;
    bool lacks_memory = process->account.short_ns > process->crowded_ns;

    if (lacks_memory && budget_passing_bytes() > process->held[QUOTA_MESSAGE_BYTES])
        return true;
    LIST_FOR_EACH(const struct connection, other, &connection->connections->all, link)
        if (other != connection && (lacks_memory || other->peer.user == process->user) &&
            holds_much(other->peer.process) && waits_for_peer(other, now_ns))
            return true;
    return false;
}

bool connection_awaits_room(struct connection *connection, const status *refusal)
{
    if (status_code(refusal) != STATUS_OVERLOADED)
        return false;

    int64_t now_ns = clock_now_ns();
    bool is_new = now_ns - connection->last_refused_ns >= RECENT_NS;

    if (is_new && !may_get_room(connection, now_ns))
        return false;
    if (is_new)
        connection->first_refused_ns = now_ns;
    connection->last_refused_ns = now_ns;
    return now_ns - connection->first_refused_ns < PATIENCE_NS;
}

/* Returns whether anybody lacks memory, and marks each user who lacks quota. What a stalled client itself
 * lacks counts for nothing. */
static bool find_demand(const struct connections *connections, int64_t now_ns)
{
    bool is_short = false;

    LIST_FOR_EACH(const struct connection, connection, &connections->all, link) {
        const struct process *process = connection->peer.process;
        bool lacks_memory = now_ns - process->account.short_ns < RECENT_NS;
        bool lacks_quota = now_ns - process->crowded_ns < RECENT_NS;

        if ((!lacks_memory && !lacks_quota) || is_stalled(connection, now_ns))
            continue;
        is_short |= lacks_memory;
        if (lacks_quota)
            process->user->crowded_ns = now_ns;
    }
    return is_short;
}

void connections_end_stalled(struct connections *connections, bool load_is_short)
{
    int64_t now_ns = clock_now_ns();
    const struct process *largest = NULL;

    LIST_FOR_EACH(struct connection, connection, &connections->all, link)
        if (holds_much(connection->peer.process))
            watch(connection, now_ns);

    bool is_short = find_demand(connections, now_ns) || load_is_short;
    LIST_FOR_EACH(const struct connection, connection, &connections->all, link) {
        const struct process *process = connection->peer.process;

        if ((is_short || process->user->crowded_ns == now_ns) && holds_much(process) &&
            (!largest || process->account.bytes > largest->account.bytes) && is_stalled(connection, now_ns))
            largest = process;
    }
    if (!largest)
        return;
    log_warning("ending the stalled connections of a client that holds %s, which others need",
                bytes_text(largest->account.bytes).text);
    LIST_FOR_EACH_SAFE(struct connection, connection, &connections->all, link) {
        if (connection->peer.process != largest || !is_stalled(connection, now_ns))
            continue;
        connection->progress_ns = now_ns;
        connection->abort(connection);
    }
}
