/* The services and their messages, as tables. They find a call's method, turn a JSON document into its reply,
 * and answer reflection. Names and numbers are those of the published protocols; a field that the daemon
 * neither reads nor writes is left out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Numbered as in descriptor.proto. */
enum field_kind {
    FIELD_DOUBLE = 1,
    FIELD_FLOAT = 2,
    FIELD_INT64 = 3,
    FIELD_UINT64 = 4,
    FIELD_INT32 = 5,
    FIELD_BOOL = 8,
    FIELD_STRING = 9,
    FIELD_MESSAGE = 11,
    FIELD_BYTES = 12,
    FIELD_UINT32 = 13,
    FIELD_ENUM = 14,
};

enum field_form {
    FORM_SINGLE,
    FORM_REPEATED,
    FORM_MAP,    /* From strings to the field's type. */
    FORM_CHOICE, /* In its message's oneof. */
};

struct schema_field {
    uint32_t number;
    const char *name;
    enum field_kind kind;
    enum field_form form;
    const struct schema_type *type; /* Of a message or an enumeration. */
};

struct schema_type {
    const char *name;                  /* Within its package: "Outer.Inner". */
    const struct schema_field *fields; /* Of a message; ends with zeroes. */
    const char *choice;                /* The name of its oneof, if it has one. */
    const char *const *values;         /* Of an enumeration, from 0; ends with NULL. */
};

struct schema_service {
    const char *file;
    const char *package;
    const char *name;
};

struct schema_method {
    const struct schema_service *service;
    const char *name;
    const struct schema_type *request;
    const struct schema_type *reply;
    bool streams_requests;
    bool streams_replies;
};

/* Those of one service are adjacent. */
enum method {
    METHOD_MODEL_INFER,
    METHOD_MODEL_STREAM_INFER,
    METHOD_SERVER_LIVE,
    METHOD_SERVER_READY,
    METHOD_MODEL_READY,
    METHOD_SERVER_METADATA,
    METHOD_MODEL_METADATA,
    METHOD_MODEL_CONFIG,
    METHOD_MODEL_STATISTICS,
    METHOD_REPOSITORY_INDEX,
    METHOD_REPOSITORY_LOAD,
    METHOD_REPOSITORY_UNLOAD,
    METHOD_SYSTEM_MEMORY_STATUS,
    METHOD_SYSTEM_MEMORY_UNREGISTER,
    METHOD_CUDA_MEMORY_STATUS,
    METHOD_CUDA_MEMORY_UNREGISTER,
    METHOD_HEALTH_CHECK,
    METHOD_HEALTH_WATCH,
    METHOD_REFLECTION,
    METHOD_REFLECTION_ALPHA,
    METHOD_COUNT,
};

extern const struct schema_method schema_methods[METHOD_COUNT];

/* From "/package.Service/Method". METHOD_COUNT if there is none. */
enum method schema_find_method(const char *path);

/* What follows "package.Service" at the start of `name`, or NULL if it starts otherwise. */
const char *schema_skip_service(const struct schema_service *service, const char *name);
