/* LOAD with a file or an identity, and FILES. */
#include "daemon/api/native/handlers.h"
#include "daemon/api/native/sessions.h"
#include "daemon/models/eviction.h"
#include "daemon/models/text_model.h"
#include "daemon/models/upload.h"
#include "daemon/models/warning.h"

#include <string.h>

_Static_assert((int)NATIVE_MAX_FILES <= (int)UPLOAD_MAX_DESCRIPTORS, "an upload takes a frame's descriptors");

#define LOOK_EVERY_NS (2 * NS_PER_MS)
/* A client that takes longer to send its external data no longer keeps other loads waiting. */
#define PROMPT_FILES_NS (200 * NS_PER_MS)

struct load {
    struct native_request request;
    struct upload upload;
    int64_t began_ns;
    bool expects_identity;
    uint8_t expected_identity[MODEL_IDENTITY_BYTES];

    struct model_entry *entry; /* Whose load this call has begun, and must end. */
    struct session *session;
    struct model_wait wait; /* For another call's load of the same session. */

    size_t files_asked; /* Not 0 while the client's answer is awaited. */
    int64_t asked_ns;
    struct timer timeout;

    struct list reading_link;
    struct timer look_again; /* Active while it waits for another session's files to be read. */

    status *failure;
    struct served_model *served; /* A reference, for the reply. */
};

/* The loads of sessions whose files are being read, and whose entries are therefore not known yet. */
static struct list reading = LIST_INITIALIZER(reading);

static void reply_and_free(struct upload *upload)
{
    struct load *load = CONTAINER_OF(upload, struct load, upload);
    struct native_client *client = load->request.client;

    load->request.cancel = NULL;
    if (!load->failure && load->session)
        session_publish(client, load->session);
    if (!load->failure)
        load->failure = reply_with_info(client, load->request.id, load->served,
                                        load->session ? load->session->number : 0);
    if (load->failure && load->session)
        session_close(load->session, NULL);
    served_model_unref(load->served);
    process_release(upload->process, QUOTA_DESCRIPTORS, 1);
    if (load->failure)
        request_finish_take(&load->request, load->failure);
    else
        request_free(&load->request);
}

/* A name that a client made up goes again if it never had a model. */
static status *fail_entry_take(struct model_entry *entry, status *failure)
{
    bool is_vacant = entry->origin != MODEL_FROM_REPOSITORY && !entry->served && entry->loads == 1;

    model_entry_ref(entry);
    if (is_vacant)
        model_entry_remove(entry, NULL);
    /* The repository's entry is none the worse for a client's bad file. */
    model_entry_fail_take(entry, entry->origin == MODEL_FROM_REPOSITORY ? TAKE(entry->failure)
                                                                        : status_clone(failure));
    if (entry->origin != MODEL_FROM_SESSION)
        failure = status_context(failure, "model \"%s\"", entry->name);
    model_entry_unref(entry);
    return failure;
}

static void finish_take(struct load *load, status *failure)
{
    timer_stop(&load->timeout);
    timer_stop(&load->look_again);
    list_remove(&load->reading_link);
    load->files_asked = 0;
    load->failure = failure && load->entry ? fail_entry_take(TAKE(load->entry), failure) : failure;
    if (load->upload.source || failure)
        upload_discard(&load->upload, reply_and_free);
    else
        reply_and_free(&load->upload);
}

static status *cancelled(void)
{
    return status_new(STATUS_CANCELLED, "the load was cancelled");
}

static void publish_take(struct load *load, struct served_model *served)
{
    struct model_entry *entry = TAKE(load->entry);

    if (entry->origin == MODEL_FROM_REPOSITORY) {
        entry->origin = MODEL_FROM_CLIENT;
        entry->demand = NULL;
        entry->displaces_repository = true;
    }
    model_entry_set_source(entry, "%s", load->upload.path);
    log_info("loaded model \"%s\" for user %u from %s: %s of weights, in %.2f s", entry->name,
             (unsigned)load->upload.process->user->uid, load->upload.path,
             bytes_text(model_weight_bytes(served->model)).text,
             (double)(clock_now_ns() - load->began_ns) / 1e9);
    load->served = served_model_ref(served);
    model_entry_publish_take(entry, served);
    warning_log(entry);
}

