/* Notices changes to the model files through inotify, so that an idle daemon polls nothing. libuv's own
 * watcher cannot be used from the thread that scans. */
#pragma once

#include "daemon/loop/loop.h"

struct watch {
    int descriptor;
    char *prefix; /* Of the names that matter in a folder; NULL for all. */
};

/* What one scan wants watched. One thread fills it. */
struct watch_list {
    int fd; /* From watcher_fd(); -1 to watch nothing. */
    struct watch *watches;
    size_t count;
    size_t capacity;
    int error; /* Why a path that exists could not be watched. */
};

status *watch_list_add(struct watch_list *list, const char *path, const char *prefix);
void watch_list_fini(struct watch_list *list);

struct watcher;

status *watcher_new(struct loop *loop, void (*changed)(void *context), void *context,
                    struct watcher **out_watcher);

/* No list may be being filled. `changed` is not called again. */
void watcher_free(struct watcher *watcher);

/* -1 for a NULL watcher. */
int watcher_fd(const struct watcher *watcher);

/* Between these two calls every event counts as a change, since the list that it belongs to is not known.
 * The second takes the list, and ends the watches that are no longer in it. */
void watcher_begin_scan(struct watcher *watcher);
void watcher_end_scan(struct watcher *watcher, struct watch_list *list);
