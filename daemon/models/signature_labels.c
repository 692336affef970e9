#include "daemon/models/signature_labels.h"

#include "base/log.h"

#include <inttypes.h>

enum {
    MAX_DESCRIPTION_BYTES = 1024
};

/* The elements of one row of `shape`, or -1 if that is open. An open first dimension counts rows even where
 * the config does not call it the batch. */
static int64_t count_classes(const struct port *port, const struct shape *shape)
{
    bool has_rows = shape->rank > 1 && (!port->has_shape || port->shape.dims[0] < 0);
    struct shape row = *shape;

    if (has_rows)
        row.dims[0] = 1;
    return status_consume(shape_check(&row)) ? shape_count(&row) : -1;
}

static int64_t declared_classes(const struct port *configured, const struct port *declared)
{
    int64_t count = count_classes(configured, &configured->shape);

    if (count >= 0 || !declared->has_shape || declared->shape.rank != configured->shape.rank)
        return count;
    return count_classes(configured, &declared->shape);
}

static bool fits_exactly(const struct label_file *file, int64_t classes)
{
    return (int64_t)file->lines.count == classes || (int64_t)file->non_blank.count == classes;
}

void signature_assign_labels(struct signature *signature, const struct model_info *info)
{
    struct signature_tensor *outputs = signature->outputs.items;
    bool any_fits = false;

    for (size_t i = 0; i < signature->outputs.count; i++) {
        outputs[i].seen_classes = outputs[i].declared_classes =
            declared_classes(&signature->outputs.ports[i], &info->outputs[outputs[i].model_index]);
        any_fits |= fits_exactly(&signature->labels, outputs[i].declared_classes);
    }
    /* A file that names no output is for those that it fits, and not for an embedding beside the scores. */
    for (size_t i = 0; signature->labels.lines.count > 0 && i < signature->outputs.count; i++) {
        int64_t classes = outputs[i].declared_classes;

        if (!any_fits || classes < 0 || fits_exactly(&signature->labels, classes))
            outputs[i].config.labels = signature->labels;
    }
}

static bool is_misfit(const struct signature_tensor *output)
{
    const struct label_file *file = &output->config.labels;

    return (file->lines.count > 0 || output->config.label_filename) && output->seen_classes >= 0 &&
           !fits_exactly(file, output->seen_classes);
}

void signature_describe_misfits(const struct signature *signature, struct text *out_text)
{
    size_t start = out_text->length;

    for (size_t i = 0; i < signature->outputs.count && out_text->length < start + MAX_DESCRIPTION_BYTES;
         i++) {
        const struct signature_tensor *output = &signature->outputs.items[i];
        const struct label_file *file = &output->config.labels;

        if (!is_misfit(output))
            continue;
        text_printf(out_text, "%soutput \"%s\" has %zu labels for %" PRId64 " classes, so %s",
                    out_text->length > start ? "; " : "", output->config.name, file->lines.count,
                    output->seen_classes,
                    label_file_fit(file, (size_t)output->seen_classes)
                        ? "the last classes have none"
                        : "none is served (is there a header row?)");
    }
}

void signature_log_misfits(const struct signature *signature, const char *model)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };

    signature_describe_misfits(signature, &text);
    if (text.length > 0)
        log_warning("model \"%s\": %s", model, text_string(&text));
}

const struct labels *signature_labels(struct signature *signature, size_t index, const struct shape *shape,
                                      const char *model)
{
    struct signature_tensor *output = &signature->outputs.items[index];

    if (output->declared_classes < 0) {
        output->seen_classes = count_classes(&signature->outputs.ports[index], shape);
        if (is_misfit(output) && !output->has_warned) {
            output->has_warned = true;
            signature_log_misfits(signature, model);
        }
    }
    return label_file_fit(&output->config.labels, (size_t)output->seen_classes);
}