static void built(struct upload *upload)
{
    struct load *load = CONTAINER_OF(upload, struct load, upload);
    status *failure = TAKE(upload->failure);

    if (!failure && upload->is_cancelled)
        failure = cancelled();
    if (!failure && load->entry->is_removed)
        failure = status_new(STATUS_CANCELLED, "it was unloaded while it was loading");
    if (failure) {
        served_model_unref(TAKE(upload->served));
    } else {
        publish_take(load, TAKE(upload->served));
        /* Its caller has left, and the load went on for the sake of other sessions. */
        if (load->served->entry->origin == MODEL_FROM_SESSION && !load->session)
            failure = cancelled();
    }
    finish_take(load, failure);
}

static void built_anew(struct upload *upload)
{
    struct load *load = CONTAINER_OF(upload, struct load, upload);

    if (!upload->failure && load->entry->owner)
        upload->failure = model_entry_check_room(load->entry, upload->served);
    built(upload);
}

static void joined_take(struct model_wait *wait, struct served_model *served, status *failure)
{
    struct load *load = CONTAINER_OF(wait, struct load, wait);
    const status *cause = load->session->entry->failure;

    load->served = served;
    /* With the cause's own code, which tells the client that trying again will not help. */
    if (failure && cause) {
        status_free(failure);
        failure = status_clone(cause);
    }
    finish_take(load, failure);
}

static void await_other_load(struct upload *upload)
{
    struct load *load = CONTAINER_OF(upload, struct load, upload);
    struct served_model *served = NULL;

    load->wait.done = joined_take;
    status *failure =
        load->session ? model_entry_acquire(load->session->entry, &load->wait, &served) : cancelled();
    if (!load->session)
        finish_take(load, failure);
    else if (served || failure)
        joined_take(&load->wait, served, failure);
}

/* Another user's session lends its model, since this client has shown that it has the same content. */
static void build_session(struct load *load)
{
    struct upload *upload = &load->upload;
    struct served_model *twin = registry_find_session(upload->registry, upload->identity, &upload->options);

    load->entry = load->session->entry;
    model_entry_begin_load(load->entry);
    if (!twin) {
        upload_build(upload, built_anew);
        return;
    }
    upload->failure =
        served_model_new_take(upload->registry, model_ref(twin->model), &upload->options, &upload->served);
    if (!upload->failure) {
        memcpy(upload->served->identity, upload->identity, MODEL_IDENTITY_BYTES);
        upload->served->mark = file_mark_take(&upload->reader.mark);
    }
    built(upload);
}

static status *open_session(struct load *load, const uint8_t *identity)
{
    struct upload *upload = &load->upload;

    TRY(session_open(load->request.client, identity, &upload->options, !upload->source, &load->session));
    if (!upload->source && !upload->fd_count)
        await_other_load(upload);
    else if (upload->source && model_entry_state(load->session->entry) == MODEL_UNLOADED)
        build_session(load);
    else
        upload_discard(upload, await_other_load);
    return NULL;
}

static status *ask_for_files(struct load *load)
{
    const struct upload *upload = &load->upload;
    const char *names[NATIVE_MAX_FILES];
    struct native_message question = {
        .header = { .type = NATIVE_NEED_FILES, .id = load->request.id },
        .files = { names, MIN(upload_missing_files(upload), NATIVE_MAX_FILES) },
    };

    for (size_t i = 0; i < question.files.count; i++)
        names[i] = model_source_external_name(upload->source, upload->reader.externals_read + i);
    TRY(output_send(load->request.client, &question, NULL));
    /* A failure to write closes the client. */
    if (upload->is_cancelled)
        return cancelled();
    load->files_asked = question.files.count;
    load->asked_ns = clock_now_ns();
    timer_start(upload->registry->loop, &load->timeout, clock_now_ns() + CONNECTION_TIMEOUT_NS);
    return NULL;
}

