/* Which tokens' rows each step of a transformer must compute. See docs/developing/padding.md.
 *
 * The plan proves the structure: which steps keep tokens apart, and which rows the rest read. It leaves
 * links, each of which says what one step needs of another. The run reads the values: its first steps make
 * the masks, and then a survey follows the links from the outputs back, and fills a set of tokens for each
 * step. So the spelling of a mask does not matter, and a new mask needs no new plan.
 *
 * Tensors keep their padded layout. A row that is skipped holds whatever its memory held, which may be
 * another request's bytes. What is read is therefore decided by the sets alone, and never again by a mask
 * that a client could be rewriting. */
#pragma once

#include "engine/ops/attention/spans.h"
#include "engine/plan/plan.h"
#include "engine/plan/tokens.h"

struct walk;

/* A set has a byte of these for each token. */
enum {
    TOKEN_NEEDED = 1,
    TOKEN_READ = 2, /* Though its value cannot matter. If it is not needed, it is zeroed. */
};

enum {
    SET_ALL,
    SET_UNPADDED, /* With PADDING_SKIP, the tokens that some query sees. */
    SET_FIRST_FREE,
};

enum link_kind {
    /* These depend on no other set, and can reach across texts. */
    LINK_VIEW,    /* `to` gains the tokens of a view. */
    LINK_PICKED,  /* Those of the view that a Gather's indices name. */
    LINK_NONZERO, /* Those at which a tensor is not zero, */
    LINK_ZERO,    /* or at which it is. */

    /* These are followed in order, for each text by itself. */
    LINK_SEEN,    /* The keys that an attention shows to any query. */
    LINK_SAME,    /* All of `from`. */
    LINK_OUTPUT,  /* The same, if the run wants the output `input`. */
    LINK_GATED,   /* Those of `from` that are in `other` too. The rest of `from` is read. */
    LINK_SPANNED, /* All of `from`, and those between them are read. */
    LINK_KEYS,    /* The keys that an attention shows to the queries in `from`. */
};

struct link {
    enum link_kind kind;
    size_t from;
    size_t to;
    size_t other;
    const struct op_call *call; /* Of the Gather or the attention, without data. */
    size_t input;               /* Among the survey's: the indices, the tensor, or the attention's first. */
    struct token_map map;
    const struct shape *shape;
    size_t spans;         /* Which of the table's, for LINK_KEYS. */
    bool is_masked;       /* Else LINK_KEYS only notes the queries. */
    size_t twin_distance; /* Back to a LINK_KEYS with the same mask, or 0. */
};

/* How a step leaves rows out. */
enum skipping {
    SKIP_NOTHING, /* It turns skipped rows into others that nothing reads. */
    SKIP_ROWS,    /* A unit is a part of one token. */
    SKIP_TILES,   /* A unit is a tile of a walk, which can cover several. */
    SKIP_PRODUCT, /* The needed rows are stacked, as those of merged runs are. */
    SKIP_ATTENTION,
};

struct step_rows {
    enum skipping skipping;
    size_t set;
    struct token_layout layout; /* Of its result. */
    const struct walk *walk;
    size_t spans;
    bool clears_read;     /* The rows with TOKEN_READ alone are zeroed after it. */
    bool clears_unneeded; /* All rows that are not needed are. */
};

/* An output whose padded rows are zeroed at the end. */
struct padded_output {
    const struct storage *storage;
    struct token_layout layout;
};

struct demand {
    struct token_grid grid;
    struct storage *table; /* The survey's result. */
    size_t set_count;
    size_t span_count;
    const struct link *links;
    size_t link_count;
    size_t first_checked; /* The survey's inputs from this one on are floats that enter the padded rows. */
    struct padded_output *outputs;
    size_t output_count;
};

/* The table is this, then the spans, then the sets. */
struct demand_table {
    /* Skipped rows might have reached a result after all, so all rows are computed. */
    _Alignas(BUFFER_ALIGNMENT) atomic_bool doubted;
};

/* One for each text. */
static inline struct attend_span *demand_spans(const struct demand *demand, struct demand_table *table,
                                               size_t index)
{
    return (struct attend_span *)(table + 1) + index * (size_t)demand->grid.texts;
}

static inline uint8_t *demand_set(const struct demand *demand, struct demand_table *table, size_t index)
{
    return (uint8_t *)demand_spans(demand, table, demand->span_count) +
           index * (size_t)token_count(demand->grid);
}

static inline size_t demand_table_bytes(const struct demand *demand)
{
    return sizeof(struct demand_table) +
           demand->span_count * (size_t)demand->grid.texts * sizeof(struct attend_span) +
           demand->set_count * (size_t)token_count(demand->grid);
}

/* The step that fills the table. Its state is the demand. Its params are the run's: a bool for each output
 * of the model, true if it is wanted. */
extern const struct op op_survey;
