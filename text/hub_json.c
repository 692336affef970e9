#include "text/hub_json.h"

#include "base/arithmetic.h"
#include "base/text_file.h"

#include <string.h>

enum {
    MAX_JSON_BYTES = 8 << 20,
};

status *hub_read(const struct hub_files *files, const char *folder, const char *name, size_t limit_bytes,
                 struct text *out_content, bool *out_found)
{
    SCOPED_FINI(text_fini) struct text path = { 0 };

    REQUIRE(folder[0] != '/' && !strstr(folder, ".."), "the path \"%s\" leaves the model's folder", folder);
    text_printf(&path, "%s%s%s", folder, *folder ? "/" : "", name);
    TRY(text_status(&path));

    status *failure = files->read(files->context, path.data, limit_bytes, out_content);

    *out_found = status_code(failure) != STATUS_NOT_FOUND;
    if (*out_found)
        return status_context(failure ?: text_status(out_content), "%s", path.data);
    status_free(failure);
    return NULL;
}

status *hub_read_json(const struct hub_files *files, const char *folder, const char *name, cJSON **out_json)
{
    SCOPED_FINI(text_fini) struct text content = { 0 };
    const char *end = NULL;
    bool found;

    *out_json = NULL;
    TRY(hub_read(files, folder, name, MAX_JSON_BYTES, &content, &found));
    if (!found)
        return NULL;

    const char *start = text_string(&content);

    if ((*out_json = cJSON_ParseWithOpts(start, &end, true)))
        return NULL;
    return status_context(text_file_locate(INVALID("this is not valid JSON"), start, end ?: start), "%s%s%s",
                          folder, *folder ? "/" : "", name);
}

const cJSON *hub_member(const cJSON *object, const char *name)
{
    const cJSON *member = cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : NULL;

    return cJSON_IsNull(member) ? NULL : member;
}

status *hub_string(const cJSON *object, const char *name, const char **value)
{
    const cJSON *member = hub_member(object, name);

    REQUIRE(!member || cJSON_IsString(member), "\"%s\" must be a string", name);
    if (member)
        *value = member->valuestring;
    return NULL;
}

status *hub_boolean(const cJSON *object, const char *name, bool *value)
{
    const cJSON *member = hub_member(object, name);

    REQUIRE(!member || cJSON_IsBool(member), "\"%s\" must be true or false", name);
    if (member)
        *value = cJSON_IsTrue(member);
    return NULL;
}

status *hub_count(const cJSON *object, const char *name, size_t *value)
{
    const cJSON *member = hub_member(object, name);

    REQUIRE(!member || cJSON_IsNumber(member), "\"%s\" must be a number", name);
    if (member)
        *value = member->valuedouble > 0 && member->valuedouble < INT32_MAX ? (size_t)member->valuedouble : 0;
    return NULL;
}

const char *python_class_name(const char *path)
{
    const char *dot = strrchr(path, '.');

    return dot ? dot + 1 : path;
}

status *hub_activation(const cJSON *object, const char *name, enum activation *value)
{
    static const char *const classes[] = {
        [ACTIVATION_IDENTITY] = "Identity", [ACTIVATION_TANH] = "Tanh", [ACTIVATION_SIGMOID] = "Sigmoid",
        [ACTIVATION_RELU] = "ReLU",         [ACTIVATION_GELU] = "GELU", [ACTIVATION_SOFTMAX] = "Softmax",
    };
    const char *path = NULL;

    TRY(hub_string(object, name, &path));
    if (!path)
        return NULL;
    for (size_t i = 0; i < ARRAY_COUNT(classes); i++) {
        if (strcmp(python_class_name(path), classes[i]) == 0) {
            *value = i;
            return NULL;
        }
    }
    return UNSUPPORTED("the activation \"%s\" is not supported", path);
}
