/* libinferd: the C client of the inferd daemon. Link with -linferd; it needs only libc.
 *
 * Errors.  A function that returns `inferd_error *` returns NULL on success. Otherwise the caller frees the
 *          error, and no `out_` argument was set. Once the connection is lost, every call fails with
 *          INFERD_UNAVAILABLE: close the client and connect again.
 * NULL.    A NULL handle, or a NULL for an argument that is not optional, is INFERD_INVALID_ARGUMENT.
 *          A function that cannot fail gives 0 or NULL for it; inferd_result_error() gives that error.
 * Threads. The library starts none. A client, with its tensors and results, has one user at a time.
 *          Different clients are independent.
 * Fork.    A child makes its own client. It may free what it inherited, which does not disturb the parent;
 *          any other use fails. Inherited tensors and results still share their bytes with the parent.
 * Signals. It never raises SIGPIPE, and resumes calls that a signal interrupts.
 * Exec.    Its descriptors close on exec.
 * Growth.  A structure that starts with `size` can gain members. Set it to the structure's sizeof, and
 *          leave the members that you do not need zero. */
#ifndef INFERD_H
#define INFERD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct inferd_client inferd_client;
typedef struct inferd_error inferd_error;
typedef struct inferd_result inferd_result;
typedef struct inferd_tensor inferd_tensor;

/* The library's release, such as "0.1.0". */
const char *inferd_version(void);

/* ---- Errors ---- */

enum inferd_code {
    INFERD_OK = 0,
    INFERD_INVALID_ARGUMENT = 1,
    INFERD_NOT_FOUND = 2,
    INFERD_UNSUPPORTED = 3,
    INFERD_PERMISSION_DENIED = 4,
    INFERD_OVERLOADED = 5,
    INFERD_TOO_LARGE = 6,
    INFERD_DEADLINE_EXCEEDED = 7,
    INFERD_CANCELLED = 8,
    INFERD_UNAVAILABLE = 9,
    INFERD_INTERNAL = 10
};

/* All three accept NULL, which is INFERD_OK. */
enum inferd_code inferd_error_code(const inferd_error *error);
const char *inferd_error_message(const inferd_error *error);
void inferd_error_free(inferd_error *error);

/* "invalid_argument" and so on. */
const char *inferd_code_name(enum inferd_code code);

/* ---- Connections ---- */

/* With a NULL path: $INFERD_SOCKET if set, else the first of $XDG_RUNTIME_DIR/inferd.sock and
 * /run/inferd/inferd.sock that accepts. It does not wait for the daemon to answer. */
inferd_error *inferd_connect(const char *socket_path, inferd_client **out_client);

/* Cancels what is in flight. Tensors and results stay readable until they are freed. Accepts NULL. */
void inferd_close(inferd_client *client);

/* ---- Models ---- */

/* A NULL member stands for the daemon's default. */
struct inferd_load_options {
    size_t size;
    const char *precision; /* "f32", "bf16" or "int8". */
    const char *optimize;  /* "all" or "none". */
    const char *kernels;   /* "auto", "onednn" or "own": who runs matrix products and convolutions. */
    const char *padding;   /* "keep", or "skip" if outputs at padded positions may be zeros. */
};

/* Opens an ONNX file and its external data, or the files of a hub folder, here, and serves them under `name`.
 * With a NULL path, the daemon loads `name` from its own --models. `options` may be NULL. */
inferd_error *inferd_load(inferd_client *client, const char *name, const char *path,
                          const struct inferd_load_options *options);

/* What was amiss in the client's last load, though it succeeded: say, the CPU lacks the precision, or the
 * name hides another model. NULL if nothing was. The text lasts until the next load or the close. */
const char *inferd_load_warning(const inferd_client *client);

inferd_error *inferd_unload(inferd_client *client, const char *name);

/* Succeeds if the model, or with NULL the daemon, is ready. Waits at most `timeout_ms` for the daemon's
 * answer, or without limit if that is negative. */
inferd_error *inferd_ready(inferd_client *client, const char *model, int timeout_ms);

/* These give text that the caller passes to free(): JSON with the keys of the protocol's documentation, or
 * the optimised graph. A `version` of 0 is the newest. */
