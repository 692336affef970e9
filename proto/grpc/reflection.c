/* The numbers of the fields are those of reflection.proto and descriptor.proto. Each service has a file of
 * its own, which holds every type that its methods reach. */
#include "proto/grpc/reflection.h"

#include "proto/grpc/reader.h"
#include "proto/grpc/schema.h"
#include "proto/grpc/transport.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_TYPES = 96,
    NAME_BYTES = 160,
};

enum question {
    ASKS_FILE = 3,
    ASKS_SYMBOL = 4,
    ASKS_EXTENSION = 5,
    ASKS_EXTENSION_NUMBERS = 6,
    ASKS_SERVICES = 7,
};

struct file {
    const struct schema_service *service;
    const struct schema_type *types[MAX_TYPES];
    size_t type_count;
};

static void collect_type(struct file *file, const struct schema_type *type)
{
    for (size_t i = 0; i < file->type_count; i++)
        if (file->types[i] == type)
            return;
    if (file->type_count == MAX_TYPES)
        return;
    file->types[file->type_count++] = type;
    for (const struct schema_field *field = type->fields; field && field->number; field++)
        if (field->type)
            collect_type(file, field->type);
}

static struct file file_of(const struct schema_service *service)
{
    struct file file = { service };

    for (const struct schema_method *method = schema_methods; method < schema_methods + METHOD_COUNT;
         method++) {
        if (method->service == service) {
            collect_type(&file, method->request);
            collect_type(&file, method->reply);
        }
    }
    return file;
}

/* In the order of the methods, starting from NULL. */
static const struct schema_service *next_service(const struct schema_service *previous)
{
    for (size_t i = 1; previous && i < METHOD_COUNT; i++)
        if (schema_methods[i - 1].service == previous && schema_methods[i].service != previous)
            return schema_methods[i].service;
    return previous ? NULL : schema_methods[0].service;
}

/* ---- A FileDescriptorProto ---- */

static void add_type_name(struct message *out, uint32_t number, const struct file *file, const char *name)
{
    struct message_mark mark = message_open(out, number);

    text_printf(&out->text, ".%s.%s", file->service->package, name);
    message_close(out, mark);
}

static void add_named(struct message *out, uint32_t number, const char *name)
{
    struct message_mark mark = message_open(out, number);

    message_add_string(out, 1, name);
    message_close(out, mark);
}

static void add_field(struct message *out, const struct file *file, const struct schema_field *field)
{
    struct message_mark mark = message_open(out, 2);

    message_add_string(out, 1, field->name);
    message_add_integer(out, 3, field->number);
    message_add_integer(out, 4, field->form == FORM_REPEATED ? 3 : 1);
    message_add_integer(out, 5, field->kind);
    if (field->type)
        add_type_name(out, 6, file, field->type->name);
    if (field->form == FORM_CHOICE)
        message_add_integer(out, 9, 0);
    message_close(out, mark);
}

/* A map is a repeated field of a nested type, which is named after it. Our maps' names are single words. */
static void add_map(struct message *out, const struct file *file, const struct schema_type *owner,
                    const struct schema_field *field)
{
    char name[NAME_BYTES];

    snprintf(name, sizeof name, "%s.%c%sEntry", owner->name, toupper(*field->name), field->name + 1);
    add_field(out, file,
              &(struct schema_field){ field->number, field->name, FIELD_MESSAGE, FORM_REPEATED,
                                      &(struct schema_type){ name } });

    struct message_mark entry = message_open(out, 3);

    message_add_string(out, 1, name + strlen(owner->name) + 1);
    add_field(out, file, &(struct schema_field){ 1, "key", FIELD_STRING });
    add_field(out, file, &(struct schema_field){ 2, "value", field->kind, FORM_SINGLE, field->type });

    struct message_mark options = message_open(out, 7);

    message_add_integer(out, 7, true);
    message_close(out, options);
    message_close(out, entry);
}

static void add_members(struct message *out, const struct file *file, const struct schema_type *type)
{
    for (size_t number = 0; type->values && type->values[number]; number++) {
        struct message_mark value = message_open(out, 2);

        message_add_string(out, 1, type->values[number]);
        message_add_integer(out, 2, number);
        message_close(out, value);
    }
    for (const struct schema_field *field = type->fields; field && field->number; field++) {
        if (field->form == FORM_MAP)
            add_map(out, file, type, field);
        else
            add_field(out, file, field);
    }
    if (type->choice)
        add_named(out, 8, type->choice);
}

