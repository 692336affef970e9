#include "client/inferctl/bench/workload.h"

#include "base/arithmetic.h"
#include "base/parse.h"
#include "client/inferctl/files.h"
#include "client/inferctl/output.h"

#include <string.h>
#include <strings.h>

/* Enough draws that the mean size of a range is within a few percent. */
#define MAX_SAMPLES 1024
#define MAX_SAMPLE_BYTES (256 * MIB)

typedef status *maker_setter(struct input_maker *maker, const char *argument);

double random_share(uint64_t *state)
{
    return (double)(random_next(state) >> 11) * 0x1p-53;
}

static bool ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) && strcasecmp(text + strlen(text) - strlen(ending), ending) == 0;
}

static status *load_file(struct workload *workload, struct subject *subject,
                         const struct arguments *arguments)
{
    SCOPED(free) char *name = NULL;

    if (argument_value(arguments, "url"))
        return USAGE("a file cannot be loaded over HTTP; name a model that the server has");
    if (!workload->loader)
        TRY(command_connect(arguments, &workload->loader));
    TRY_ALLOC(asprintf(&name, "bench-%d-%zu", (int)getpid(), workload->subject_count) >= 0);
    TRY_CLIENT(inferd_load(workload->loader, name, subject->label, NULL));
    subject->loaded_name = TAKE(name);
    return NULL;
}

static status *add_subject(struct workload *workload, const char *operand, const struct arguments *arguments)
{
    struct subject *subject = &workload->subjects[workload->subject_count++];
    const char *colon = strrchr(operand, ':');

    if (!colon || !status_consume(parse_number(colon + 1, &subject->weight))) {
        subject->weight = 1;
        colon = operand + strlen(operand);
    }
    if (subject->weight <= 0)
        return USAGE("the weight in \"%s\" must be above 0", operand);
    workload->total_weight += subject->weight;
    TRY_ALLOC(subject->label = strndup(operand, colon - operand));
    if (ends_with(subject->label, ".onnx") ||
        (strchr(subject->label, '/') && access(subject->label, F_OK) == 0))
        TRY(load_file(workload, subject, arguments));
    if (workload->texts.count)
        return NULL;
    TRY(workload->transport->describe(workload->transport, subject->loaded_name ?: subject->label,
                                      &subject->info));
    return input_maker_new(json_member(subject->info, "inputs"), &subject->maker);
}

/* To each model that has the input. */
static status *apply(struct workload *workload, maker_setter *set, const char *argument)
{
    SCOPED(status_free) status *absence = NULL;
    bool was_taken = false;

    for (struct subject *subject = workload->subjects; subject < workload->subjects + workload->subject_count;
         subject++) {
        status *failure = status_context(set(subject->maker, argument), "model \"%s\"", subject->label);

        was_taken |= !failure;
        if (status_code(failure) != STATUS_NOT_FOUND) {
            TRY(failure);
            continue;
        }
        status_free(absence);
        absence = failure;
    }
    return was_taken ? NULL : TAKE(absence);
}

static status *make_samples(struct transport *transport, struct subject *subject)
{
    size_t wanted = input_maker_varies(subject->maker) ? MAX_SAMPLES : 1;
    uint64_t random_state = 0;

    TRY_ALLOC(subject->samples = calloc(wanted, sizeof *subject->samples));
    for (size_t bytes = 0; subject->sample_count < wanted && bytes < MAX_SAMPLE_BYTES;) {
        struct sample *sample = &subject->samples[subject->sample_count++];

        sample->model = subject->loaded_name ?: subject->label;
        TRY(input_maker_make(subject->maker, &random_state, &sample->inputs));
        if (transport->prepare)
            TRY(transport->prepare(transport, sample));
        bytes += sample->encoded.length;
        for (size_t i = 0; i < sample->inputs.count; i++) {
            struct shape shape = value_shape(&sample->inputs.values[i]);

            bytes += shape_bytes(&shape, (enum dtype)sample->inputs.values[i].dtype);
        }
    }
    return NULL;
}

