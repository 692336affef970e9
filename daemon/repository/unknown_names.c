#include "daemon/repository/unknown_names.h"

struct suggestion_text nearest_listed_name(const struct listing *listing, const char *name)
{
    struct suggestion suggestion = { .given = name };

    for (const struct listed_model *model = listing->models; model; model = model->next)
        suggestion_offer(&suggestion, model->name);
    return suggestion_text(&suggestion);
}

void warn_of_unknown_names(const struct config *config, const struct listing *listing)
{
    for (size_t i = 0; i < config->model_setting_count; i++) {
        const char *name = config->model_settings[i].name;

        if (!listing_find(listing, name))
            log_warning("model_settings names \"%s\", but there is no such model under --models%s", name,
                        nearest_listed_name(listing, name).text);
    }
}
