/* MRotaryEmbedding. A token has three positions, in time, height and width, and each angle follows one. */
#include "engine/ops/shape_formula.h"

enum {
    STREAMS = 3,
    MAX_ANGLES = 1 << 20,
};

static int64_t stream_of(const int64_t *sections, bool interleaved, int64_t angle)
{
    if (interleaved)
        return angle / STREAMS < sections[angle % STREAMS] ? angle % STREAMS : 0;
    return (angle >= sections[0]) + (angle >= sections[0] + sections[1]);
}

/* [batch, tokens, angles] of a cache, where `positions` has the position for each of those. */
static struct value *look_up(struct builder *builder, struct value *cache, struct value *positions)
{
    struct value *rows =
        BUILD_ON_AXIS(builder, "GatherElements", 0, cache, BUILD_ON_AXIS(builder, "Flatten", 2, positions));

    return build_scaled(builder, build_reshape_like(builder, rows, positions),
                        node_float(builder->anchor, "scale", 1));
}

static status *expand(struct node *node)
{
    struct ints sections = node_ints(node, "mrope_section");
    int64_t layout = node_int(node, "mrope_layout", 0);
    SCOPED(free) int64_t *streams = NULL;
    int64_t angles = 0;

    REQUIRE(layout == 0 || layout == 1, "mrope_layout must be 0 or 1");
    REQUIRE(sections.count == STREAMS, "mrope_section has %zu items; expected 3", sections.count);
    for (size_t index = 0; index < STREAMS; index++) {
        REQUIRE(sections.items[index] >= 0 && sections.items[index] <= MAX_ANGLES,
                "mrope_section is out of range");
        angles += sections.items[index];
    }
    REQUIRE(angles > 0, "mrope_section has no angles");
    TRY_ALLOC(streams = calloc((size_t)angles, sizeof *streams));
    for (int64_t angle = 0; angle < angles; angle++)
        streams[angle] = stream_of(sections.items, layout == 1, angle);

    struct builder builder = builder_at(node);
    struct value *positions =
        BUILD_ON_AXIS(&builder, "Gather", 2, build_transpose(&builder, node->inputs[1], INTS(1, 2, 0)),
                      build_ints(&builder, (struct ints){ streams, (size_t)angles }));
    struct value *cosines = look_up(&builder, node->inputs[2], positions);
    struct value *sines = look_up(&builder, node->inputs[3], positions);
    struct value *result = BUILD(&builder, "RotaryEmbedding", node->inputs[0], cosines, sines);
    build_inherit_attributes(&builder);
    return BUILD_REPLACE(&builder, result);
}

OP_ROWS(
    { DOMAIN_MICROSOFT, "MRotaryEmbedding", 1, 1, FORMULA(4, 4, expand),
      "interleaved is_packed_batching=0 mrope_layout mrope_section num_heads rotary_embedding_dim scale" });
