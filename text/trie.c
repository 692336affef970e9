#include "text/trie.h"

#include "base/arithmetic.h"
#include "base/array.h"

#include <string.h>

enum {
    MAX_KEYS = 2 << 20,
    MAX_NODES = 8 << 20,
};

struct trie_key {
    uint32_t offset;
    uint32_t bytes;
    uint32_t value;
};

/* The sorted keys below a node, which share their first `depth_bytes`. */
struct subtree {
    uint32_t first;
    uint32_t end;
    uint32_t depth_bytes;
};

void trie_builder_fini(struct trie_builder *builder)
{
    text_fini(&builder->bytes);
    free(builder->keys);
}

status *trie_builder_add(struct trie_builder *builder, const struct text *key, uint32_t value)
{
    if (builder->count == MAX_KEYS)
        return TOO_LARGE("there are more than %d tokens", MAX_KEYS);
    TRY(ARRAY_RESERVE(builder->keys, builder->capacity, builder->count + 1));
    builder->keys[builder->count++] = (struct trie_key){ builder->bytes.length, key->length, value };
    builder->longest_bytes = MAX(builder->longest_bytes, key->length);
    /* With its terminator, so that offsets give the order of arrival even for empty keys. */
    text_append(&builder->bytes, text_string(key), key->length + 1);
    return text_status(&builder->bytes);
}

static int compare_keys(const void *left, const void *right, void *bytes)
{
    const struct trie_key *a = left;
    const struct trie_key *b = right;

    return memcmp((char *)bytes + a->offset, (char *)bytes + b->offset, MIN(a->bytes, b->bytes))
               ?: (int)(a->bytes - b->bytes)
               ?: (int)(a->offset - b->offset);
}

/* Each key adds a node for each character after what it shares with the key before. */
static size_t count_nodes(const struct trie_builder *builder)
{
    struct trie_key previous = { 0 };
    size_t count = 1;

    for (size_t i = 0; i < builder->count; previous = builder->keys[i++]) {
        const char *key = builder->bytes.data + builder->keys[i].offset;
        const char *other = builder->bytes.data + previous.offset;
        bool shared = true;

        for (const char *cursor = key; cursor < key + builder->keys[i].bytes;) {
            shared = shared && cursor < key + previous.bytes;

            uint32_t code = next_code(&cursor);

            shared = shared && next_code(&other) == code;
            count += !shared;
        }
    }
    return count;
}

static void lay_out(const struct trie_builder *builder, struct subtree *subtrees, struct trie_node *nodes)
{
    uint32_t count = 1;

    subtrees[TRIE_ROOT] = (struct subtree){ .end = builder->count };
    for (uint32_t parent = 0; parent < count; parent++) {
        struct subtree below = subtrees[parent];

        nodes[parent].children = count;
        nodes[parent].value = TRIE_NONE;
        for (uint32_t i = below.first; i < below.end; i++) {
            if (builder->keys[i].bytes == below.depth_bytes) {
                nodes[parent].value = builder->keys[i].value;
                continue;
            }

            const char *cursor = builder->bytes.data + builder->keys[i].offset + below.depth_bytes;
            uint32_t code = next_code(&cursor);

            if (count == nodes[parent].children || nodes[count - 1].code != code) {
                nodes[count].code = code;
                subtrees[count++] = (struct subtree){ i, i, below.depth_bytes + code_bytes(code) };
            }
            subtrees[count - 1].end++;
        }
    }
    nodes[count].children = count;
}

status *trie_build(struct trie_builder *builder, struct arena *arena, struct trie *out_trie)
{
    SCOPED(free) struct subtree *subtrees = NULL;
    struct trie_node *nodes;

    if (builder->count)
        qsort_r(builder->keys, builder->count, sizeof *builder->keys, compare_keys, builder->bytes.data);

    size_t count = count_nodes(builder);

    if (count > MAX_NODES)
        return TOO_LARGE("the tokens have more than %d different prefixes", MAX_NODES);
    TRY_ALLOC(subtrees = malloc(count * sizeof *subtrees));
    TRY_ALLOC(nodes = ARENA_NEW(arena, struct trie_node, count + 1));
    lay_out(builder, subtrees, nodes);
    out_trie->nodes = nodes;
    memset(out_trie->ascii_children, 0xff, sizeof out_trie->ascii_children);
    for (uint32_t child = 1; child < nodes[1].children && nodes[child].code < 128; child++)
        out_trie->ascii_children[nodes[child].code] = child;
    return NULL;
}

uint32_t trie_walk(const struct trie *trie, uint32_t node, const char *text, size_t bytes)
{
    for (const char *cursor = text; (size_t)(cursor - text) < bytes && node != TRIE_NONE;)
        node = trie_child(trie, node, next_code(&cursor));
    return node;
}

uint32_t trie_walk_span(const struct trie *trie, uint32_t node, struct span span)
{
    for (size_t i = 0; i < span.count && node != TRIE_NONE; i++)
        node = trie_child(trie, node, span.items[i].code);
    return node;
}

size_t trie_longest(const struct trie *trie, uint32_t node, struct span span, uint32_t *out_value)
{
    size_t length = 0;

    for (size_t i = 0; i < span.count && (node = trie_child(trie, node, span.items[i].code)) != TRIE_NONE;
         i++) {
        if (trie->nodes[node].value != TRIE_NONE) {
            *out_value = trie->nodes[node].value;
            length = i + 1;
        }
    }
    return length;
}
