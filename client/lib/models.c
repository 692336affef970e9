/* Loading, unloading, and asking about models. */
#include "base/external_file.h"
#include "base/parse.h"
#include "client/lib/client.h"
#include "client/lib/model_files.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* Numbers the choices from 1, as the protocol does; NULL is 0. */
static status *choose(const char *option, const char *given, const char *choices, uint64_t *out_choice)
{
    if (!given)
        return NULL;

    int index = parse_find_choice(given, choices);

    REQUIRE(index >= 0, "%s is one of %s, not \"%s\"", option, choices, given);
    *out_choice = (uint64_t)index + 1;
    return NULL;
}

static status *read_options(const struct inferd_load_options *given, struct native_message *request)
{
    struct inferd_load_options options;

    if (!given)
        return NULL;
    TRY(copy_sized(given, &options, sizeof options));
    TRY(choose("precision", options.precision, NATIVE_PRECISION_CHOICES, &request->precision));
    TRY(choose("kernels", options.kernels, NATIVE_KERNELS_CHOICES, &request->kernels));
    TRY(choose("padding", options.padding, NATIVE_PADDING_CHOICES, &request->padding));
    return choose("optimize", options.optimize, NATIVE_OPTIMIZE_CHOICES, &request->optimize);
}

/* External data that is opened after an update does not belong to the model that was opened before it. */
static status *require_unchanged(const char *path, const struct stat *opened)
{
    struct stat now;

    REQUIRE(stat(path, &now) == 0 && now.st_ino == opened->st_ino &&
                now.st_mtim.tv_sec == opened->st_mtim.tv_sec &&
                now.st_mtim.tv_nsec == opened->st_mtim.tv_nsec,
            "\"%s\" changed while it was being read; load it again once it is complete", path);
    return NULL;
}

static status *send_files(inferd_result *load, const char *model_path, const struct stat *opened)
{
    struct native_message answer = { .header = { .type = NATIVE_FILES, .id = load->id } };
    size_t *count = &answer.header.descriptor_count;
    int fds[NATIVE_MAX_FILES];
    status *failure = model_path ? NULL : status_new(STATUS_INTERNAL, "inferd asked for files that it holds");

    while (!failure && *count < load->reply.files.count) {
        failure = external_file_open(model_path, load->reply.files.items[*count], &fds[*count]);
        *count += !failure;
    }
    if (!failure)
        failure = require_unchanged(model_path, opened);
    if (!failure)
        failure = result_rearm(load);
    if (!failure)
        failure = client_send(load->client, &answer, fds);
    descriptors_close(fds, *count);
    if (failure)
        inferd_error_free(inferd_cancel(load->client, load->id));
    return failure;
}

static status *load(inferd_client *client, const char *name, const char *path,
                    const struct inferd_load_options *options)
{
    struct native_message request = { .header.type = NATIVE_LOAD, .name = name };
    SCOPED(inferd_result_free) inferd_result *result = NULL;
    SCOPED_FINI(model_files_fini) struct model_files files = { 0 };
    struct stat opened = { 0 };

    REQUIRE_GIVEN(client);
    free(TAKE(client->load_warning));
    REQUIRE(name && *name, "a model needs a name");
    TRY(read_options(options, &request));
    if (path)
        TRY_CONTEXT(model_files_open(&files, path), "model \"%s\"", name);
    if (path && fstat(files.fds[0], &opened) < 0)
        return status_from_errno(errno, "cannot examine \"%s\"", path);
    request.header.descriptor_count = files.count;
    request.files = (struct native_names){ files.names + 1, path ? files.count - 1 : 0 };
    TRY(result_start(client, &request, files.fds, &result));
    for (;;) {
        TRY(result_wait(result, NO_DEADLINE));
        if (result->reply.header.type != NATIVE_NEED_FILES)
            break;
        TRY_CONTEXT(send_files(result, files.path, &opened), "model \"%s\"", name);
    }
    if (result->reply.text)
        TRY_ALLOC(client->load_warning = strdup(result->reply.text));
    return NULL;
}

inferd_error *inferd_load(inferd_client *client, const char *name, const char *path,
                          const struct inferd_load_options *options)
{
    return as_error(load(client, name, path, options));
}

const char *inferd_load_warning(const inferd_client *client)
{
    return client ? client->load_warning : NULL;
}

/* `out_text` may be NULL. */
static status *ask(inferd_client *client, struct native_message request, int64_t deadline_ns, char **out_text)
{
    SCOPED(inferd_result_free) inferd_result *result = NULL;

    TRY(result_start(client, &request, NULL, &result));
    TRY(result_wait(result, deadline_ns));
    if (!out_text)
        return NULL;

    const char *text = result->reply.json ? result->reply.json : result->reply.text;

    TRY_ALLOC(*out_text = strdup(text ? text : ""));
    return NULL;
}

static status *ask_for_text(inferd_client *client, struct native_message request, char **out_text)
{
    REQUIRE(out_text, "the pointer for the answer is NULL");
    return ask(client, request, NO_DEADLINE, out_text);
}

static struct native_message about(enum native_type type, const char *model, uint64_t version)
{
    return (struct native_message){ .header.type = type, .name = model, .version = version };
}

inferd_error *inferd_unload(inferd_client *client, const char *name)
{
    return as_error(ask(client, about(NATIVE_UNLOAD, name, 0), NO_DEADLINE, NULL));
}

inferd_error *inferd_ready(inferd_client *client, const char *model, int timeout_ms)
{
    return as_error(ask(client, about(NATIVE_READY, model, 0), deadline_after_ms(timeout_ms), NULL));
}

inferd_error *inferd_list(inferd_client *client, char **out_json)
{
    return as_error(ask_for_text(client, about(NATIVE_LIST, NULL, 0), out_json));
}

inferd_error *inferd_stats(inferd_client *client, char **out_json)
{
    return as_error(ask_for_text(client, about(NATIVE_STATS, NULL, 0), out_json));
}

inferd_error *inferd_info(inferd_client *client, const char *model, uint64_t version, char **out_json)
{
    return as_error(ask_for_text(client, about(NATIVE_INFO, model, version), out_json));
}

inferd_error *inferd_dump(inferd_client *client, const char *model, uint64_t version, char **out_text)
{
    return as_error(ask_for_text(client, about(NATIVE_DUMP, model, version), out_text));
}
