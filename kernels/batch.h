/* Kernels for a batch of right-hand sides, which read the matrix or the factors once for all of them. Each vector gets
 * the bits that the native kernel for one vector gives it. */
#ifndef KERNELS_BATCH_H
#define KERNELS_BATCH_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { MAX_BATCH = 16 };

/* out[c] = Op in[c] for c < count. No two vectors overlap. */
typedef struct {
    int count;
    const double *in[MAX_BATCH];
    double *out[MAX_BATCH];
} Batch;

/* SpmvArgs for each vector, with x = vectors.in[c]. */
typedef struct {
    Batch vectors;
    const double *b[MAX_BATCH];
    double alpha, beta, gamma;
} SpmmArgs;

struct ScaledCsr;

typedef struct BatchOps {
    /* SpMM, for an interior part. */
    void (*spmm)(Spmv *, const Batch *);

    /* Optional. Makes room for batches of up to `capacity` vectors; 0 frees it. A failure is left with the back end. */
    void (*ilu_reserve)(Ilu *, int capacity);
    void (*ilu_apply)(Ilu *, double scale, const Batch *);

    void (*spmm_axpby)(Backend *, const struct ScaledCsr *m, const SpmmArgs *);
} BatchOps;

/* Each back end's parts of that table. */
void cpu_spmm(Spmv *, const Batch *);
void cpu_ilu_apply_batch(Ilu *, double scale, const Batch *);
void cpu_spmm_axpby(Backend *, const struct ScaledCsr *m, const SpmmArgs *);

void gpu_spmm(Spmv *, const Batch *);
void gpu_ilu_reserve(Ilu *, int capacity);
void gpu_ilu_apply_batch(Ilu *, double scale, const Batch *);
void gpu_spmm_axpby(Backend *, const struct ScaledCsr *m, const SpmmArgs *);

#ifdef __cplusplus
}
#endif

#endif
