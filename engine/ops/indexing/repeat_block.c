/* NGramRepeatBlock gives minus infinity to each token that would complete an n-gram that the text has had. */
#include "engine/ops/shape_formula.h"

#include <math.h>

static status *expand(struct node *node)
{
    int64_t size = node_int(node, "ngram_size", 0);

    REQUIRE(size > 0, "ngram_size must be positive");

    /* With a token that no text has in front, even the shortest text has whole n-grams. */
    struct builder builder = builder_at(node);
    struct value *text =
        BUILD(&builder, "Pad", node->inputs[0], build_ints(&builder, INTS(0, size - 1, 0, 0)),
              build_scalar(&builder, DTYPE_I64, -1));
    struct value *ngrams = build_with_int(&builder, "Unfold", "size", size, VALUES(text));
    struct value *newest = build_slice(&builder, ngrams, 1, -1, AXES_END, 1);
    struct value *same = BUILD(&builder, "Equal", build_slice(&builder, ngrams, 2, 0, -1, 1),
                               build_slice(&builder, newest, 2, 1, AXES_END, 1));
    struct value *ceilings =
        BUILD(&builder, "Where", build_reduce(&builder, "ReduceMin", same, 2),
              build_scalar(&builder, DTYPE_F32, -INFINITY), build_scalar(&builder, DTYPE_F32, INFINITY));
    struct value *scores =
        BUILD_ON_AXIS(&builder, "ScatterElements", 1, node->inputs[1], node->inputs[0], ceilings);

    build_set_string(&builder, "reduction", "min");
    return BUILD_REPLACE(&builder, scores);
}

OP_ROWS({ DOMAIN_MICROSOFT, "NGramRepeatBlock", 1, 1, FORMULA(2, 2, expand), "ngram_size" });
