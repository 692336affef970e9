#include "daemon/config/file.h"

#include "base/parse.h"
#include "base/suggest.h"
#include "base/text_file.h"
#include "daemon/config/settings.h"

#include <pwd.h>
#include <string.h>

/* One object of the file, and the struct that it fills. */
struct block {
    const struct setting_table *table;
    void *target;
    status *(*read_section)(struct json_reader *reader, const struct setting *setting, struct block *block);
    struct config *config;
    struct config_sections *sections;
};

static status *assign_path(const struct setting *setting, const char *path, struct block *block)
{
    SCOPED_FINI(text_fini) struct text resolved = { 0 };
    const char *file = block->config->file;
    const char *slash = file ? strrchr(file, '/') : NULL;
    const char *home = getenv("HOME");

    if (home && strncmp(path, "~/", 2) == 0) {
        text_append_string(&resolved, home);
        path++;
    } else if (slash && *path && *path != '/' && strcmp(path, "-") != 0) {
        text_append(&resolved, file, slash + 1 - file);
    }
    text_append_string(&resolved, path);
    TRY(text_status(&resolved));
    return setting_assign(setting, text_string(&resolved), &block->config->arena, block->target);
}

static status *read_one_value(struct json_reader *reader, const struct setting *setting, struct block *block)
{
    const char *text;

    json_peek(reader);
    const char *position = reader->cursor;

    TRY(json_read_scalar(reader, &text));
    status *failure = setting->kind == SETTING_PATH || setting->kind == SETTING_PATHS
                          ? assign_path(setting, text, block)
                          : setting_assign(setting, text, &block->config->arena, block->target);

    return failure ? text_file_locate(status_context(failure, "%s", setting->key), reader->start, position)
                   : NULL;
}

static status *read_value(struct json_reader *reader, const struct setting *setting, struct block *block)
{
    if (json_accept(reader, "null"))
        return NULL;
    if (setting->kind == SETTING_SECTION)
        return block->read_section(reader, setting, block);
    if (setting->kind != SETTING_PATHS || json_peek(reader) != '[')
        return read_one_value(reader, setting, block);
    for (struct json_array array = { 0 };;) {
        TRY(json_next_item(reader, &array));
        if (array.ended)
            return NULL;
        TRY(read_one_value(reader, setting, block));
    }
}

static status *unknown_key(const struct setting_table *table, const char *key)
{
    struct suggestion suggestion = { .given = key };

    for (size_t row = 0; row < table->count; row++)
        suggestion_offer(&suggestion, table->rows[row].key);
    return INVALID("unknown key \"%s\"%s", key, suggestion_text(&suggestion).text);
}

static status *given_twice(const struct json_reader *reader, const struct json_object *object)
{
    return text_file_locate(INVALID("\"%s\" is given twice", object->key), reader->start,
                            object->key_position);
}

static status *read_block(struct json_reader *reader, struct block *block)
{
    uint64_t seen = 0;

    for (struct json_object object = { 0 };;) {
        TRY(json_next_member(reader, &object));
        if (object.ended)
            return NULL;

        const struct setting *setting = setting_find(block->table, object.key);

        if (!setting)
            return text_file_locate(unknown_key(block->table, object.key), reader->start,
                                    object.key_position);

        uint64_t bit = UINT64_C(1) << (setting - block->table->rows);

        if (seen & bit)
            return given_twice(reader, &object);
        seen |= bit;
        TRY(read_value(reader, setting, block));
    }
}

static status *bookmark_section(struct json_reader *reader, const struct setting *setting,
                                struct block *block)
{
    if (strcmp(setting->key, "users") == 0)
        block->sections->users = *reader;
    else if (strcmp(setting->key, "user_defaults") == 0)
        block->sections->user_defaults = *reader;
    else
        block->sections->model_settings = *reader;
    return json_skip_value(reader);
}

status *config_read_settings(const struct text *text, struct config *config,
                             struct config_sections *out_sections)
{
    struct json_reader reader = json_reader_over(text_string(text), text->length, &config->arena);
    struct block block = { &daemon_settings, config, bookmark_section, config, out_sections };

    reader.lenient = true;
    config->file_is_empty = !json_peek(&reader);
    if (!config->file_is_empty)
        TRY(read_block(&reader, &block));
    return json_expect_end(&reader);
}

