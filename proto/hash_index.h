/* An intrusive hash table with chaining, from 64-bit keys to the structs that embed a HashNode. Keys may repeat.
 * Insertion cannot fail: without memory for more buckets, the chains grow longer. */
#ifndef PROTO_HASH_INDEX_H
#define PROTO_HASH_INDEX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed, it is in no index. */
typedef struct HashNode HashNode;
struct HashNode {
    HashNode *next, **link;
    uint64_t key;
};

/* Zeroed, it is empty. An empty index owns no memory, and only an empty one may be moved. */
typedef struct {
    HashNode **buckets, *only_bucket; /* the second while `bits` is 0 */
    int bits;
    size_t count;
} HashIndex;

void hash_insert(HashIndex *index, HashNode *node, uint64_t key);

/* Ignores a node that is in no index. */
void hash_remove(HashIndex *index, HashNode *node);

/* The nodes with one key, in any order; then NULL. */
HashNode *hash_find(const HashIndex *index, uint64_t key);
HashNode *hash_find_next(const HashNode *node);

/* A key for a name, within a scope such as its owner. */
uint64_t hash_text(uint64_t scope, const char *text);

static inline void *hash_node_owner(HashNode *node, size_t offset) { return node ? (char *)node - offset : NULL; }

/* The struct that embeds the node as `field`; NULL for NULL. */
#define HASH_OWNER(node, Type, field) ((Type *)hash_node_owner(node, offsetof(Type, field)))
#define HASH_FIND(index, key, Type, field) HASH_OWNER(hash_find(index, key), Type, field)

/* Declares `item`, and runs it over the structs with this key. The body must not change the index and continue. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type and a declarator */
#define HASH_FOREACH(item, index, key, Type, field)                                                                    \
    for (Type *item = HASH_FIND(index, key, Type, field); (item);                                                      \
         (item) = HASH_OWNER(hash_find_next(&(item)->field), Type, field))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
