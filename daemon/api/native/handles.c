#include "daemon/api/native/handles.h"

#include "base/hash.h"
#include "daemon/api/native/slab.h"

#include <inttypes.h>

/* The kernel takes about a millisecond over this much. */
#define SLOW_TO_FREE_BYTES (4 * MIB)

struct disposal {
    struct handles handles;
    struct work_item work;
};

struct handle {
    uint64_t number;
    struct view view;
    struct extent *extent; /* If the view is a slab. */
};

static uint64_t hash_number(uint64_t number)
{
    return hash_bytes(&number, sizeof number);
}

static bool has_number(const void *entry, const void *number)
{
    return ((const struct handle *)entry)->number == *(const uint64_t *)number;
}

void handles_init(struct handles *handles, struct process *process)
{
    static uint64_t connections;

    /* Each connection counts from a random start, so another's handle is not by chance one of its own. */
    *handles = (struct handles){ .process = process, .last_number = hash_number(++connections) >> 2 };
}

static void handle_free(struct handles *handles, struct handle *handle)
{
    process_release(handles->process, QUOTA_HANDLES, 1);
    view_fini(&handle->view);
    extent_unref(handle->extent);
    free(handle);
}

static void free_all(struct handles *handles)
{
    struct handle *handle;

    /* First, so that what the client still has mapped is not taken for idle and wiped. */
    if (handles->pool)
        shared_pool_close(handles->pool);
    for (size_t cursor = 0; (handle = table_next(&handles->table, &cursor));)
        handle_free(handles, handle);
    table_fini(&handles->table);
}

static void dispose(struct work_item *work)
{
    free_all(&CONTAINER_OF(work, struct disposal, work)->handles);
}

static void disposed(struct work_item *work)
{
    struct disposal *disposal = CONTAINER_OF(work, struct disposal, work);

    process_unref(disposal->handles.process);
    free(disposal);
}

void handles_fini(struct handles *handles, struct offload *offload)
{
    bool is_slow = handles->pool && shared_pool_bytes(handles->pool) >= SLOW_TO_FREE_BYTES;
    struct disposal *disposal = is_slow ? malloc(sizeof *disposal) : NULL;

    if (!disposal) {
        free_all(handles);
        return;
    }
    *disposal = (struct disposal){
        *handles, { .run = dispose, .done = disposed, .owner = process_ref(handles->process)->user }
    };
    offload_submit(offload, OFFLOAD_QUICK, &disposal->work);
}

static status *charge_process(void *process, size_t bytes)
{
    TRY(process_charge(process, QUOTA_SHARED_BUFFERS, 1));

    status *failure = process_charge(process, QUOTA_SHARED_BYTES, bytes);
    if (failure)
        process_release(process, QUOTA_SHARED_BUFFERS, 1);
    else
        process_ref(process);
    return failure;
}

static void release_process(void *process, size_t bytes)
{
    process_release(process, QUOTA_SHARED_BUFFERS, 1);
    process_release(process, QUOTA_SHARED_BYTES, bytes);
    process_unref(process);
}

status *handles_open_pool(struct handles *handles)
{
    struct shared_owner owner = { charge_process, release_process, handles->process, handles->process->user };

    return handles->pool ? NULL : shared_pool_new(&owner, &handles->pool);
}

status *handles_allocate(const struct handles *handles, enum dtype dtype, const struct shape *shape,
                         bool zeroed, struct view *out_view)
{
    SCOPED(buffer_unref) struct buffer *buffer = NULL;

    if (!dtype_size(dtype) || dtype == DTYPE_STRING)
        return UNSUPPORTED("tensors of %s are not supported", dtype_name(dtype));
    TRY(shape_check(shape));
    TRY(shared_pool_acquire(handles->pool, shape_bytes(shape, dtype), zeroed, &buffer));
    return view_init(out_view, buffer, 0, dtype, shape);
}

status *handles_add(struct handles *handles, const struct view *view, struct native_tensor *out_tensor)
{
    SCOPED(free) struct handle *handle = calloc(1, sizeof *handle);

    TRY_ALLOC(handle);
    TRY(process_charge(handles->process, QUOTA_HANDLES, 1));
    handle->number = ++handles->last_number;

    status *failure = table_insert(&handles->table, hash_number(handle->number), handle);
    if (failure) {
        process_release(handles->process, QUOTA_HANDLES, 1);
        return failure;
    }
    handle->view = view_clone(view);
    *out_tensor = (struct native_tensor){
        .name = "",
        .place = NATIVE_PLACE_SHARED,
        .dtype = view->dtype,
        .shape = view->shape,
        .handle = TAKE(handle)->number,
        .offset_bytes = view->offset_bytes,
        .buffer = shared_buffer_number(view->buffer),
        .buffer_bytes = shared_buffer_descriptor(view->buffer) >= 0 ? view->buffer->bytes : 0,
    };
    return NULL;
}

static struct handle *find(const struct handles *handles, uint64_t number)
{
    return table_find(&handles->table, hash_number(number), has_number, &number);
}

static status *no_such_handle(uint64_t number)
{
    return status_new(
        STATUS_NOT_FOUND,
        "handle %" PRIu64 " is not a tensor of this connection: it was released, or is another's", number);
}

status *handles_find(const struct handles *handles, uint64_t number, const struct view **out_view)
{
    const struct handle *handle = find(handles, number);

    if (!handle)
        return no_such_handle(number);
    *out_view = &handle->view;
    return NULL;
}

status *handles_add_extent(struct handles *handles, struct extent *extent, struct native_tensor *out_tensor)
{
    TRY(handles_add(handles, extent_slab(extent), out_tensor));
    find(handles, out_tensor->handle)->extent = extent_ref(extent);
    out_tensor->place = NATIVE_PLACE_SLAB;
    return NULL;
}

status *handles_acquire_extent(const struct handles *handles, uint64_t number, struct extent **out_extent)
{
    const struct handle *handle = find(handles, number);

    if (!handle)
        return no_such_handle(number);
    REQUIRE(handle->extent, "handle %" PRIu64 " is not that of a slab", number);
    *out_extent = extent_ref(handle->extent);
    return NULL;
}

status *handles_resolve(const struct handles *handles, const struct native_tensor *tensor,
                        struct view *out_view)
{
    const struct view *whole;

    TRY(handles_find(handles, tensor->handle, &whole));
    if (tensor->dtype == DTYPE_NONE) {
        *out_view = view_clone(whole);
        return NULL;
    }
    TRY(shape_check(&tensor->shape));

    size_t bytes = shape_bytes(&tensor->shape, tensor->dtype);
    size_t room = view_bytes(whole);
    REQUIRE(tensor->offset_bytes <= room && bytes <= room - tensor->offset_bytes,
            "%zu bytes at offset %" PRIu64 " do not fit a tensor of %zu", bytes, tensor->offset_bytes, room);
    return view_init(out_view, whole->buffer, whole->offset_bytes + tensor->offset_bytes, tensor->dtype,
                     &tensor->shape);
}

status *handles_release(struct handles *handles, const uint64_t *numbers, size_t count, bool discard)
{
    const uint64_t *unknown = NULL;

    for (size_t i = 0; i < count; i++) {
        struct handle *handle = find(handles, numbers[i]);

        if (!handle) {
            unknown = &numbers[i];
            continue;
        }
        if (discard)
            shared_buffer_discard(handle->view.buffer);
        if (discard && handle->extent)
            extent_make_permanent(handle->extent);
        table_remove(&handles->table, hash_number(handle->number), handle);
        handle_free(handles, handle);
    }
    return unknown ? no_such_handle(*unknown) : NULL;
}
