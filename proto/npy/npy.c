#include "proto/npy/npy.h"

#include "base/arithmetic.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    VERSION_END = MAGIC_BYTES + 2,
    HEADER_ALIGNMENT = 64,
};

static const char *const type_codes[DTYPE_COUNT] = {
    [DTYPE_F16] = "f2", [DTYPE_F32] = "f4",  [DTYPE_F64] = "f8",  [DTYPE_I8] = "i1",  [DTYPE_I16] = "i2",
    [DTYPE_I32] = "i4", [DTYPE_I64] = "i8",  [DTYPE_U8] = "u1",   [DTYPE_U16] = "u2", [DTYPE_U32] = "u4",
    [DTYPE_U64] = "u8", [DTYPE_BOOL] = "b1", [DTYPE_BF16] = "V2",
};

struct header {
    enum dtype dtype;
    struct shape shape;
    bool has_shape;
    bool is_big_endian;
    bool is_fortran;
};

/* The header is a Python dictionary, and has no terminator. */
struct scanner {
    const char *next;
    const char *end;
};

struct word {
    char text[24];
};

static bool accept_token(struct scanner *scanner, const char *token)
{
    size_t length = strlen(token);

    while (scanner->next < scanner->end && isspace((unsigned char)*scanner->next))
        scanner->next++;
    if ((size_t)(scanner->end - scanner->next) < length || memcmp(scanner->next, token, length) != 0)
        return false;
    scanner->next += length;
    return true;
}

static status *damaged(const char *expected)
{
    return INVALID("its header is damaged: expected %s", expected);
}

static status *read_quoted(struct scanner *scanner, struct word *out_word)
{
    if (!accept_token(scanner, "'") && !accept_token(scanner, "\""))
        return damaged("a string");

    const char *close = memchr(scanner->next, scanner->next[-1], (size_t)(scanner->end - scanner->next));

    if (!close)
        return damaged("the end of a string");
    *out_word = (struct word){ 0 };
    memcpy(out_word->text, scanner->next, MIN((size_t)(close - scanner->next), sizeof out_word->text - 1));
    scanner->next = close + 1;
    return NULL;
}

static status *read_type(struct scanner *scanner, struct header *header)
{
    struct word word;

    if (accept_token(scanner, "["))
        return UNSUPPORTED("it holds a structured array; save one field of it");
    TRY(read_quoted(scanner, &word));

    const char *code = word.text + (word.text[0] && strchr("<>|=", word.text[0]));

    header->is_big_endian = word.text[0] == '>';
    for (header->dtype = 0; header->dtype < DTYPE_COUNT; header->dtype++)
        if (type_codes[header->dtype] && strcmp(type_codes[header->dtype], code) == 0)
            return NULL;
    if (*code == 'O')
        return UNSUPPORTED("it holds pickled Python objects; save an array of numbers");
    return UNSUPPORTED("its element type is \"%s\"; expected floats, integers or booleans", word.text);
}

static status *read_dimension(struct scanner *scanner, int64_t *out_dim)
{
    const char *start = scanner->next;

    for (*out_dim = 0; scanner->next < scanner->end && isdigit((unsigned char)*scanner->next);
         scanner->next++) {
        *out_dim = *out_dim * 10 + (*scanner->next - '0');
        if (*out_dim > SHAPE_MAX_ELEMENTS)
            return TOO_LARGE("a dimension is over the limit of %" PRId64, SHAPE_MAX_ELEMENTS);
    }
    if (scanner->next == start)
        return damaged("a dimension");
    accept_token(scanner, "L"); /* As Python 2 wrote it. */
    return NULL;
}

static status *read_shape(struct scanner *scanner, struct shape *shape)
{
    if (!accept_token(scanner, "("))
        return damaged("a shape");
    for (shape->rank = 0; !accept_token(scanner, ")"); accept_token(scanner, ",")) {
        if (shape->rank == SHAPE_MAX_RANK)
            return TOO_LARGE("its rank is over the limit of %d", SHAPE_MAX_RANK);
        TRY(read_dimension(scanner, &shape->dims[shape->rank++]));
    }
    return shape_check(shape);
}

static status *read_entry(struct scanner *scanner, struct header *header)
{
    struct word key;

    TRY(read_quoted(scanner, &key));
    if (!accept_token(scanner, ":"))
        return damaged("a colon");
    if (strcmp(key.text, "descr") == 0)
        return read_type(scanner, header);
    if (strcmp(key.text, "shape") == 0) {
        header->has_shape = true;
        return read_shape(scanner, &header->shape);
    }
    if (strcmp(key.text, "fortran_order") != 0)
        return damaged("descr, fortran_order or shape");
    header->is_fortran = accept_token(scanner, "True");
    return header->is_fortran || accept_token(scanner, "False") ? NULL : damaged("True or False");
}

