/* The row kernels that turn a client's entries into block CSR, and that inspect the result. As in multigrid.h, their
 * threads are independent, and every pointer is to device memory. */
#ifndef KERNELS_ASSEMBLY_H
#define KERNELS_ASSEMBLY_H

#include "kernels/arithmetic.h"

/* The position of `wanted` in an ascending list without duplicates, or -1. */
EVERYWHERE int32_t position_in(const int64_t *list, int32_t count, int64_t wanted)
{
    if (!count || wanted < list[0] || wanted > list[count - 1])
        return -1;
    if (list[count - 1] - list[0] == count - 1)
        return (int32_t)(wanted - list[0]);
    int32_t at = 0;
    for (int32_t left = count; left > 1; left -= left / 2)
        at += list[at + left / 2] <= wanted ? left / 2 : 0;
    return list[at] == wanted ? at : -1;
}

/* The numbers of a rank's block rows: `list`, which ascends, or if that is NULL, consecutive ones from `first`. */
typedef struct {
    int32_t count;
    int64_t first;
    const int64_t *list;
} RowSet;

EVERYWHERE int64_t row_number(const RowSet *set, int64_t local)
{
    return set->list ? set->list[local] : set->first + local;
}

/* -1 for another rank's row. */
EVERYWHERE int32_t row_position(const RowSet *set, int64_t global)
{
    if (set->list)
        return position_in(set->list, set->count, global);
    return global >= set->first && global < set->first + set->count ? (int32_t)(global - set->first) : -1;
}

/* Indices are int32_t if `narrow`, and else int64_t. */
EVERYWHERE size_t index_size(bool narrow) { return narrow ? sizeof(int32_t) : sizeof(int64_t); }

EVERYWHERE int64_t index_at(const void *indices, bool narrow, int64_t at)
{
    return narrow ? ((const int32_t *)indices)[at] : ((const int64_t *)indices)[at];
}

EVERYWHERE void store_index(void *indices, bool narrow, int64_t at, int64_t index)
{
    if (narrow)
        ((int32_t *)indices)[at] = (int32_t)index;
    else
        ((int64_t *)indices)[at] = index;
}

/* A copy of the indices of a MatrixEntries. A thread takes one segment of consecutive entries, so that neither long nor
 * empty rows unbalance the work. */
typedef struct {
    int32_t count, segment;
    bool narrow;
    int base;
    const void *row, *column, *row_start;
    int32_t row_count;
    int64_t first_row, first_offset;
} EntryIndices;

EVERYWHERE int32_t segments_of(int32_t count, int32_t segment)
{
    return (int32_t)(((int64_t)count + segment - 1) / segment);
}

/* Zero at first. A position p is noted as INT32_MAX - p, so that an atomic maximum finds the first. */
typedef struct {
    int32_t first_bad;
    int32_t misplaced; /* some entry is in another rank's row */
    int32_t unordered; /* the entries do not ascend by row and column, or lack a diagonal */
} EntryStatus;

/* For each row: notes a pointer that exceeds the next. */
typedef struct {
    EntryIndices entries;
    EntryStatus *status;
} PointerCheck;

/* For each segment: COO in 64 bits, from the same base. */
typedef struct {
    EntryIndices entries;
    int64_t *row, *column;
} Expansion;

/* How a rank's entries fit its rows. */
typedef struct {
    RowSet rows;
    int64_t dimension; /* indices run from 0 to dimension - 1 */
    int ratio;         /* block size / entry size */
} EntryFrame;

/* For each segment: notes the first index out of range, and whether the entries are block CSR already. */
typedef struct {
    EntryIndices entries;
    EntryFrame frame;
    EntryStatus *status;
    int32_t *foreign;   /* for each segment, its entries in other ranks' columns; or NULL if there can be none */
    int32_t *row_start; /* right if the entries are in order, and none is foreign */
} EntryCheck;

typedef struct {
    int32_t row, entry;
    int64_t column; /* global */
} ForeignEntry;

/* For each segment of entries that are in order: writes the interior part, and lists the rest. */
typedef struct {
    EntryIndices entries;
    RowSet rows;
    const int32_t *foreign_before; /* or NULL for zeros */
    int32_t *row_start, *column;
    int32_t *order; /* the entry of each block, or NULL */
    ForeignEntry *foreign;
} Placement;

