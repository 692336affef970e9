#include "daemon/models/reader.h"

#include "daemon/host/closer.h"
#include "mem/claim.h"

#include <math.h>
#include <sys/stat.h>

#define SMALLEST_DEFERRED_BYTES MIB

enum {
    CLASSES_PER_DOUBLING = 8,
    CLASS_COUNT = 64 * CLASSES_PER_DOUBLING,
};

static atomic_size_t marks[CLASS_COUNT];

struct file_mark file_mark_take(struct file_mark *mark)
{
    struct file_mark taken = *mark;

    *mark = (struct file_mark){ 0 };
    return taken;
}

void file_mark_fini(struct file_mark *mark)
{
    if (mark->size_class)
        marks[file_mark_take(mark).size_class]--;
}

void model_reader_fini(struct model_reader *reader)
{
    file_mark_fini(&reader->mark);
    closer_close(reader->fds, reader->fd_count);
    reader->fd_count = 0;
}

static bool mark_and_choose(struct model_reader *reader, size_t bytes)
{
    int size_class = (int)(log2((double)bytes) * CLASSES_PER_DOUBLING);
    size_t others = marks[size_class]++;

    others += marks[size_class - 1] + marks[size_class + 1];
    reader->is_familiar |= others > (abs(size_class - reader->mark.size_class) <= 1);
    if (size_class > reader->mark.size_class) {
        file_mark_fini(&reader->mark);
        reader->mark.size_class = size_class;
    } else {
        marks[size_class]--;
    }

    bool fits = bytes + budget_reserve_bytes() <= budget_available_bytes();
    if ((reader->is_familiar || !fits) && reader->fd_count < READER_MAX_DEFERRED_FILES)
        return true;
    reader->copied_class = MAX((int)reader->copied_class, size_class);
    return false;
}

status *model_reader_read(struct model_reader *reader, int *fd, struct model_source **source)
{
    struct stat file;
    int from = *fd;
    bool defers = fstat(from, &file) == 0 && (size_t)file.st_size >= SMALLEST_DEFERRED_BYTES &&
                  mark_and_choose(reader, (size_t)file.st_size);

    claim_current()->is_probe = defers;
    if (defers)
        reader->fds[reader->fd_count++] = TAKE_FD(*fd);
    if (!*source)
        return (defers ? model_source_open_deferred : model_source_open)(from, source);
    return (defers ? model_source_defer_external
                   : model_source_read_external)(*source, reader->externals_read++, from);
}

void model_reader_announce(const struct model_reader *reader, const struct model_source *source,
                           const struct model_options *options)
{
    struct claim *claim = claim_current();
    /* No precision takes less than a byte for a float. */
    size_t least_bytes =
        model_source_info(source)->weight_bytes / (options->precision == PRECISION_F32 ? 1 : 4);

    claim->is_probe = false;
    claim->expected_bytes = reader->is_familiar ? 0 : least_bytes;
}

bool model_reader_may_duplicate(const struct model_reader *reader, const struct model_reader *other)
{
    return reader->fd_count > 0 && other->copied_class == reader->mark.size_class;
}