inferd_error *inferd_list(inferd_client *client, char **out_json);
inferd_error *inferd_stats(inferd_client *client, char **out_json);
inferd_error *inferd_info(inferd_client *client, const char *model, uint64_t version, char **out_json);
inferd_error *inferd_dump(inferd_client *client, const char *model, uint64_t version, char **out_text);

/* ---- Tensors in memory shared with the daemon ---- */

/* Numbered as in ONNX. Its types 17 to 26, of 8 bits or fewer, pass too: an element is a byte's low bits. */
enum inferd_dtype {
    INFERD_FLOAT32 = 1,
    INFERD_UINT8 = 2,
    INFERD_INT8 = 3,
    INFERD_UINT16 = 4,
    INFERD_INT16 = 5,
    INFERD_INT32 = 6,
    INFERD_INT64 = 7,
    INFERD_STRING = 8, /* Not in shared memory: see struct inferd_value. */
    INFERD_BOOL = 9,
    INFERD_FLOAT16 = 10,
    INFERD_FLOAT64 = 11,
    INFERD_UINT32 = 12,
    INFERD_UINT64 = 13,
    INFERD_BFLOAT16 = 16,
    /* The values that are no tensors. */
    INFERD_SEQUENCE = 256,
    INFERD_MAP = 257,
    INFERD_NONE = 258
};

/* Filled with zeros. */
inferd_error *inferd_tensor_new(inferd_client *client, enum inferd_dtype dtype, const int64_t *shape,
                                size_t rank, inferd_tensor **out_tensor);

/* Another tensor on the same bytes, which live until the last one is freed. `shape` may hold one -1. */
inferd_error *inferd_tensor_reshape(const inferd_tensor *tensor, const int64_t *shape, size_t rank,
                                    inferd_tensor **out_tensor);

/* Safe while a request uses the tensor. Accepts NULL. */
void inferd_tensor_free(inferd_tensor *tensor);

/* Dense and row-major. */
void *inferd_tensor_data(const inferd_tensor *tensor);
size_t inferd_tensor_bytes(const inferd_tensor *tensor);
enum inferd_dtype inferd_tensor_dtype(const inferd_tensor *tensor);
size_t inferd_tensor_rank(const inferd_tensor *tensor);
const int64_t *inferd_tensor_shape(const inferd_tensor *tensor);

/* ---- Inference ---- */

/* Any bytes. In a result a zero byte follows them. */
struct inferd_string {
    const char *data;
    size_t length;
};

/* An input is its name and either `tensor`, or `dtype`, `shape`, `rank` and `data`. These types never have a
 * `tensor`, even with INFERD_KEEP:
 *
 *     INFERD_STRING     `data` is a struct inferd_string for each element
 *     INFERD_SEQUENCE   the shape is [n], and `data` is n of struct inferd_value: tensors, without names
 *     INFERD_MAP        the shape is [2], and `data` is two such: k keys, and k values. A sequence of n maps
 *                       has the same keys in each, and values of shape [n, k]
 *     INFERD_NONE       an empty optional, without data. Omitting the input means the same */
struct inferd_value {
    const char *name;
    enum inferd_dtype dtype;
    const int64_t *shape;
    size_t rank;
    const void *data;
    const inferd_tensor *tensor;
};

struct inferd_output {
    const char *name;
    const inferd_tensor *tensor; /* Optional: receives the output, whose type and shape it has. */
};

enum inferd_flag {
    INFERD_KEEP = 1, /* Leaves each output in a tensor: see inferd_result_take_tensor(). */
    INFERD_TRACE = 2 /* Records each step: see inferd_result_trace(). */
};

struct inferd_request {
    size_t size;
    const char *model;
    uint64_t version; /* 0 for the newest. */
    const struct inferd_value *inputs;
    size_t input_count;
    const struct inferd_output *outputs; /* None selects all. */
    size_t output_count;
    uint32_t flags;
    uint32_t priority;   /* 1 (highest) to 9; 0 for $INFERD_PRIORITY, else the model's own. */
    uint64_t timeout_ns; /* Covers queueing and running; 0 for none. */
    void *context;       /* Comes back from inferd_result_context(). */
};

