#include "daemon/call/likeness.h"

#include "base/hash.h"

/* The event loop reads this much of a request. That is a batch of 32 texts of 512 tokens in three inputs. */
#define MAX_READ_BYTES (384 * KIB)

static uint64_t count_zero_elements(const struct view *view)
{
    const unsigned char *bytes = view_data(view);
    size_t element_bytes = dtype_size(view->dtype);
    uint64_t count = 0;

    for (const unsigned char *end = bytes + view_bytes(view); bytes < end; bytes += element_bytes)
        /* Masks are made of 0 and 1, or of large negative numbers, all of which show in an outer byte. */
        count += (bytes[0] | bytes[element_bytes - 1]) == 0;
    return count;
}

uint64_t run_likeness(const struct model_info *info, const struct run_options *options)
{
    uint64_t hash = options->wanted ? hash_bytes(options->wanted, info->output_count * sizeof(bool)) : 0;
    size_t unread_bytes = MAX_READ_BYTES;

    for (const struct view *input = options->inputs; input < options->inputs + info->input_count; input++) {
        uint64_t parts[] = { hash, hash_bytes(input->shape.dims, (size_t)input->shape.rank * sizeof(int64_t)),
                             0 };

        if (input->buffer && input->shape.rank <= 2 && view_bytes(input) <= unread_bytes) {
            unread_bytes -= view_bytes(input);
            parts[2] = count_zero_elements(input);
        }
        hash = hash_bytes(parts, sizeof parts);
    }
    return hash ?: 1;
}
