#include "daemon/app/check.h"

#include "daemon/app/server.h"
#include "daemon/host/openmp.h"
#include "daemon/models/warning.h"
#include "daemon/net/listeners.h"
#include "daemon/net/socket_file.h"
#include "daemon/repository/unknown_names.h"

#include <errno.h>
#include <string.h>

/* An editor or a deployment that is interrupted leaves an empty file. Any later cut is bad JSON. */
static status *require_content(const struct config *config)
{
    REQUIRE(!config->file_is_empty, "config \"%s\": the file is empty; write {} to mean the defaults",
            config->file);
    return NULL;
}

static status *check_models(const struct config *config)
{
    SCOPED_FINI(listing_fini) struct listing listing = { 0 };

    TRY(listing_scan(&listing, &config->models, config->model_name, true, &(struct watch_list){ .fd = -1 }));
    listing_log_news(&listing, &(struct listing){ 0 });
    warn_of_unknown_names(config, &listing);
    for (const struct listed_model *model = listing.models; model; model = model->next) {
        enum precision precision = config_model_settings(config, model->name).options.precision;
        SCOPED_FINI(text_fini) struct text warning = { 0 };

        if (model->failure)
            log_warning("model \"%s\" will not load: %s", model->name, status_message(model->failure));
        warning_append_precision(&warning, precision);
        if (warning.length && precision != config->options.precision)
            log_warning("model \"%s\" %s", model->name, text_string(&warning));
    }
    return NULL;
}

status *check_start(const struct config *config)
{
    SCOPED(engine_free) struct engine *engine = NULL;
    bool has_daemon = false;
    gid_t admin_group;

    TRY(server_resolve_admin_group(config, &admin_group));
    openmp_thread_init(1);
    TRY(engine_new(&(struct engine_options){ .code_cache_entries = config->code_cache_entries }, &engine));
    warn_of_default_precision(config);
    TRY(check_models(config));
    TRY(request_log_check(config));
    TRY(socket_file_check(config, &has_daemon));
    TRY(listeners_check_port(config, has_daemon));
    return has_daemon ? require_content(config) : NULL;
}

static bool contains(const struct config_strings *strings, const char *string)
{
    for (size_t i = 0; i < strings->count; i++)
        if (strcmp(strings->items[i], string) == 0)
            return true;
    return false;
}

/* A cut key is easier to guess. One that ends its line was written whole. */
static bool key_is_cut(const struct config *running, const struct config *loaded)
{
    if (!running->http_key || !loaded->http_key || loaded->http_key_ends_line)
        return false;

    size_t length = strlen(loaded->http_key);

    return length < strlen(running->http_key) && strncmp(loaded->http_key, running->http_key, length) == 0;
}

status *check_reload(const struct config *running, const struct config *loaded)
{
    TRY(require_content(loaded));
    REQUIRE(!key_is_cut(running, loaded),
            "key file \"%s\": the file is cut short: it holds only the start of the key in force",
            loaded->http_key_file);
    /* A misspelt path would unload every model under the right one. */
    for (size_t i = 0; i < loaded->models.count; i++) {
        const char *path = loaded->models.items[i];

        if (!contains(&running->models, path) && access(path, R_OK) < 0)
            return status_from_errno(errno, "cannot read the models at \"%s\"", path);
    }
    return NULL;
}

void warn_of_default_precision(const struct config *config)
{
    SCOPED_FINI(text_fini) struct text warning = { 0 };

    warning_append_precision(&warning, config->options.precision);
    if (warning.length)
        log_warning("a model that names no precision %s", text_string(&warning));
}