/* Whether another load that is getting on may be reading the same content. */
static bool has_leader(const struct load *load)
{
    const struct upload *upload = &load->upload;

    LIST_FOR_EACH(const struct load, other, &reading, reading_link) {
        bool is_stuck = other->files_asked ? clock_now_ns() - other->asked_ns > PROMPT_FILES_NS
                                           : upload_is_blocked(&other->upload);

        if (is_stuck || other->upload.process->user != upload->process->user ||
            !model_options_equal(&other->upload.options, &upload->options))
            continue;
        if (upload->source
                ? model_reader_may_duplicate(&upload->reader, &other->upload.reader)
                : load->expects_identity && other->expects_identity &&
                      memcmp(load->expected_identity, other->expected_identity, MODEL_IDENTITY_BYTES) == 0)
            return true;
    }
    return false;
}

static void was_read(struct upload *upload);

/* Before its files are read, and again after. One load for each user reads a model, and the others join it.
 * An identity opens only what the same user has loaded, as it does without a file. */
static status *seek_session(struct load *load)
{
    struct upload *upload = &load->upload;

    list_remove(&load->reading_link);
    if (has_leader(load)) {
        timer_start(upload->registry->loop, &load->look_again, clock_now_ns() + LOOK_EVERY_NS);
        return NULL;
    }
    if (upload->source)
        return open_session(load, upload->identity);
    if (!load->expects_identity || !status_consume(open_session(load, load->expected_identity))) {
        list_append(&reading, &load->reading_link);
        upload_read(upload, was_read);
    }
    return NULL;
}

static void look_again(struct timer *timer)
{
    struct load *load = CONTAINER_OF(timer, struct load, look_again);
    status *failure = seek_session(load);

    if (failure)
        finish_take(load, failure);
}

static status *go_on_after_reading(struct load *load)
{
    struct upload *upload = &load->upload;

    TRY(TAKE(upload->failure));
    if (upload->is_cancelled)
        return cancelled();
    if (upload_missing_files(upload))
        return ask_for_files(load);
    REQUIRE(!load->expects_identity ||
                memcmp(load->expected_identity, upload->identity, MODEL_IDENTITY_BYTES) == 0,
            "the model's content has changed since it was first opened");
    if (!load->entry)
        return seek_session(load);
    upload_build(upload, built_anew);
    return NULL;
}

static void was_read(struct upload *upload)
{
    struct load *load = CONTAINER_OF(upload, struct load, upload);
    status *failure = go_on_after_reading(load);

    if (failure)
        finish_take(load, failure);
}

static void time_out(struct timer *timer)
{
    finish_take(CONTAINER_OF(timer, struct load, timeout),
                status_new(STATUS_DEADLINE_EXCEEDED,
                           "the client did not send the model's external data within %d s",
                           (int)(CONNECTION_TIMEOUT_NS / NS_PER_S)));
}

static void cancel(struct native_request *request)
{
    struct load *load = CONTAINER_OF(request, struct load, request);
    bool is_waiting = load->files_asked || load->wait.entry || timer_is_active(&load->look_again);

    request->cancel = NULL;
    model_wait_cancel(&load->wait);
    /* With the model in hand, only the reply is left. */
    if (load->session && !load->served)
        session_close(TAKE(load->session), NULL);
    if (!load->entry || load->entry->origin != MODEL_FROM_SESSION || load->entry->is_removed)
        load->upload.is_cancelled = true;
    if (is_waiting)
        finish_take(load, cancelled());
}

/* Without a version it takes the place of the highest, which is the one that requests get. */
static status *begin_named(struct load *load, const struct native_message *message)
{
    const struct peer *peer = load->request.client->peer;
    struct registry *registry = load->upload.registry;
    struct user *owner = peer->is_admin ? NULL : peer->user;
    const struct model_entry *highest = registry_versions(registry, owner, message->name);
    int64_t version = message->version ? (int64_t)message->version
                      : highest        ? highest->version
                                       : MODEL_VERSION_DEFAULT;

    REQUIRE(strncmp(message->name, SESSION_NAME_PREFIX, strlen(SESSION_NAME_PREFIX)) != 0,
            "a model's name cannot start with \"" SESSION_NAME_PREFIX "\"");
    while (highest && highest->version != version)
        highest = highest->next_version;
    TRY(registry_declare(registry, owner ? peer->process : NULL, message->name, version, &load->entry));
    if (!highest)
        load->entry->origin = MODEL_FROM_CLIENT;
    model_entry_begin_load(load->entry);
    return NULL;
}

