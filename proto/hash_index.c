#include "proto/hash_index.h"

#include <stdlib.h>

enum { MAX_LOAD = 2 };

/* Fibonacci hashing: the top bits of key * 2^64 / golden ratio. */
static size_t bucket_number(uint64_t key, int bits) { return (key * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - bits); }

static void link_node(HashIndex *index, HashNode *node)
{
    node->link = index->bits ? &index->buckets[bucket_number(node->key, index->bits)] : &index->only_bucket;
    if ((node->next = *node->link))
        node->next->link = &node->next;
    *node->link = node;
}

static void resize(HashIndex *index, int bits)
{
    HashNode **buckets = bits ? calloc((size_t)1 << bits, sizeof(HashNode *)) : NULL;
    if (bits && !buckets)
        return;
    const HashIndex old = *index;
    *index = (HashIndex){buckets, NULL, bits, old.count};
    for (size_t bucket = 0; bucket < (size_t)1 << old.bits; bucket++)
        for (HashNode *node = old.bits ? old.buckets[bucket] : old.only_bucket, *next; node; node = next) {
            next = node->next;
            link_node(index, node);
        }
    free(old.buckets);
}

void hash_insert(HashIndex *index, HashNode *node, uint64_t key)
{
    if (++index->count > (size_t)MAX_LOAD << index->bits)
        resize(index, index->bits + 2);
    node->key = key;
    link_node(index, node);
}

void hash_remove(HashIndex *index, HashNode *node)
{
    if (!node->link)
        return;
    if ((*node->link = node->next))
        node->next->link = node->link;
    node->link = NULL;
    if (--index->count <= ((size_t)1 << index->bits) / 16 && index->bits)
        resize(index, index->count ? index->bits - 2 : 0);
}

static HashNode *first_with_key(HashNode *node, uint64_t key)
{
    while (node && node->key != key)
        node = node->next;
    return node;
}

HashNode *hash_find(const HashIndex *index, uint64_t key)
{
    return first_with_key(index->bits ? index->buckets[bucket_number(key, index->bits)] : index->only_bucket, key);
}

HashNode *hash_find_next(const HashNode *node) { return first_with_key(node->next, node->key); }

/* FNV-1a. */
uint64_t hash_text(uint64_t scope, const char *text)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325) ^ scope;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001B3);
    return hash;
}