/* Those directly within `scope`, which is a type's name, or empty for the file. */
static void add_types(struct message *out, const struct file *file, const char *scope)
{
    size_t scope_length = strlen(scope);

    for (size_t i = 0; i < file->type_count; i++) {
        const struct schema_type *type = file->types[i];
        const char *dot = strrchr(type->name, '.');

        if ((dot ? (size_t)(dot - type->name) : 0) != scope_length ||
            strncmp(type->name, scope, scope_length) != 0)
            continue;

        struct message_mark mark = message_open(out, (dot ? 3 : 4) + (type->values != NULL));

        message_add_string(out, 1, dot ? dot + 1 : type->name);
        add_members(out, file, type);
        add_types(out, file, type->name);
        message_close(out, mark);
    }
}

static void add_service(struct message *out, const struct file *file)
{
    struct message_mark service = message_open(out, 6);

    message_add_string(out, 1, file->service->name);
    for (const struct schema_method *method = schema_methods; method < schema_methods + METHOD_COUNT;
         method++) {
        if (method->service != file->service)
            continue;

        struct message_mark mark = message_open(out, 2);

        message_add_string(out, 1, method->name);
        add_type_name(out, 2, file, method->request->name);
        add_type_name(out, 3, file, method->reply->name);
        message_add_integer(out, 5, method->streams_requests);
        message_add_integer(out, 6, method->streams_replies);
        message_close(out, mark);
    }
    message_close(out, service);
}

static void add_file(struct message *out, const struct file *file)
{
    struct message_mark mark = message_open(out, 1);

    message_add_string(out, 1, file->service->file);
    message_add_string(out, 2, file->service->package);
    add_types(out, file, "");
    add_service(out, file);
    message_add_string(out, 12, "proto3");
    message_close(out, mark);
}

/* ---- Questions ---- */

struct inquiry {
    enum question question;
    const char *subject;
};

static status *inquiry_field(struct reader *reader, const struct wire_field *field, void *target)
{
    struct inquiry *inquiry = target;

    if (field->number < ASKS_FILE || field->number > ASKS_SERVICES)
        return NULL;
    *inquiry = (struct inquiry){ field->number, "" };
    return field->number == ASKS_EXTENSION ? NULL : reader_string(reader, field, &inquiry->subject);
}

/* Whether the symbol is `name` in this package, or a member of it. */
static bool is_within(const char *symbol, const char *package, const char *name)
{
    const char *rest =
        schema_skip_service(&(struct schema_service){ .package = package, .name = name }, symbol);

    return rest && (!*rest || *rest == '.');
}

static bool answers(const struct file *file, const struct inquiry *inquiry)
{
    if (inquiry->question == ASKS_FILE)
        return strcmp(inquiry->subject, file->service->file) == 0;
    for (size_t i = 0; i < file->type_count; i++)
        if (is_within(inquiry->subject, file->service->package, file->types[i]->name))
            return true;
    return is_within(inquiry->subject, file->service->package, file->service->name);
}

static void list_services(struct message *reply)
{
    struct message_mark list = message_open(reply, 6);
    char name[NAME_BYTES];

    for (const struct schema_service *service = NULL; (service = next_service(service));) {
        snprintf(name, sizeof name, "%s.%s", service->package, service->name);
        add_named(reply, 1, name);
    }
    message_close(reply, list);
}

static void look_up(const struct inquiry *inquiry, struct message *reply)
{
    for (const struct schema_service *service = NULL; (service = next_service(service));) {
        struct file file = file_of(service);

        if (!answers(&file, inquiry))
            continue;
        if (inquiry->question == ASKS_EXTENSION_NUMBERS) {
            add_named(reply, 5, inquiry->subject);
            return;
        }

        struct message_mark files = message_open(reply, 4);

        add_file(reply, &file);
        message_close(reply, files);
        return;
    }

    struct message_mark error = message_open(reply, 7);

    message_add_integer(reply, 1, GRPC_NOT_FOUND);
    message_add_string(reply, 2, "there is no such file, symbol or extension");
    message_close(reply, error);
}

status *grpc_reflect(const struct payload *request, struct message *reply)
{
    SCOPED_FINI(arena_fini) struct arena arena = { 0 };
    struct inquiry inquiry = { 0 };

    TRY(reader_run(request, "ServerReflectionRequest", &arena, inquiry_field, &inquiry));
    REQUIRE(inquiry.question, "the reflection request asks for nothing");
    message_add_bytes(reply, 2, payload_data(request), request->length);
    if (inquiry.question == ASKS_SERVICES)
        list_services(reply);
    else
        look_up(&inquiry, reply);
    return NULL;
}
