#include "engine/onnx/file.h"

#include "engine/onnx/limits.h"

#include <string.h>

void onnx_file_release_tensors(struct onnx_file *file)
{
    for (size_t index = 0; index < file->tensors.count; index++)
        constant_unref(TAKE(file->tensors.items[index]->constant));
}

void onnx_file_fini(struct onnx_file *file)
{
    onnx_file_release_tensors(file);
    deferral_fini(&file->deferral);
    budget_release(MEMORY_MODEL, file->charged_bytes);
    arena_fini(&file->arena);
    *file = (struct onnx_file){ 0 };
}

static status *charge_up_to(struct onnx_file *file, size_t bytes)
{
    if (bytes > file->charged_bytes) {
        TRY(budget_charge(MEMORY_MODEL, bytes - file->charged_bytes));
        file->charged_bytes = bytes;
    }
    return NULL;
}

status *onnx_allocate(struct onnx_file *file, size_t count, size_t item_bytes, void *out_pointer)
{
    size_t total;
    void *memory;

    if (!checked_mul(count, item_bytes, &total) || !checked_add(total, file->arena.bytes, &total) ||
        total > ONNX_MAX_STRUCTURE_BYTES)
        return TOO_LARGE("apart from its weights, the model takes more than the limit of %s",
                         bytes_text(ONNX_MAX_STRUCTURE_BYTES).text);
    TRY(charge_up_to(file, align_up(total, 4 * KIB)));
    TRY_ALLOC(memory = arena_alloc(&file->arena, count, item_bytes));
    memcpy(out_pointer, &memory, sizeof memory);
    return NULL;
}

/* A list's capacity is its count, rounded up to a power of two. */
status *onnx_list_grow(struct onnx_file *file, void *items_pointer, size_t count, size_t item_bytes)
{
    void *old_items;
    void *items;

    if (count & (count - 1))
        return NULL;
    TRY(onnx_allocate(file, MAX(2 * count, 1), item_bytes, &items));
    memcpy(&old_items, items_pointer, sizeof old_items);
    if (count > 0)
        memcpy(items, old_items, count * item_bytes);
    memcpy(items_pointer, &items, sizeof items);
    return NULL;
}
