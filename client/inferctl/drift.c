#include "client/inferctl/drift.h"

#include "base/half.h"
#include "client/inferctl/files.h"
#include "client/inferctl/inputs.h"

#include <math.h>
#include <string.h>

static status *copy_inputs(const struct inputs *inputs, struct view *out_views)
{
    for (size_t i = 0; i < inputs->count; i++) {
        struct shape shape = value_shape(&inputs->values[i]);

        TRY(view_init_pooled(&out_views[i], (enum dtype)inputs->values[i].dtype, &shape));
        if (view_bytes(&out_views[i]))
            memcpy(view_data(&out_views[i]), inputs->values[i].data, view_bytes(&out_views[i]));
    }
    return NULL;
}

static status *run_once(struct model *model, const struct inputs *inputs, struct run **out_run)
{
    SCOPED(free) struct view *views = calloc(inputs->count + 1, sizeof *views);

    TRY_ALLOC(views);

    status *failure = copy_inputs(inputs, views) ?: run_new(model, &(struct run_options){ views }, out_run);

    for (size_t i = 0; i < inputs->count; i++)
        view_fini(&views[i]);
    TRY(failure);
    while (run_state(*out_run) == RUN_READY)
        run_advance(out_run, 1, &(struct run_turn){ .width = 1 });
    return run_state(*out_run) == RUN_DONE ? NULL : status_clone(run_error(*out_run));
}

static bool is_real(enum dtype dtype)
{
    return dtype == DTYPE_F32 || dtype == DTYPE_F64 || dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

static double real_at(const struct view *view, int64_t index)
{
    if (view->dtype == DTYPE_F32)
        return ((const float *)view_data(view))[index];
    if (view->dtype == DTYPE_F64)
        return ((const double *)view_data(view))[index];

    uint16_t bits = ((const uint16_t *)view_data(view))[index];
    return view->dtype == DTYPE_F16 ? f16_to_f32(bits) : bf16_to_f32(bits);
}

/* Of rows along the last axis. A NaN on one side only makes the figures NaN, which JSON shows as null. */
static bool compare_reals(const struct view *got, const struct view *exact, cJSON *entry)
{
    int64_t width = exact->shape.rank ? exact->shape.dims[exact->shape.rank - 1] : 1;
    int64_t rows = shape_count(&exact->shape) / width;
    double cosines = 0, lowest = 1, largest_error = 0, largest_value = 0;

    for (int64_t row = 0; row < rows; row++) {
        double product = 0, got_squares = 0, exact_squares = 0;

        for (int64_t index = row * width; index < (row + 1) * width; index++) {
            double a = real_at(got, index), b = real_at(exact, index);

            if (!isfinite(b) && (a == b || (isnan(a) && isnan(b))))
                continue;
            product += a * b;
            got_squares += a * a;
            exact_squares += b * b;
            largest_error = isnan(a - b) || fabs(a - b) > largest_error ? fabs(a - b) : largest_error;
            largest_value = fmax(largest_value, fabs(b));
        }

        double norms = sqrt(got_squares) * sqrt(exact_squares);
        double cosine = norms == 0 ? got_squares == exact_squares : product / norms;

        cosines += cosine;
        lowest = isnan(cosine) || cosine < lowest ? cosine : lowest;
    }
    return cJSON_AddNumberToObject(entry, "mean_cosine", cosines / (double)rows) &&
           cJSON_AddNumberToObject(entry, "lowest_cosine", lowest) &&
           cJSON_AddNumberToObject(entry, "largest_error", largest_error) &&
           cJSON_AddNumberToObject(entry, "largest_value", largest_value);
}

static bool compare(const struct view *got, const struct view *exact, cJSON *entry)
{
    int64_t count = shape_count(&exact->shape);
    size_t bytes = dtype_size(exact->dtype);
    int64_t changed = 0;

    if (!shape_equal(&got->shape, &exact->shape))
        return cJSON_AddTrueToObject(entry, "shape_changed");
    if (count > 0 && is_real(exact->dtype))
        return compare_reals(got, exact, entry);
    for (int64_t index = 0; index < count; index++)
        changed += memcmp((char *)view_data(got) + index * bytes, (char *)view_data(exact) + index * bytes,
                          bytes) != 0;
    return cJSON_AddNumberToObject(entry, "changed", (double)changed) &&
           cJSON_AddNumberToObject(entry, "elements", (double)count);
}

status *drift_measure(struct model *model, struct model *exact, const char *const *files, size_t file_count,
                      cJSON *report)
{
    SCOPED(input_maker_free) struct input_maker *maker = NULL;
    SCOPED_FINI(inputs_fini) struct inputs inputs = { 0 };
    SCOPED(run_free) struct run *run = NULL;
    SCOPED(run_free) struct run *exact_run = NULL;
    const char *context = file_count ? "on these inputs" : "on made-up inputs (give yours as NAME=FILE.npy)";
    const struct model_info *info = model_info(model);
    cJSON *drift;

    TRY(input_maker_new(json_member(report, "inputs"), &maker));
    for (size_t i = 0; i < file_count; i++)
        TRY(input_maker_set_file(maker, files[i]));
    if (file_count)
        TRY(input_maker_require_files(maker));
    TRY(input_maker_make(maker, &(uint64_t){ 0 }, &inputs));
    TRY_CONTEXT(run_once(exact, &inputs, &exact_run), "in f32, %s", context);
    TRY_CONTEXT(run_once(model, &inputs, &run), "in %s, %s", json_string(report, "precision"), context);
    TRY_ALLOC(cJSON_AddBoolToObject(report, "made_up_inputs", file_count == 0));
    TRY_ALLOC(drift = cJSON_AddArrayToObject(report, "drift"));
    for (size_t i = 0; i < info->output_count; i++) {
        cJSON *entry = cJSON_CreateObject();

        TRY_ALLOC(cJSON_AddItemToArray(drift, entry) &&
                  cJSON_AddStringToObject(entry, "output", info->outputs[i].name) &&
                  compare(run_output(run, i), run_output(exact_run, i), entry));
    }
    return NULL;
}

status *drift_print(const cJSON *report)
{
    SCOPED_FINI(columns_fini) struct columns columns = { "ll" };

    if (!json_member(report, "drift"))
        return NULL;
    printf("\n%s against f32%s\n", json_string(report, "precision"),
           cJSON_IsTrue(json_member(report, "made_up_inputs"))
               ? ", on made-up inputs; give yours as NAME=FILE.npy"
               : "");
    JSON_FOR_EACH(entry, json_member(report, "drift")) {
        columns_add(&columns, "%s", json_string(entry, "output"));
        if (json_member(entry, "shape_changed"))
            columns_add(&columns, "its shape changes");
        else if (json_member(entry, "changed"))
            columns_add(&columns, "%.0f of %.0f elements change", json_number(entry, "changed"),
                        json_number(entry, "elements"));
        else
            columns_add(&columns, "cosine %.6f (lowest row %.6f), largest error %.3g in values up to %.3g",
                        json_number(entry, "mean_cosine"), json_number(entry, "lowest_cosine"),
                        json_number(entry, "largest_error"), json_number(entry, "largest_value"));
    }
    return columns_print(&columns, "  ");
}
