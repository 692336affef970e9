/* Shared memory: the mappings of the daemon's buffers, their tensors, and the stages for large inputs. */
#include "base/array.h"
#include "client/lib/client.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

struct mapping {
    uint64_t buffer;
    char *data;
    size_t bytes;
};

static bool is_of_buffer(const void *entry, const void *buffer)
{
    return ((const struct mapping *)entry)->buffer == *(const uint64_t *)buffer;
}

static struct mapping *mapping_find(const inferd_client *client, uint64_t buffer)
{
    return table_find(&client->mappings, hash_number(buffer), is_of_buffer, &buffer);
}

static void mapping_free(struct mapping *mapping)
{
    if (mapping->data != MAP_FAILED)
        munmap(mapping->data, mapping->bytes);
    free(mapping);
}
DEFINE_SCOPED(struct mapping *, mapping_free)

static status *mapping_add(inferd_client *client, uint64_t buffer, size_t bytes, int fd)
{
    SCOPED(mapping_free) struct mapping *mapping = malloc(sizeof *mapping);

    TRY_ALLOC(mapping);
    *mapping =
        (struct mapping){ buffer, mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), bytes };
    if (mapping->data == MAP_FAILED)
        return status_from_errno(errno, "cannot map %zu shared bytes", bytes);
    TRY(table_insert(&client->mappings, hash_number(buffer), mapping));
    mapping = NULL;
    return NULL;
}

void mappings_retire(inferd_client *client, struct native_numbers buffers)
{
    for (size_t i = 0; i < buffers.count; i++) {
        struct mapping *mapping = mapping_find(client, buffers.items[i]);

        if (mapping) {
            table_remove(&client->mappings, hash_number(mapping->buffer), mapping);
            mapping_free(mapping);
        }
    }
}

void mappings_free(inferd_client *client)
{
    size_t cursor = 0;

    for (struct mapping *mapping; (mapping = table_next(&client->mappings, &cursor));)
        mapping_free(mapping);
    table_fini(&client->mappings);
}

status *tensor_adopt(inferd_client *client, const struct native_tensor *shared, int fd,
                     inferd_tensor **out_tensor)
{
    if (fd >= 0)
        TRY(mapping_add(client, shared->buffer, shared->buffer_bytes, fd));
    TRY(shape_check(&shared->shape));

    const struct mapping *mapping = mapping_find(client, shared->buffer);

    REQUIRE(mapping && shared->offset_bytes <= mapping->bytes &&
                shape_bytes(&shared->shape, shared->dtype) <= mapping->bytes - shared->offset_bytes,
            "inferd sent a tensor that lies outside its buffer");
    TRY_ALLOC(*out_tensor = malloc(sizeof **out_tensor));
    **out_tensor = (inferd_tensor){
        .client = client_ref(client),
        .handle = shared->handle,
        .data = mapping->data + shared->offset_bytes,
        .dtype = shared->dtype,
        .shape = shared->shape,
    };
    return NULL;
}

void tensor_free_later(inferd_tensor *tensor)
{
    if (!tensor)
        return;

    inferd_client *client = tensor->client;

    /* Without memory to note it in, the handle lasts as long as the connection. */
    if (status_consume(ARRAY_RESERVE(client->releases, client->release_capacity, client->release_count + 1)))
        client->releases[client->release_count++] = tensor->handle;
    free(tensor);
    client_unref(client);
}

void inferd_tensor_free(inferd_tensor *tensor)
{
    if (!tensor)
        return;

    inferd_client *client = client_ref(tensor->client);
    struct native_message request = { .header = { .type = NATIVE_RELEASE, .id = ++client->last_id } };

    tensor_free_later(tensor);
    /* If this cannot be sent, the end of the connection releases the handle. */
    status_free(client_send(client, &request, NULL));
    client_unref(client);
}