/* A key is (local block row, global block column, position in the block), and its value the entry's position. After the
 * entries comes a key for each diagonal block, with the value -1. */
typedef struct {
    EntryIndices entries;
    EntryFrame frame;
    int column_bits, element_bits;
    int32_t count;
    uint64_t *keys;
    int32_t *values;
} SortKeys;

/* For each segment of the sorted keys: lists the distinct blocks as COO from 0, and the GatherMap of their values.
 * While `source` is NULL it only counts, into the arrays that must then be scanned. */
typedef struct {
    SortKeys sorted;
    int32_t *blocks_before, *lists_before, *duplicates_before;
    bool narrow;
    void *row, *column;
    int32_t *source, *duplicate_start, *duplicate_source;
} Merge;

/* For each block: its `width` items in `to` are those of block order[k] in `from`; or -1, if `from` is NULL. */
typedef struct {
    int width;
    const int32_t *order, *from;
    int32_t *to;
} SourceCopy;

/* For each row of a part: adds a hash of each global column, so that the order does not matter. */
typedef struct {
    LocalMatrix part;
    RowSet columns;
    uint64_t *hash;
} RowHashes;

/* For each row but the last: sets `*found` if the next has the same hash. */
typedef struct {
    const uint64_t *hash;
    int32_t *found;
} EqualNeighbours;

enum { MAX_WALK_DEGREE = 32, MAX_WALKS = (MAX_WALK_DEGREE + 1) * (MAX_WALK_DEGREE + 1) };

/* Some rows of an interior part. */
typedef struct {
    Pattern a;
    int32_t count;
    const int32_t *row;
    int32_t *length; /* sample_lengths, for each sampled row */
    /* sample_blocks, for each position: row k has the positions start[k] up to start[k + 1]. They are its diagonal
     * block, and then each other block with its transposed entry, or -1 if that is not stored. */
    const int32_t *start;
    int32_t *position;
    /* sample_walks, for each sampled row: MAX_WALKS places for 1 + the end of each walk of up to two steps. It leaves
     * out rows with more than MAX_WALK_DEGREE neighbours. */
    int32_t *ends;
} RowSample;

/* x_i = u_i / sqrt(row_norms[i]), or 0 in a row of zeros; u_i in [-1, 1) is a hash of seed + i. */
typedef struct {
    const double *row_norms;
    int64_t seed;
    double *x;
} ScaledNoise;

typedef struct {
    uint8_t component, node_size;
} RowPlace;

/* A rigid-body mode's value in a row: constant + slope * (point[axis] - centre). */
typedef struct {
    double constant, slope, centre;
    int axis;
} ModeTerm;

/* One mode, in the rows from the global row `first` on. */
typedef struct {
    int64_t first;
    int rows_per_point, stride;
    const double *points;   /* from that of row `first` on, with `stride` numbers each */
    const RowPlace *places; /* NULL if all nodes are of the largest size */
    int largest_node;
    const ModeTerm *terms; /* at (node_size - 1) * largest_node + component */
    int parts;             /* 2 for complex numbers */
    double *values;
} ModeValues;

#define ASSEMBLY_ROW_KERNELS(X)                                                                                        \
    X(check_pointers, PointerCheck)                                                                                    \
    X(expand_entries, Expansion)                                                                                       \
    X(check_entries, EntryCheck)                                                                                       \
    X(place_entries, Placement)                                                                                        \
    X(entry_keys, SortKeys)                                                                                            \
    X(diagonal_keys, SortKeys)                                                                                         \
    X(merge_keys, Merge)                                                                                               \
    X(copy_sources, SourceCopy)                                                                                        \
    X(hash_rows, RowHashes)                                                                                            \
    X(find_equal_neighbours, EqualNeighbours)                                                                          \
    X(sample_lengths, RowSample)                                                                                       \
    X(sample_blocks, RowSample)                                                                                        \
    X(sample_walks, RowSample)                                                                                         \
    X(scaled_noise, ScaledNoise)                                                                                       \
    X(evaluate_mode, ModeValues)

typedef struct AssemblyOps {
    ASSEMBLY_ROW_KERNELS(ROW_KERNEL_SLOT)
} AssemblyOps;

#define ASSEMBLY_STEP(backend, name, ...) (backend)->ops->assembly->name(backend, __VA_ARGS__)

#endif
