#include "daemon/models/warning.h"

#include "daemon/models/signature_labels.h"
#include "daemon/models/text_model.h"

static void add(struct text *text, const char *warning)
{
    text_printf(text, "%s%s", text->length ? "; " : "", warning);
}

void warning_append_precision(struct text *text, enum precision wanted)
{
    enum precision used = precision_on_this_cpu(wanted);

    if (used == wanted)
        return;
    add(text, "runs in ");
    text_printf(text, "%s, since this CPU has no %s", precision_name(used), precision_name(wanted));
}

struct model_options model_wanted_options(const struct model_entry *entry, const struct served_model *served)
{
    return served ? served->options : config_model_settings(entry->registry->config, entry->name).options;
}

static bool hides_repository(const struct model_entry *entry)
{
    if (entry->origin != MODEL_FROM_CLIENT)
        return false;
    for (const struct model_entry *lower = entry->next_version; lower; lower = lower->next_version)
        if (lower->origin == MODEL_FROM_REPOSITORY)
            return true;
    return entry->displaces_repository;
}

static void append_surprises(struct text *text, const struct model_entry *entry,
                             const struct served_model *served)
{
    if (hides_repository(entry))
        add(text, "hides the model of this name under --models, until the name is loaded with no file");
    if (entry->owner && registry_versions(entry->registry, NULL, entry->name))
        add(text, "hides the public model of this name from its owner, until it is unloaded");
    if (served && served->text && served->text->failure) {
        add(text, "takes tensors and not text: ");
        text_append_string(text, status_message(served->text->failure));
    }
    warning_append_precision(text, model_wanted_options(entry, served).precision);
}

void warning_append_all(struct text *text, const struct model_entry *entry, const struct served_model *served)
{
    if (served)
        signature_describe_misfits(served->signature, text);
    append_surprises(text, entry, served);
}

void warning_log(const struct model_entry *entry)
{
    SCOPED_FINI(text_fini) struct text warnings = { 0 };

    append_surprises(&warnings, entry, entry->served);
    if (warnings.length)
        log_warning("model \"%s\" %s", entry->name, text_string(&warnings));
}