static status *begin(struct load *load, struct native_frame *frame)
{
    const struct native_message *message = &frame->message;

    if (message->header.descriptor_count == 0)
        return open_session(load, message->identity);
    if (message->name)
        TRY(begin_named(load, message));
    if (message->files.count && !load->entry->served)
        load->entry->text_kinds = TEXT_KINDS_UNKNOWN;
    TRY(upload_name_hub_files(&load->upload, message->files.items, message->files.count));
    TRY(upload_take_files(&load->upload, frame->fds, message->header.descriptor_count));
    if (!load->entry)
        return seek_session(load);
    upload_read(&load->upload, was_read);
    return NULL;
}

/* The protocol numbers the engine's choices from 1, and keeps 0 for the daemon's default. */
static struct model_options requested_options(const struct config *config,
                                              const struct native_message *message)
{
    struct model_options options =
        message->name ? config_model_settings(config, message->name).options : config->options;

    if (message->precision)
        options.precision = message->precision - 1;
    if (message->optimize)
        options.optimize = message->optimize == NATIVE_OPTIMIZE_ALL;
    if (message->kernels)
        options.kernels = message->kernels - 1;
    if (message->padding)
        options.padding = message->padding - 1;
    options.feeds_defaults = message->flags & NATIVE_FLAG_FEED_DEFAULTS;
    return options;
}

status *handle_load(struct native_client *client, struct native_frame *frame)
{
    const struct native_message *message = &frame->message;
    size_t descriptors = message->header.descriptor_count;
    struct native_request *request;

    REQUIRE(message->files.count || descriptors <= 1, "a load brings at most one descriptor, not %zu",
            descriptors);
    REQUIRE(!message->files.count || (message->name && descriptors == message->files.count + 1),
            "a load of a folder brings a name, the model's descriptor, and one more for each of its files");
    REQUIRE(descriptors || message->name || message->identity, "a load needs a name, a file or an identity");
    if (message->name && !descriptors)
        return handle_repository_load(client, frame);
    TRY(process_charge(client->peer->process, QUOTA_DESCRIPTORS, 1));

    status *failure = request_new(client, &message->header, sizeof(struct load), 0, &request);
    if (failure) {
        process_release(client->peer->process, QUOTA_DESCRIPTORS, 1);
        return failure;
    }

    struct load *load = CONTAINER_OF(request, struct load, request);
    request->cancel = cancel;
    load->began_ns = frame->arrived_ns;
    load->timeout.fire = time_out;
    load->look_again.fire = look_again;
    list_init(&load->reading_link);
    load->upload.registry = client->api->registry;
    load->upload.process = client->peer->process;
    load->upload.options = requested_options(client->api->config, message);
    load->upload.infers_outputs = !message->name;
    load->expects_identity = message->identity != NULL;
    if (message->identity)
        memcpy(load->expected_identity, message->identity, MODEL_IDENTITY_BYTES);
    failure = begin(load, frame);
    if (failure)
        finish_take(load, failure);
    return NULL;
}

status *handle_files(struct native_client *client, struct native_frame *frame)
{
    struct native_request *request = request_find(client, frame->message.header.id);
    size_t count = frame->message.header.descriptor_count;

    if (!request || request->cancel != cancel)
        return NULL;

    struct load *load = CONTAINER_OF(request, struct load, request);
    size_t asked = load->files_asked;
    REQUIRE(asked, "FILES came for a load that has asked for none");
    load->files_asked = 0;
    timer_stop(&load->timeout);

    status *failure = count == asked ? upload_take_files(&load->upload, frame->fds, count)
                                     : INVALID("%zu files were asked for, and %zu came", asked, count);
    if (failure)
        finish_take(load, failure);
    else
        upload_read(&load->upload, was_read);
    return NULL;
}
