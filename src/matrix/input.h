/* A matrix as a client gives it. */
#ifndef MATRIX_INPUT_H
#define MATRIX_INPUT_H

#include <stdbool.h>
#include <stdint.h>

/* What the client declares; the same on every rank. Sizes and positions count its own numbers, real or complex. */
typedef struct {
    int64_t rows;      /* scalar rows, and columns */
    int64_t entries;   /* over all ranks, duplicates included */
    int block_size;    /* of the stored matrix; 1 for none */
    int entry_size;    /* an entry is a square block of this size: 1 (CSR, COO) or block_size (BSR) */
    bool column_major; /* the order of the values within such a block */
    int index_base;    /* 0 or 1: the client's numbering, for the indices and for every message */
    bool is_complex;   /* each value of the matrix and of its vectors is a pair (re, im) */

    int64_t variable_block_count; /* 0: the blocks are of block_size or, if that is 1, found from the pattern */
    int node_size;                /* the rows for each point of the coordinates, if the upload brings any; or 0 */
    int row_range_count;          /* 0: the daemon partitions */
} MatrixShape;

/* The real numbers in one of the client's. */
static inline int shape_parts(const MatrixShape *shape) { return shape->is_complex ? 2 : 1; }

/* One rank's share of an upload. Any rank may hold any entries, in any order. Duplicates add up in the order of rank,
 * then of position. Nothing needs an exchange if each rank has just the entries of its input range: the client's row
 * range, or else an even share of the block rows, with the remainder on the first ranks.
 *
 * Nothing is checked yet, and the memory may change while it is read: only a copy is checked and used. Indices and
 * values may be in the memory of the matrix's device. */
typedef struct {
    int64_t count;
    int64_t first;            /* the client's position of entry 0, counted from 0, for messages */
    bool narrow;              /* indices and row pointers are int32_t, and not int64_t */
    const void *row, *column; /* in units of entry_size, from index_base */

    /* For CSR, in place of `row`: row_count + 1 pointers. Entry e is in row first_row + i, counted from 0, where
     * row_start[i] <= first_offset + e < row_start[i + 1]. So the first and the last row may be partial. */
    const void *row_start;
    int64_t first_row, row_count, first_offset;

    /* Whole, on every rank, or NULL. */
    const int32_t *variable_block_sizes; /* in scalar rows */
    const int64_t *row_ranges;           /* row_range_count + 1 offsets in scalar rows, from 0 to rows */
} MatrixEntries;

typedef enum { VALUES_FP64, VALUES_FP32 } ValueType;

/* entry_size * entry_size values for each of this rank's entries, in their order. Not yet checked, like those. */
typedef struct {
    const void *data;
    ValueType type;
    bool on_gpu; /* the matrix's own; only its entries' values may be there */
} MatrixValues;

/* Any vectors that span a null space. */
typedef struct {
    bool constants; /* the vector of ones comes before the others */
    int count;
    MatrixValues vectors;   /* this rank's rows of each, one after another */
    const int64_t *offsets; /* of each rank's rows, and the end; NULL if those are its input range */
} NullSpaceInput;

/* The field of each row, not yet checked. Each rank has the labels of any consecutive range of rows. */
typedef struct {
    const int32_t *labels;
    const int64_t *offsets; /* of each rank's range, and the end */
} FieldsInput;

enum { MAX_NODE_SIZE = 16, MAX_NEAR_NULL_VECTORS = 24 };

/* A point for each row, or for each node of up to MAX_NODE_SIZE rows; not yet checked for NaN. Each rank has any
 * consecutive range of them. */
typedef struct {
    int dimension;
    const double *points;
    const int64_t *offsets; /* of each rank's range, and the end */
} CoordinatesInput;

typedef enum { NULL_SPACE, TRANSPOSED_NULL_SPACE, NEAR_NULL_SPACE, NULL_SPACE_KINDS } NullSpaceKind;

/* All wells, the same on every rank, and not yet checked. B and C have a block of sizes[w] x block_size for each
 * perforation, and D a square of sizes[w] for each well. */
typedef struct {
    int64_t count, perforations, coupling_values, d_values; /* the lengths of the arrays; each below 2^31 */
    const int32_t *sizes, *perforation_counts;
    const int64_t *cells; /* block rows, from index_base */
    const double *b, *c, *d;
    bool column_major;
} WellsInput;

#endif
