#include "client/inferctl/guess.h"

#include "base/arithmetic.h"
#include "base/half.h"
#include "client/inferctl/inputs.h"

#include <string.h>

enum {
    USUAL_CHANNELS = 3,
    USUAL_SIDE = 224,
    USUAL_LENGTH = 16,
    USUAL_SAMPLES = 16000,
};

/* The first word that is part of a name decides. */
static const struct {
    const char *word;
    int64_t size;
} sizes_by_name[] = {
    { "batch", 1 },          { "channel", USUAL_CHANNELS }, { "height", USUAL_SIDE },
    { "width", USUAL_SIDE }, { "samples", USUAL_SAMPLES },  { "seq", USUAL_LENGTH },
    { "len", USUAL_LENGTH },
};

static const char *const sound_names[] = { "input_values", "audio", "wav", "speech" };

int64_t guess_size(struct dimension dim)
{
    for (size_t i = 0; dim.axis == 1 && dim.rank == 2 && i < ARRAY_COUNT(sound_names); i++)
        if (strcasestr(dim.input_name, sound_names[i]))
            return USUAL_SAMPLES;
    for (size_t i = 0; dim.name && i < ARRAY_COUNT(sizes_by_name); i++)
        if (strcasestr(dim.name, sizes_by_name[i].word))
            return sizes_by_name[i].size;
    if (dim.axis == 0)
        return 1;
    if (dim.rank == 4)
        return dim.axis == 1 ? USUAL_CHANNELS : USUAL_SIDE;
    return USUAL_LENGTH;
}

/* `whole` serves the integer types, whose low bytes come first. */
static void store(enum dtype dtype, float real, uint64_t whole, void *item)
{
    double wide = real;

    if (dtype == DTYPE_F16)
        whole = f32_to_f16(real);
    else if (dtype == DTYPE_BF16)
        whole = f32_to_bf16(real);
    else if (dtype == DTYPE_F32)
        whole = f32_bits(real);
    else if (dtype == DTYPE_F64)
        memcpy(&whole, &wide, sizeof whole);
    memcpy(item, &whole, dtype_size(dtype));
}

/* Masks and lengths are 1. Other wide integers may be indices, for which only 0 is sure to be in range. */
void guess_values(const char *input_name, enum dtype dtype, int64_t count, uint64_t *random_state,
                  void *out_data)
{
    bool is_one =
        strcasestr(input_name, "mask") || (dtype_is_integer(dtype) && strcasestr(input_name, "len"));
    bool is_pixel = dtype == DTYPE_U8 || dtype == DTYPE_I8;

    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = random_next(random_state);
        char *item = (char *)out_data + i * dtype_size(dtype);

        if (is_one)
            store(dtype, 1, 1, item);
        else
            store(dtype, (float)(bits >> 40) * 0x1p-24F, is_pixel ? bits : 0, item);
    }
}
