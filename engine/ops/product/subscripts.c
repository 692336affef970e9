#include "engine/ops/product/subscripts.h"

#include <string.h>

label_set subscripts_labels(const struct subscripts *subscripts)
{
    label_set labels = 0;

    for (const char *label = subscripts->text; *label; label++)
        labels |= label_bit(*label);
    return labels;
}

void subscripts_append(struct subscripts *subscripts, char subscript)
{
    size_t length = strlen(subscripts->text);

    subscripts->text[length] = subscript;
    subscripts->text[length + 1] = '\0';
}

/* Stops at a comma, an arrow or the end. */
static status *parse_term(const char **cursor, struct subscripts *out_term)
{
    *out_term = (struct subscripts){ 0 };
    for (; **cursor && **cursor != ',' && strncmp(*cursor, "->", 2) != 0; ++*cursor) {
        if (**cursor == ' ')
            continue;
        if (strncmp(*cursor, "...", 3) == 0) {
            REQUIRE(!strchr(out_term->text, SUBSCRIPT_ELLIPSIS), "a term has two ellipses");
            *cursor += 2;
        } else {
            REQUIRE(label_bit(**cursor), "a label must be a letter");
        }
        REQUIRE(strlen(out_term->text) <= SHAPE_MAX_RANK, "a term has more than %d labels", SHAPE_MAX_RANK);
        subscripts_append(out_term, **cursor);
    }
    return NULL;
}

static label_set repeated_labels(const struct subscripts *terms, size_t count, label_set *out_seen)
{
    label_set repeated = 0;

    *out_seen = 0;
    for (size_t term = 0; term < count; term++) {
        for (const char *label = terms[term].text; *label; label++) {
            repeated |= *out_seen & label_bit(*label);
            *out_seen |= label_bit(*label);
        }
    }
    return repeated;
}

status *equation_parse(const char *text, struct equation *out_equation)
{
    label_set in_inputs;
    label_set in_output;

    for (out_equation->input_count = 0;; text++) {
        REQUIRE(out_equation->input_count < EQUATION_MAX_INPUTS, "it has more than %d operands",
                EQUATION_MAX_INPUTS);
        TRY(parse_term(&text, &out_equation->inputs[out_equation->input_count++]));
        if (*text != ',')
            break;
    }

    label_set repeated = repeated_labels(out_equation->inputs, out_equation->input_count, &in_inputs);
    if (!*text) {
        out_equation->output = (struct subscripts){ { SUBSCRIPT_ELLIPSIS } };
        for (int label = 'A'; label <= 'z'; label++) {
            if (label_bit((char)label) & in_inputs & ~repeated)
                subscripts_append(&out_equation->output, (char)label);
        }
        return NULL;
    }
    text += strlen("->");
    TRY(parse_term(&text, &out_equation->output));
    REQUIRE(!*text, "it has more than one output");
    REQUIRE(!repeated_labels(&out_equation->output, 1, &in_output), "the output repeats a label");
    REQUIRE(!(in_output & ~in_inputs), "the output has a label that no input has");
    return NULL;
}
