#include "daemon/repository/watcher.h"

#include "base/array.h"
#include "base/log.h"

#include <errno.h>
#include <string.h>
#include <sys/inotify.h>

/* Without IN_MODIFY: a file that is being written is of no interest until it is closed. */
#define EVENTS (IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF)

struct watcher {
    uv_poll_t poll;
    int fd;
    struct watch_list list; /* Sorted by descriptor. */
    bool is_scanning;
    void (*changed)(void *context);
    void *context;
};

status *watch_list_add(struct watch_list *list, const char *path, const char *prefix)
{
    if (list->fd < 0)
        return NULL;
    TRY(ARRAY_RESERVE(list->watches, list->capacity, list->count + 1));

    struct watch watch = { inotify_add_watch(list->fd, path, EVENTS), NULL };

    if (watch.descriptor < 0) {
        if (errno == ENOSPC || errno == ENOMEM)
            list->error = errno;
        return NULL;
    }
    if (prefix)
        TRY_ALLOC(watch.prefix = strdup(prefix));
    list->watches[list->count++] = watch;
    return NULL;
}

void watch_list_fini(struct watch_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->watches[i].prefix);
    free(list->watches);
    *list = (struct watch_list){ .fd = -1 };
}

static int compare_watches(const void *a, const void *b)
{
    return ((const struct watch *)a)->descriptor - ((const struct watch *)b)->descriptor;
}

/* The index of the first watch with this descriptor, or the count. */
static size_t find_first(const struct watch_list *list, int descriptor)
{
    const struct watch key = { descriptor, NULL };
    const struct watch *found =
        list->count ? bsearch(&key, list->watches, list->count, sizeof key, compare_watches) : NULL;

    while (found && found > list->watches && found[-1].descriptor == descriptor)
        found--;
    return found ? (size_t)(found - list->watches) : list->count;
}

static bool matters(const struct watcher *watcher, const struct inotify_event *event)
{
    const struct watch_list *list = &watcher->list;
    size_t index = find_first(list, event->wd);

    if (index == list->count)
        return watcher->is_scanning || (event->mask & IN_Q_OVERFLOW);
    for (; index < list->count && list->watches[index].descriptor == event->wd; index++) {
        const char *prefix = list->watches[index].prefix;

        if (!prefix || (event->len && strncmp(event->name, prefix, strlen(prefix)) == 0))
            return true;
    }
    return false;
}

static void read_events(uv_poll_t *poll, int error, int ready)
{
    struct watcher *watcher = CONTAINER_OF(poll, struct watcher, poll);
    _Alignas(struct inotify_event) char events[16384];
    ssize_t length = read(watcher->fd, events, sizeof events);

    for (ssize_t offset = 0; offset < length;) {
        const struct inotify_event *event = (const void *)(events + offset);

        if (matters(watcher, event)) {
            watcher->changed(watcher->context);
            return;
        }
        offset += (ssize_t)(sizeof *event + event->len);
    }
}

status *watcher_new(struct loop *loop, void (*changed)(void *context), void *context,
                    struct watcher **out_watcher)
{
    SCOPED(close) int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    SCOPED(free) struct watcher *watcher = NULL;

    if (fd < 0)
        return status_from_errno(errno, "inotify");
    TRY_ALLOC(watcher = calloc(1, sizeof *watcher));

    int error = uv_poll_init(loop_uv(loop), &watcher->poll, fd);

    if (error)
        return status_from_errno(-error, "inotify");
    watcher->fd = TAKE_FD(fd);
    watcher->changed = changed;
    watcher->context = context;
    uv_poll_start(&watcher->poll, UV_READABLE, read_events);
    *out_watcher = TAKE(watcher);
    return NULL;
}

static void closed(uv_handle_t *handle)
{
    struct watcher *watcher = CONTAINER_OF(handle, struct watcher, poll);

    close(watcher->fd);
    watch_list_fini(&watcher->list);
    free(watcher);
}

void watcher_free(struct watcher *watcher)
{
    if (watcher)
        uv_close((uv_handle_t *)&watcher->poll, closed);
}

int watcher_fd(const struct watcher *watcher)
{
    return watcher ? watcher->fd : -1;
}

void watcher_begin_scan(struct watcher *watcher)
{
    if (watcher)
        watcher->is_scanning = true;
}

void watcher_end_scan(struct watcher *watcher, struct watch_list *list)
{
    if (!watcher)
        return;
    if (list->error && !watcher->list.error)
        log_warning(
            "some model folders cannot be watched (%s): raise fs.inotify.max_user_watches, or send SIGHUP "
            "after a change",
            strerror(list->error));
    if (list->count > 0)
        qsort(list->watches, list->count, sizeof *list->watches, compare_watches);
    for (size_t i = 0; i < watcher->list.count; i++)
        if (find_first(list, watcher->list.watches[i].descriptor) == list->count)
            inotify_rm_watch(watcher->fd, watcher->list.watches[i].descriptor);
    watch_list_fini(&watcher->list);
    watcher->list = *list;
    watcher->is_scanning = false;
    *list = (struct watch_list){ .fd = -1 };
}
