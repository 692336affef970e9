/* Reading a hub folder's JSON. A null member, or one of a NULL object, counts as absent. */
#pragma once

#include "text/hub_files.h"
#include "text/pooling.h"

#include <cjson/cJSON.h>

DEFINE_SCOPED(cJSON *, cJSON_Delete)

/* `folder` is "" for the top. *out_found is false if there is no such file. Errors name the file. */
status *hub_read(const struct hub_files *files, const char *folder, const char *name, size_t limit_bytes,
                 struct text *out_content, bool *out_found);

/* *out_json is NULL if there is no such file. */
status *hub_read_json(const struct hub_files *files, const char *folder, const char *name, cJSON **out_json);

const cJSON *hub_member(const cJSON *object, const char *name);

/* These leave *value as it is if the member is absent. */
status *hub_string(const cJSON *object, const char *name, const char **value);
status *hub_boolean(const cJSON *object, const char *name, bool *value);
status *hub_count(const cJSON *object, const char *name, size_t *value); /* Huge or negative gives 0. */
status *hub_activation(const cJSON *object, const char *name, enum activation *value);

/* "Dense", of "sentence_transformers.models.Dense". */
const char *python_class_name(const char *path);