/* Each request is a run of lines, and together they hold the whole file but for a last, shorter run. */
static status *make_text_samples(const struct workload *workload, struct subject *subject,
                                 const struct arguments *arguments)
{
    int64_t batch = 1;

    TRY(argument_integer(arguments, "batch", 1, (int64_t)workload->texts.count, &batch));

    size_t wanted = workload->texts.count / (size_t)batch;

    TRY_ALLOC(subject->samples = calloc(wanted, sizeof *subject->samples));
    while (subject->sample_count < wanted) {
        struct sample *sample = &subject->samples[subject->sample_count];

        sample->text = (struct inferd_text_request){
            .size = sizeof sample->text,
            .model = subject->loaded_name ?: subject->label,
            .query = argument_value(arguments, "query"),
            .texts = workload->texts.items + subject->sample_count++ * (size_t)batch,
            .count = (size_t)batch,
        };
        if (workload->transport->prepare)
            TRY(workload->transport->prepare(workload->transport, sample));
    }
    return NULL;
}

static status *read_texts(struct workload *workload, const struct arguments *arguments)
{
    const char *path = argument_value(arguments, "texts");
    bool has_tensors = argument_value(arguments, "shape");

    if (!path)
        return argument_value(arguments, "batch") || argument_value(arguments, "query")
                   ? USAGE("--batch and --query need --texts")
                   : NULL;
    for (size_t i = 0; i < arguments->operand_count; i++)
        has_tensors |= ends_with(arguments->operands[i], ".npy");
    if (has_tensors)
        return USAGE("--texts goes with neither --shape nor a FILE.npy");
    TRY(texts_read(&workload->texts, path));
    REQUIRE(workload->texts.count, "\"%s\" has no texts", path);
    return NULL;
}

static status *try_sample(struct transport *transport, const struct sample *sample, int64_t timeout_ns)
{
    struct link *link;

    TRY(transport->open(transport, &link));

    status *failure = transport->send(link, sample, timeout_ns) ?: transport_await(transport, link);

    transport->close(link);
    /* These two are outcomes to measure, not mistakes. */
    if (status_code(failure) != STATUS_OVERLOADED && status_code(failure) != STATUS_DEADLINE_EXCEEDED)
        return failure;
    status_free(failure);
    return NULL;
}

status *workload_init(struct workload *workload, struct transport *transport,
                      const struct arguments *arguments)
{
    size_t cursor = 0;

    workload->transport = transport;
    TRY(read_texts(workload, arguments));
    TRY_ALLOC(workload->subjects = calloc(arguments->operand_count, sizeof *workload->subjects));
    for (size_t i = 0; i < arguments->operand_count; i++)
        if (!ends_with(arguments->operands[i], ".npy"))
            TRY(add_subject(workload, arguments->operands[i], arguments));
    if (workload->subject_count == 0)
        return USAGE("bench needs a model");
    for (size_t i = 0; i < arguments->operand_count; i++)
        if (ends_with(arguments->operands[i], ".npy"))
            TRY(apply(workload, input_maker_set_file, arguments->operands[i]));
    for (const char *shape; (shape = argument_next(arguments, "shape", &cursor));)
        TRY(apply(workload, input_maker_set_shape, shape));
    for (struct subject *subject = workload->subjects; subject < workload->subjects + workload->subject_count;
         subject++)
        TRY_CONTEXT(workload->texts.count ? make_text_samples(workload, subject, arguments)
                                          : make_samples(transport, subject),
                    "model \"%s\"", subject->label);
    return NULL;
}

status *workload_try(const struct workload *workload, int64_t timeout_ns)
{
    for (size_t i = 0; i < workload->subject_count; i++)
        TRY(try_sample(workload->transport, workload->subjects[i].samples, timeout_ns));
    return NULL;
}

void workload_fini(struct workload *workload)
{
    for (size_t index = 0; index < workload->subject_count; index++) {
        struct subject *subject = &workload->subjects[index];

        if (subject->loaded_name)
            inferd_error_free(inferd_unload(workload->loader, subject->loaded_name));
        for (size_t i = 0; i < subject->sample_count; i++) {
            inputs_fini(&subject->samples[i].inputs);
            text_fini(&subject->samples[i].encoded);
        }
        free(subject->samples);
        if (subject->maker)
            input_maker_free(subject->maker);
        cJSON_Delete(subject->info);
        free(subject->loaded_name);
        free(subject->label);
    }
    free(workload->subjects);
    texts_fini(&workload->texts);
    inferd_close(workload->loader);
}

const struct sample *workload_draw(const struct workload *workload, uint64_t *random_state,
                                   size_t *out_subject)
{
    double point = random_share(random_state) * workload->total_weight;
    size_t index = 0;

    while (index + 1 < workload->subject_count && (point -= workload->subjects[index].weight) >= 0)
        index++;
    *out_subject = index;
    return &workload->subjects[index]
                .samples[random_next(random_state) % workload->subjects[index].sample_count];
}
