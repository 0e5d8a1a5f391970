/* An overlapping subdomain for Schwarz methods: a rank's rows and layers of off-rank rows, as one square matrix in
 * global order. Calls are collective. */
#ifndef MATRIX_OVERLAP_H
#define MATRIX_OVERLAP_H

#include "src/matrix/linear_operator.h"
#include "src/matrix/matrix.h"

/* How the rank's own items and the received ones make up one array. */
typedef struct {
    Halo halo;
    GatherMap own, received; /* their places in that array */
} Merger;

typedef struct {
    LocalMatrix matrix;    /* without values if no rank has an overlap */
    const int64_t *global; /* its block rows */
    Merger rows, blocks;
    const int32_t *own_block_place, *received_block_place, *send_indices; /* on the host */
    double *r, *z;                                                        /* for overlap_solve */
} Overlapped;

enum { OVERLAP_AUTO = -1, OVERLAP_ALL_ON_FIRST_RANK = -2 };

/* Adds `layers` layers of neighbours; OVERLAP_AUTO adds up to three, while they are small. All is in `arena`. */
Status overlap_create(const Matrix *a, int layers, Arena *arena, Overlapped *out, Error *err);

static inline const LocalMatrix *overlap_or_interior(const Overlapped *overlap, const Matrix *a)
{
    return overlap->matrix.values ? &overlap->matrix : &a->local.interior;
}

/* The numeric phase: copies a's current values. */
void overlap_refresh(Overlapped *overlap, const Matrix *a);

/* From a vector on a's rows to one on the overlap's, and back. */
void overlap_extend(Overlapped *overlap, const double *x, double *extended);
void overlap_restrict(const Overlapped *overlap, const double *extended, double *x);

/* Restricted additive Schwarz: z gets this rank's own rows of `local` applied to the extended r. */
void overlap_solve(Overlapped *overlap, LinearOperator local, const double *r, double *z);

/* From a number for each of a's blocks to one for each of the overlap's, on the host. They are in `arena`. */
Status overlap_extend_weights(const Overlapped *overlap, const float *weights, Arena *arena, float **extended,
                              Error *err);

#endif