/* Room for as many items as the object or array at the reader has. */
static status *allocate_items(struct json_reader reader, size_t item_bytes, void *out_items)
{
    bool is_array = json_peek(&reader) == '[';
    struct json_object object = { 0 };
    struct json_array array = { 0 };

    for (size_t count = 0;; count++) {
        TRY(is_array ? json_next_item(&reader, &array) : json_next_member(&reader, &object));
        if (array.ended || object.ended) {
            TRY_ALLOC(*(void **)out_items = arena_alloc(reader.arena, count + 1, item_bytes));
            return NULL;
        }
        TRY(json_skip_value(&reader));
    }
}

static status *read_shape(struct json_reader *reader, struct shape *out_shape)
{
    bool is_array = json_peek(reader) == '[';
    const char *position = reader->cursor;
    const char *text = NULL;

    TRY(is_array ? json_read_shape(reader, out_shape) : json_read_scalar(reader, &text));
    status *failure = is_array ? NULL : parse_shape(text, out_shape);

    return failure ? text_file_locate(failure, reader->start, position) : NULL;
}

static status *read_warmup(struct json_reader *reader, struct config_warmup *warmup)
{
    struct config_shape *shapes = NULL;

    TRY(allocate_items(*reader, sizeof *shapes, &shapes));
    warmup->shapes = shapes;
    for (struct json_object object = { 0 };; warmup->shape_count++) {
        TRY(json_next_member(reader, &object));
        if (object.ended)
            return NULL;
        shapes[warmup->shape_count].input = object.key;
        TRY(read_shape(reader, &shapes[warmup->shape_count].shape));
    }
}

/* A list of runs, or just one. */
static status *read_warmups(struct json_reader *reader, const struct setting *setting, struct block *block)
{
    struct config_model *model = block->target;
    struct config_warmup *warmups = NULL;

    TRY(allocate_items(*reader, sizeof *warmups, &warmups));
    model->warmups = warmups;
    if (json_peek(reader) == '{')
        return read_warmup(reader, &warmups[model->warmup_count++]);
    for (struct json_array array = { 0 };;) {
        TRY(json_next_item(reader, &array));
        if (array.ended)
            return NULL;
        TRY(read_warmup(reader, &warmups[model->warmup_count++]));
    }
}

static status *read_models(struct json_reader *reader, struct config *config)
{
    struct config_model *models = NULL;

    TRY(allocate_items(*reader, sizeof *models, &models));
    config->model_settings = models;
    for (struct json_object object = { 0 };; config->model_setting_count++) {
        TRY(json_next_member(reader, &object));
        if (object.ended)
            return NULL;

        struct config_model *model = &models[config->model_setting_count];

        *model = config_model_settings(config, object.key);
        if (model->name != object.key)
            return given_twice(reader, &object);
        TRY(read_block(reader, &(struct block){ &model_settings, model, read_warmups, config }));
    }
}

static status *find_user(const char *name, uid_t *out_uid)
{
    struct passwd entry;
    struct passwd *found = NULL;
    char strings[4096];
    int64_t number;

    if (status_consume(parse_integer(name, 0, UINT32_MAX - 1, &number))) {
        *out_uid = (uid_t)number;
        return NULL;
    }
    getpwnam_r(name, &entry, strings, sizeof strings, &found);
    REQUIRE(found, "there is no user \"%s\"; give a name or a numeric id", name);
    *out_uid = found->pw_uid;
    return NULL;
}

static status *read_users(struct json_reader *reader, struct config *config)
{
    struct config_user *users = NULL;

    TRY(allocate_items(*reader, sizeof *users, &users));
    config->users = users;
    for (struct json_object object = { 0 };; config->user_count++) {
        TRY(json_next_member(reader, &object));
        if (object.ended)
            return NULL;

        struct config_user *user = &users[config->user_count];

        *user = config->default_user;
        status *failure = find_user(object.key, &user->uid);

        if (failure)
            return text_file_locate(failure, reader->start, object.key_position);
        if (config_user_find(config, user->uid) != &config->default_user)
            return given_twice(reader, &object);
        TRY(read_block(reader, &(struct block){ &user_settings, user, NULL, config }));
    }
}

status *config_read_sections(struct config_sections *sections, struct config *config)
{
    struct block defaults = { &user_settings, &config->default_user, NULL, config };

    if (sections->user_defaults.start)
        TRY(read_block(&sections->user_defaults, &defaults));
    if (sections->users.start)
        TRY(read_users(&sections->users, config));
    return sections->model_settings.start ? read_models(&sections->model_settings, config) : NULL;
}
