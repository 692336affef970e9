/* Makes inputs that a model accepts, from what it declares and what the user says. */
#pragma once

#include "base/shape.h"
#include "client/include/inferd.h"

#include <cjson/cJSON.h>

struct input_maker;

/* One request's inputs, in the model's order. Zeroed storage is empty. */
struct inputs {
    struct inferd_value *values;
    size_t count;
    struct made_input *storage;
};

/* `ports` is the "inputs" array of a model's info, and must outlive the maker and its inputs. A dimension
 * that is not a number of 0 or more is dynamic. */
status *input_maker_new(const cJSON *ports, struct input_maker **out_maker);
void input_maker_free(struct input_maker *maker);
DEFINE_SCOPED(struct input_maker *, input_maker_free)

/* Takes "NAME=1x128", where each dimension may be a range such as 4..32. "NAME=" may be left out if the model
 * has one input. STATUS_NOT_FOUND means that the model has no such input. */
status *input_maker_set_shape(struct input_maker *maker, const char *argument);

/* Takes "NAME=FILE.npy", likewise. The maker keeps the data, and must outlive the inputs. */
status *input_maker_set_file(struct input_maker *maker, const char *argument);

/* Leaves out the optional inputs that have no file, and fails for any other, so that nothing is made up. */
status *input_maker_require_files(struct input_maker *maker);

/* Whether some dimension is a range. */
bool input_maker_varies(const struct input_maker *maker);

/* Draws the ranges, keeps dimensions of one name in step, and gives the other dynamic ones a usual size. */
status *input_maker_make(const struct input_maker *maker, uint64_t *random_state, struct inputs *out_inputs);
void inputs_fini(struct inputs *inputs);

/* Any state will do as a seed. */
uint64_t random_next(uint64_t *state);
