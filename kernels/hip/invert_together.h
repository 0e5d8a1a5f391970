/* A thread block inverts many small blocks at once, with a thread for each row: Gauss-Jordan with the pivots of
 * block_invert. Rows are never exchanged; each remembers the step in which it was the pivot. */
#ifndef KERNELS_HIP_INVERT_TOGETHER_H
#define KERNELS_HIP_INVERT_TOGETHER_H

#include "kernels/hip/wave.h"

struct OwnRow {
    int n, i;             /* the block's size, or 0 for a thread without a row; and which row this is */
    double *block;        /* column-major; overwritten */
    unsigned *pivot_keys; /* the block's n zeros in shared memory */
};

/* The key for the pivot search by atomicMax: the leading bits of the entry's magnitude, and then the row. */
DEVICE unsigned pivot_key(double size, int i)
{
    return ((unsigned)__double2hiint(size) & ~0xFFU) | 0x80000000U | (0xFF - i);
}
DEVICE int pivot_key_row(unsigned key) { return 0xFF - (int)(key & 0xFF); }

/* Batches the loads ahead of the stores, which the compiler cannot do, for fear of aliasing. */
DEVICE void subtract_multiple(int n, double factor, const double *other, double *own)
{
    constexpr int AT_ONCE = 4;
    for (int first = 0; first < n; first += AT_ONCE) {
        double result[AT_ONCE];
        UNROLLED_FOR (int u = 0, j = first; u < AT_ONCE; u++, j++)
            result[u] = j < n ? own[j * n] - factor * other[j * n] : 0;
        UNROLLED_FOR (int u = 0, j = first; u < AT_ONCE; u++, j++)
            if (j < n)
                own[j * n] = result[u];
    }
}

/* Every thread that `barrier` joins calls, after filling its row; `steps` is the largest n. Each then calls store(i, j,
 * value) for one row of the inverse. */
template <class Barrier, class Store>
DEVICE void invert_together(OwnRow row, int steps, Barrier barrier, Store store)
{
    static_assert(MAX_BLOCK <= THREADS && MAX_BLOCK <= 256);
    const int n = row.n;
    double *own = row.block + row.i, largest = 0, reciprocal = 0;
    for (int j = 0; j < n; j++)
        largest = fmax(largest, fabs(own[j * n]));
    const double scale = roughly_one_over(largest);
    int own_step = -2;
    for (int k = 0; k <= steps; k++) {
        if (k < n && own_step < 0)
            atomicMax(&row.pivot_keys[k], pivot_key(fabs(own[k * n]) * scale, row.i));
        barrier();
        /* Only now have the others finished with the last pivot row. Its division by the pivot is left to the end. */
        if (own_step == k - 1)
            own[own_step * n] = 1;
        if (k >= n)
            continue;
        const double *pivot_row = row.block + pivot_key_row(row.pivot_keys[k]);
        const double over_pivot = 1 / pivot_row[k * n];
        if (pivot_row == own) {
            own_step = k;
            reciprocal = over_pivot;
            continue;
        }
        const double factor = own[k * n] * over_pivot;
        subtract_multiple(n, factor, pivot_row, own);
        own[k * n] = -factor;
    }
    for (int j = 0; j < n; j++)
        store(own_step, pivot_key_row(row.pivot_keys[j]), own[j * n] * reciprocal);
}

#endif
