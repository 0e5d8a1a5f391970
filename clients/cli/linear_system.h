/* A system as the tool holds it: square and in blocks. A complex value is two doubles. */
#ifndef CLI_LINEAR_SYSTEM_H
#define CLI_LINEAR_SYSTEM_H

#include "clients/cli/entries.h"

enum { MAX_BLOCK = 256 };

typedef struct {
    int64_t block_rows, block_size;
    bool is_complex;
    int64_t *row_start;
    int32_t *column;
    double *values; /* each block row by row */
} BlockMatrix;

static inline int block_matrix_width(const BlockMatrix *a) { return a->is_complex ? 2 : 1; }
static inline int64_t block_matrix_rows(const BlockMatrix *a) { return a->block_rows * a->block_size; }
static inline int64_t block_matrix_blocks(const BlockMatrix *a) { return a->row_start[a->block_rows]; }
static inline int64_t block_matrix_values(const BlockMatrix *a)
{
    return block_matrix_blocks(a) * a->block_size * a->block_size;
}
static inline double *block_matrix_block(const BlockMatrix *a, int64_t k)
{
    return a->values + k * a->block_size * a->block_size * block_matrix_width(a);
}

/* Groups sorted entries, of a square matrix, into blocks of `block_size` of them. */
bool block_matrix_from_entries(BlockMatrix *a, const Entries *entries, int64_t block_size, bool as_complex);

/* Adds A x, or with `transpose` A^T x, to y. */
void block_matrix_multiply_add(const BlockMatrix *a, bool transpose, const double *x, double *y);

typedef struct {
    int64_t length; /* in doubles */
    int64_t count;
    bool is_complex;
    double *values; /* one vector after another */
} Vectors;

typedef struct {
    BlockMatrix matrix;
    BlockMatrix pc_matrix; /* optional, like all that follows `rhs` */
    int index_base;
    const char *rhs_origin; /* "file", "matrix file", "model" or "A*1" */
    bool file_has_rhs;      /* the matrix's file holds one, or may */
    Vectors rhs, guess, cpr_weights;
    int64_t variable_block_count, row_range_count;
    int32_t *variable_block_sizes, *fields;
    int64_t *row_ranges;
    int64_t point_count;
    int32_t dimension;
    double *coordinates; /* one point after another */
} LinearSystem;

void linear_system_free(LinearSystem *system);

#endif