static status *read_header(struct scanner scanner, struct header *header)
{
    if (!accept_token(&scanner, "{"))
        return damaged("a dictionary");
    for (; !accept_token(&scanner, "}"); accept_token(&scanner, ","))
        TRY(read_entry(&scanner, header));
    return header->dtype && header->has_shape ? NULL : damaged("both descr and shape");
}

bool npy_may_start(const void *start, size_t bytes)
{
    return memcmp(start, MAGIC, MIN(bytes, (size_t)MAGIC_BYTES)) == 0;
}

static status *find_header(const char *file, size_t file_bytes, struct scanner *out_scanner)
{
    REQUIRE(file_bytes < 2 || memcmp(file, "PK", 2) != 0,
            "it is a zip archive, such as .npz; unzip it, or write one array with numpy.save()");
    REQUIRE(file_bytes >= VERSION_END && npy_may_start(file, file_bytes),
            "it is not a .npy file; write one with numpy.save()");

    int version = (unsigned char)file[MAGIC_BYTES];
    size_t start = VERSION_END + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    uint32_t header_bytes = 0;

    if (version < 1 || version > 3)
        return UNSUPPORTED("its format version is %d; expected 1 to 3", version);
    if (file_bytes >= start)
        memcpy(&header_bytes, file + VERSION_END, start - VERSION_END);
    REQUIRE(file_bytes >= start + header_bytes, "it is cut short within its header");
    *out_scanner = (struct scanner){ file + start, file + start + header_bytes };
    return NULL;
}

/* In Fortran's order the first index changes fastest. */
static void copy_from_fortran(const char *from, const struct shape *shape, size_t item_bytes, char *to)
{
    int64_t index[SHAPE_MAX_RANK] = { 0 };
    int64_t strides[SHAPE_MAX_RANK];
    int64_t position = 0;

    for (int axis = 0; axis < shape->rank; axis++)
        strides[axis] = shape_product(shape, 0, axis);
    for (int64_t left = shape_count(shape); left > 0; left--, to += item_bytes) {
        memcpy(to, from + position * item_bytes, item_bytes);
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            position += strides[axis];
            if (++index[axis] < shape->dims[axis])
                break;
            position -= strides[axis] * index[axis];
            index[axis] = 0;
        }
    }
}

static void swap_bytes(char *data, size_t bytes, size_t item_bytes)
{
    for (char *item = data; item < data + bytes; item += item_bytes) {
        for (char *low = item, *high = item + item_bytes - 1; low < high; low++, high--) {
            char byte = *low;

            *low = *high;
            *high = byte;
        }
    }
}

status *npy_decode(const void *file, size_t file_bytes, struct npy_array *out_array)
{
    struct header header = { 0 };
    struct scanner scanner = { 0 };

    TRY(find_header(file, file_bytes, &scanner));
    TRY(read_header(scanner, &header));

    size_t present_bytes = file_bytes - (size_t)(scanner.end - (const char *)file);
    size_t bytes = shape_bytes(&header.shape, header.dtype);
    char *data;

    REQUIRE(bytes <= present_bytes, "it is cut short: %s %s takes %zu bytes, and it has %zu",
            dtype_name(header.dtype), shape_text(&header.shape).text, bytes, present_bytes);
    TRY_ALLOC(data = malloc(MAX(bytes, 1)));
    if (header.is_fortran)
        copy_from_fortran(scanner.end, &header.shape, dtype_size(header.dtype), data);
    else
        memcpy(data, scanner.end, bytes);
    if (header.is_big_endian)
        swap_bytes(data, bytes, dtype_size(header.dtype));
    *out_array = (struct npy_array){ header.dtype, header.shape, data };
    return NULL;
}

void npy_array_fini(struct npy_array *array)
{
    free(TAKE(array->data));
}

void npy_append_header(struct text *text, enum dtype dtype, const struct shape *shape)
{
    size_t start = text->length;
    uint16_t header_bytes = 0;

    text_append(text, MAGIC "\1\0", VERSION_END);
    text_append(text, &header_bytes, sizeof header_bytes);
    text_printf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                dtype_size(dtype) == 1 ? '|' : '<', type_codes[dtype]);
    for (int axis = 0; axis < shape->rank; axis++)
        text_printf(text, "%s%" PRId64, axis ? ", " : "", shape->dims[axis]);
    text_printf(text, "%s), }", shape->rank == 1 ? "," : "");

    size_t used_bytes = text->length - start;
    size_t total_bytes = align_up(used_bytes + 1, HEADER_ALIGNMENT);

    text_printf(text, "%*s", (int)(total_bytes - used_bytes), "\n");
    header_bytes = (uint16_t)(total_bytes - VERSION_END - sizeof header_bytes);
    if (!text->failed)
        memcpy(text->data + start + VERSION_END, &header_bytes, sizeof header_bytes);
}