status *shape_from_dims(const int64_t *dims, size_t rank, struct shape *out_shape)
{
    if (rank > SHAPE_MAX_RANK)
        return TOO_LARGE("a rank of %zu is over the limit of %d", rank, SHAPE_MAX_RANK);
    REQUIRE(dims || rank == 0, "the shape is NULL, but the rank is %zu", rank);
    out_shape->rank = (int)rank;
    if (rank > 0)
        memcpy(out_shape->dims, dims, rank * sizeof *dims);
    return NULL;
}

static status *request_tensor(inferd_client *client, enum native_type type, struct native_tensor wanted,
                              const int64_t *dims, size_t rank, inferd_tensor **out_tensor)
{
    SCOPED(inferd_result_free) inferd_result *result = NULL;

    REQUIRE_GIVEN(out_tensor);
    TRY(shape_from_dims(dims, rank, &wanted.shape));
    TRY(client_call(client, &(struct native_message){ .header.type = type, .tensors = { &wanted, 1 } },
                    &result));

    inferd_tensor *tensor = inferd_result_take_tensor(result, 0);

    if (!tensor)
        return status_new(STATUS_INTERNAL, "inferd's reply holds no tensor");
    *out_tensor = tensor;
    return NULL;
}

inferd_error *inferd_tensor_new(inferd_client *client, enum inferd_dtype dtype, const int64_t *shape,
                                size_t rank, inferd_tensor **out_tensor)
{
    struct native_tensor wanted = { .dtype = (enum dtype)dtype };

    if (!dtype_is_plain(wanted.dtype))
        return as_error(INVALID("%d is not an element type", (int)dtype));
    return as_error(request_tensor(client, NATIVE_TENSOR_CREATE, wanted, shape, rank, out_tensor));
}

inferd_error *inferd_tensor_reshape(const inferd_tensor *tensor, const int64_t *shape, size_t rank,
                                    inferd_tensor **out_tensor)
{
    if (!tensor)
        return as_error(INVALID("`tensor` is NULL"));

    struct native_tensor wanted = { .place = NATIVE_PLACE_HANDLE, .handle = tensor->handle };

    return as_error(request_tensor(tensor->client, NATIVE_TENSOR_RESHAPE, wanted, shape, rank, out_tensor));
}

void *inferd_tensor_data(const inferd_tensor *tensor)
{
    return tensor ? tensor->data : NULL;
}

size_t inferd_tensor_bytes(const inferd_tensor *tensor)
{
    return tensor ? shape_bytes(&tensor->shape, tensor->dtype) : 0;
}

enum inferd_dtype inferd_tensor_dtype(const inferd_tensor *tensor)
{
    return (enum inferd_dtype)(tensor ? tensor->dtype : DTYPE_NONE);
}

size_t inferd_tensor_rank(const inferd_tensor *tensor)
{
    return tensor ? (size_t)tensor->shape.rank : 0;
}

const int64_t *inferd_tensor_shape(const inferd_tensor *tensor)
{
    return tensor ? tensor->shape.dims : NULL;
}

status *stage_acquire(inferd_client *client, size_t bytes, inferd_tensor **out_stage)
{
    /* The newest is the likeliest to be in the processor's cache. One that is too small gives way to ours. */
    if (client->idle_stage_count > 0) {
        inferd_tensor *stage = client->idle_stages[--client->idle_stage_count];

        if (inferd_tensor_bytes(stage) >= bytes) {
            *out_stage = stage;
            return NULL;
        }
        tensor_free_later(stage);
    }

    /* A quarter to spare, so that slowly growing inputs do not make a buffer each. */
    int64_t capacity = (int64_t)(bytes + bytes / 4);

    return as_status(inferd_tensor_new(client, INFERD_UINT8, &capacity, 1, out_stage));
}

void stage_release(inferd_tensor *stage)
{
    inferd_client *client = stage->client;

    if (client->idle_stage_count < CLIENT_MAX_IDLE_STAGES && inferd_tensor_bytes(stage) <= 64 * MIB)
        client->idle_stages[client->idle_stage_count++] = stage;
    else
        tensor_free_later(stage);
}