/* Blocks until the answer has come. Submitted requests may be in flight meanwhile. */
inferd_error *inferd_infer(inferd_client *client, const struct inferd_request *request,
                           inferd_result **out_result);

/* Sends a request, and copies all that it points to but the tensors. It blocks only while the socket is full,
 * and for one round trip when a large input needs a new shared buffer. `out_id` may be NULL. */
inferd_error *inferd_submit(inferd_client *client, const struct inferd_request *request, uint64_t *out_id);

/* Gives the next finished request, or NULL after `timeout_ms`; a negative one waits as long as any is in
 * flight. Each submitted request yields one result, failed or not: ask inferd_result_error(). That holds when
 * the connection is lost too, and only after the last of them does this call itself fail. */
inferd_error *inferd_collect(inferd_client *client, int timeout_ms, inferd_result **out_result);

/* A descriptor for poll() or epoll that is readable whenever inferd_collect() has work to do, which need not
 * end in a result. It belongs to the client. */
inferd_error *inferd_poll_fd(inferd_client *client, int *out_fd);

/* The request still yields a result: INFERD_CANCELLED, unless it had finished. */
inferd_error *inferd_cancel(inferd_client *client, uint64_t id);

/* All that a result gives is borrowed from it. Freeing accepts NULL. */
void inferd_result_free(inferd_result *result);
const inferd_error *inferd_result_error(const inferd_result *result);
uint64_t inferd_result_id(const inferd_result *result);
void *inferd_result_context(const inferd_result *result);
uint64_t inferd_result_queue_ns(const inferd_result *result);
uint64_t inferd_result_compute_ns(const inferd_result *result);

/* A JSON array of steps, or NULL without INFERD_TRACE. */
const char *inferd_result_trace(const inferd_result *result);

/* Outputs come in the order asked for, or else the model's. Both look-ups give NULL if there is none. `data`
 * is NULL for an output that went to the caller's own tensor. */
size_t inferd_result_count(const inferd_result *result);
const struct inferd_value *inferd_result_output(const inferd_result *result, size_t index);
const struct inferd_value *inferd_result_find(const inferd_result *result, const char *name);

/* Passes an output's `tensor` to the caller, so that it outlives the result. NULL if it has none. */
inferd_tensor *inferd_result_take_tensor(inferd_result *result, size_t index);

/* ---- Text, for a model that was loaded from a hub folder ---- */

enum inferd_text_flag {
    INFERD_TEXT_WHOLE = 1,     /* A text that is too long for the model is an error, and is not cut. */
    INFERD_TEXT_NORMALIZE = 2, /* Vectors get unit length, even if the model's files do not say so. */
    INFERD_TEXT_RAW_SCORES = 4 /* Scores are logits, and not their sigmoids. */
};

struct inferd_text_request {
    size_t size;
    const char *model;
    uint64_t version;         /* 0 for the newest. */
    const char *query;        /* To rerank; NULL to embed. */
    const char *const *texts; /* UTF-8; at most 16,384. */
    const size_t *lengths;    /* In bytes. Optional: without it, each text ends at a zero byte. */
    size_t count;
    const char *prompt_name; /* One of the model's prompts; NULL for its default, if it has one. */
    size_t dimensions;       /* Keeps only this many numbers of each vector; 0 for all. */
    uint32_t flags;
    uint32_t priority; /* This and the next two are as in struct inferd_request. */
    uint64_t timeout_ns;
    void *context;
};

/* The result has one float32 output: [count, width] of vectors, or [count] of scores in the texts' order. */
inferd_error *inferd_embed(inferd_client *client, const struct inferd_text_request *request,
                           inferd_result **out_result);
inferd_error *inferd_rerank(inferd_client *client, const struct inferd_text_request *request,
                            inferd_result **out_result);

/* Either of the two, by whether there is a query, in the manner of inferd_submit(). */
inferd_error *inferd_submit_text(inferd_client *client, const struct inferd_text_request *request,
                                 uint64_t *out_id);

#ifdef __cplusplus
}
#endif

#endif
