/* From a source to a model that can run, and the life of that model. */
#include "engine/exec/model.h"

#include "engine/exec/caches.h"
#include "engine/ir/dump.h"
#include "engine/load/prepare.h"
#include "engine/load/source.h"
#include "engine/passes/passes.h"
#include "engine/plan/program.h"
#include "mem/pages.h"

static status *import_graph(struct model *model)
{
    struct onnx_file *file = &model->source->file;

    TRY(onnx_require_supported(file));
    TRY(model_source_require_complete(model->source));
    TRY(onnx_lower(file, &model->graph));
    onnx_file_release_tensors(file);
    return NULL;
}

static status *build(struct model *model, const atomic_bool *cancel)
{
    TRY(passes_check_cancel(cancel));
    TRY(import_graph(model));
    TRY(passes_run(model->graph, &model->env, cancel));
    TRY(prepare_graph(model->graph, &model->env, cancel, &model->weight_bytes));
    TRY(caches_list(model));
    TRY(program_new(model->graph, &model->env, model->engine->plan_cache, &model->program));
    return deferral_complete();
}

status *model_load_take(struct engine *engine, struct model_source *source,
                        const struct model_options *options, struct model **out_model)
{
    SCOPED(model_source_free) struct model_source *taken = source;
    SCOPED(model_unref) struct model *model = malloc(sizeof *model);
    enum precision precision = precision_on_this_cpu(options->precision);

    TRY_ALLOC(model);
    if (options->feeds_defaults)
        onnx_open_defaults(&source->file);
    *model = (struct model){
        .references = 1,
        .engine = engine,
        .env = { engine->code_cache, engine->weights_cache, precision, options->optimize, options->kernels,
                 options->padding },
        .info = source->file.info,
        .source = TAKE(taken),
    };
    SCOPED_FINI(page_recycler_fini) struct page_recycler recycler;
    page_recycler_init(&recycler);
    deferral_enter(&source->file.deferral);
    TRY(model_source_leave_take(build(model, options->cancel)));
    *out_model = TAKE(model);
    return NULL;
}

struct model *model_ref(struct model *model)
{
    atomic_fetch_add_explicit(&model->references, 1, memory_order_relaxed);
    return model;
}

void model_unref(struct model *model)
{
    if (!model || atomic_fetch_sub_explicit(&model->references, 1, memory_order_acq_rel) != 1)
        return;
    program_free(model->program);
    graph_free(model->graph);
    model_source_free(model->source);
    free(model);
}

const struct model_info *model_info(const struct model *model)
{
    return &model->info;
}

enum precision model_precision(const struct model *model)
{
    return model->env.precision;
}

size_t model_weight_bytes(const struct model *model)
{
    return model->weight_bytes;
}

status *model_dump(const struct model *model, struct text *out_text)
{
    graph_dump(model->graph, out_text);
    return text_status(out_text);
}
