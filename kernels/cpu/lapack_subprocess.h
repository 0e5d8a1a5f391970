/* Nothing can interrupt a call of LAPACK, and a factorisation may take minutes. So a long one runs in a process of its
 * own, which a cancellation ends. That process is this program, started anew: forking is not safe with the memory
 * that MPI and the GPU have pinned. */
#ifndef KERNELS_CPU_LAPACK_SUBPROCESS_H
#define KERNELS_CPU_LAPACK_SUBPROCESS_H

#include "kernels/dense.h"

/* A program's `main` calls this first, to allow all that. If it returns true, this process has done its
 * factorisation and must end. */
bool subprocess_main(int argc, char **argv);

typedef enum { FACTOR_LU, FACTOR_QR } Factorisation;

/* Whether the program allows it, and the factorisation of `a` is long enough. */
bool needs_subprocess(Dense a);

/* As lu_factor or qr_factor, with the pivots or tau in `pivots_or_tau`. After a failure, `a` is lost. */
void factor_in_subprocess(Backend *, Factorisation, Dense a, void *pivots_or_tau);

#endif
