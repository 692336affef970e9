/* The daemon's settings: defaults, then the JSON config file, then flags. A config never changes once it
 * is loaded; a reload makes a new one. docs/operating/configuration.md describes each setting. */
#pragma once

#include "base/arena.h"
#include "base/log.h"
#include "engine/engine.h"

#include <sys/types.h>

struct config_strings {
    const char **items;
    size_t count;
};

/* Bounds on what one user, or all of them, may hold. */
struct config_limits {
    size_t connections;
    size_t handles;
    size_t shared_bytes; /* 0: only the memory budget bounds it. */
    size_t models;       /* Private names and sessions' models. */
    size_t queue_requests;
    size_t queue_bytes; /* 0: only the memory budget bounds it. */
};

struct config_user {
    uid_t uid;
    int priority_cap; /* The most urgent priority allowed: a smaller number is raised to this one. */
    struct config_limits limits;
};

struct config_shape {
    const char *input;
    struct shape shape;
};

/* The input shapes of one warm-up run. */
struct config_warmup {
    const struct config_shape *shapes;
    size_t shape_count;
};

struct config_model {
    const char *name;
    struct model_options options;
    int priority;           /* For requests that name none. */
    bool lazy;              /* Load on first use. */
    int64_t idle_unload_ns; /* 0: never. */
    const struct config_warmup *warmups;
    size_t warmup_count;
};

enum config_action {
    CONFIG_SERVE,
    CONFIG_HELP,
    CONFIG_VERSION,
    CONFIG_CHECK, /* Only say whether the daemon could start. */
};

struct config {
    enum config_action action;
    const char *file;   /* NULL without --config. */
    bool file_is_empty; /* It holds only blanks and comments. */

    struct config_strings models;
    const char *model_name;   /* Of the one model under `models`, or NULL. */
    const char *socket;       /* NULL: the default path. */
    int socket_mode;          /* -1: the default. */
    const char *socket_group; /* A name or a number; NULL for the process's own. */
    const char *admin_group;  /* Likewise; NULL for none. */

    const char *http; /* HOST:PORT as given, or NULL. See config_split_address(). */
    bool http_admin;
    const char *http_key_file;
    const char *http_key; /* The key that the file holds, or NULL. */
    bool http_key_ends_line;
    size_t http_max_body_bytes;
    int64_t http_header_timeout_ns;
    int64_t http_body_timeout_ns;
    int64_t http_idle_timeout_ns;

    int threads;                  /* 0: from the environment. */
    struct model_options options; /* Of models that name none. */
    size_t memory_limit_bytes;    /* 0: from the cgroup or the host. */
    size_t code_cache_entries;    /* 0: the engine's default. */
    enum log_level log_level;
    const char *request_log; /* A path, "-" for the daemon's log, or NULL. */
    int64_t slow_request_ns; /* 0: none is slow. */
    bool strict_readiness;
    int64_t drain_delay_ns;
    int64_t drain_timeout_ns;

    bool watch; /* Notice changes under `models` without SIGHUP. */
    bool lazy;
    int64_t idle_unload_ns;

    size_t max_connections; /* These three are for all users together. */
    size_t max_queue_requests;
    size_t max_queue_bytes; /* 0: a share of the memory budget. */
    struct config_user default_user;

    const struct config_user *users;
    size_t user_count;
    const struct config_model *model_settings;
    size_t model_setting_count;

    struct arena arena;
};

/* Reads the flags, and the files that they name. To reload, call it again with the same arguments, and keep
 * the old config if that fails. */
status *config_load(int argc, char *const *argv, struct config **out_config);

/* Whether config_load() failed over the command line itself, which calls for exit status 2. */
bool config_usage_is_wrong(int argc, char *const *argv);

void config_free(struct config *config);
DEFINE_SCOPED(struct config *, config_free)

/* The text of --help. */
void config_append_help(struct text *text);

/* Borrowed, and never NULL: a user without an entry gets the defaults. */
const struct config_user *config_user_find(const struct config *config, uid_t uid);

/* What the file says of this model, over the daemon's defaults. The pointers are borrowed. */
struct config_model config_model_settings(const struct config *config, const char *name);

/* Gives `loaded` the running value of each setting that only a restart can change, and warns where they
 * differed. The removal of the bearer key is such a change. */
status *config_keep_until_restart(const struct config *running, struct config *loaded);

struct config_address {
    char host[256]; /* Without the brackets of an IPv6 address; empty for every interface. */
    char port[6];
};

/* Splits "HOST:PORT", "[::1]:PORT" or ":PORT"; a bare PORT means loopback. */
status *config_split_address(const char *address, struct config_address *out_address);
