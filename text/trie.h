/* Strings to numbers, searched a character at a time. Nodes lie in breadth-first order, so a node's children
 * are one sorted run, which ends where the next node's begin. That takes 12 bytes a node, and no file can
 * make a search slow. */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "text/characters.h"

#define TRIE_NONE UINT32_MAX /* No such node, or no value. */

enum {
    TRIE_ROOT = 0,
    /* Of a key that is searched for from every position of a text, which multiplies the time. */
    TRIE_MAX_SEARCHED_KEY_BYTES = 1024,
};

struct trie_node {
    uint32_t code;
    uint32_t children;
    uint32_t value;
};

struct trie {
    const struct trie_node *nodes;
    uint32_t ascii_children[128]; /* Of the root, where most searches fail or begin. */
};

/* Zeroed storage is empty. */
struct trie_builder {
    struct text bytes;
    struct trie_key *keys;
    size_t count;
    size_t capacity;
    size_t longest_bytes;
};

void trie_builder_fini(struct trie_builder *builder);

/* `key` is valid UTF-8. Of equal keys, the last counts. */
status *trie_builder_add(struct trie_builder *builder, const struct text *key, uint32_t value);
status *trie_build(struct trie_builder *builder, struct arena *arena, struct trie *out_trie);

static inline uint32_t trie_child(const struct trie *trie, uint32_t parent, uint32_t code)
{
    if (parent == TRIE_ROOT && code < 128)
        return trie->ascii_children[code];
    if (parent == TRIE_NONE)
        return TRIE_NONE;

    uint32_t child = trie->nodes[parent].children;
    uint32_t left = trie->nodes[parent + 1].children - child;

    for (; left > 1; left -= left / 2)
        child += trie->nodes[child + left / 2].code <= code ? left / 2 : 0;
    return left && trie->nodes[child].code == code ? child : TRIE_NONE;
}

static inline uint32_t trie_value(const struct trie *trie, uint32_t node)
{
    return node == TRIE_NONE ? TRIE_NONE : trie->nodes[node].value;
}

/* The node that is reached from `node` by valid UTF-8, or by characters. */
uint32_t trie_walk(const struct trie *trie, uint32_t node, const char *text, size_t bytes);
uint32_t trie_walk_span(const struct trie *trie, uint32_t node, struct span span);

static inline uint32_t trie_find(const struct trie *trie, const char *text, size_t bytes)
{
    return trie_value(trie, trie_walk(trie, TRIE_ROOT, text, bytes));
}

/* The length of the longest start of `span` that leads from `node` to a value, or 0. */
size_t trie_longest(const struct trie *trie, uint32_t node, struct span span, uint32_t *out_value);
