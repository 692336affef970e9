/* Loading, unloading, and asking about models. */
#include "base/external_file.h"
#include "client/lib/client.h"

#include <string.h>

/* Numbers the two spellings 1 and 2, as the protocol does; NULL is 0. */
static status *choose(const char *option, const char *given, const char *first, const char *second,
                      uint64_t *out_choice)
{
    if (!given)
        return NULL;
    *out_choice = strcmp(given, first) == 0 ? 1 : 2;
    REQUIRE(*out_choice == 1 || strcmp(given, second) == 0, "%s is \"%s\" or \"%s\", not \"%s\"", option,
            first, second, given);
    return NULL;
}

static status *read_options(const struct inferd_load_options *given, struct native_message *request)
{
    struct inferd_load_options options;

    if (!given)
        return NULL;
    TRY(copy_sized(given, &options, sizeof options));
    TRY(choose("precision", options.precision, "f32", "bf16", &request->precision));
    return choose("optimize", options.optimize, "all", "none", &request->optimize);
}

static status *send_files(inferd_result *load, const char *model_path)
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
    struct native_message request = { .header = { .type = NATIVE_LOAD, .descriptor_count = path != NULL },
                                      .name = name };
    SCOPED(inferd_result_free) inferd_result *result = NULL;
    SCOPED(close) int fd = -1;

    REQUIRE(name && *name, "a model needs a name");
    TRY(read_options(options, &request));
    if (path)
        TRY_CONTEXT(regular_file_open(path, &fd), "model \"%s\"", name);
    TRY(result_start(client, &request, &fd, &result));
    for (;;) {
        TRY(result_wait(result, NO_DEADLINE));
        if (result->reply.header.type != NATIVE_NEED_FILES)
            return NULL;
        TRY_CONTEXT(send_files(result, path), "model \"%s\"", name);
    }
}

inferd_error *inferd_load(inferd_client *client, const char *name, const char *path,
                          const struct inferd_load_options *options)
{
    return as_error(load(client, name, path, options));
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
    return as_error(ask(client, about(NATIVE_LIST, NULL, 0), NO_DEADLINE, out_json));
}

inferd_error *inferd_stats(inferd_client *client, char **out_json)
{
    return as_error(ask(client, about(NATIVE_STATS, NULL, 0), NO_DEADLINE, out_json));
}

inferd_error *inferd_info(inferd_client *client, const char *model, uint64_t version, char **out_json)
{
    return as_error(ask(client, about(NATIVE_INFO, model, version), NO_DEADLINE, out_json));
}

inferd_error *inferd_dump(inferd_client *client, const char *model, uint64_t version, char **out_text)
{
    return as_error(ask(client, about(NATIVE_DUMP, model, version), NO_DEADLINE, out_text));
}
