/* Lane kernels: row kernels in which a GPU gives each row ROW_LANES neighbouring lanes, so that its loads coalesce and
 * a long row takes less time. The CPU has one lane. */
#ifndef KERNELS_ROWWISE_LANES_H
#define KERNELS_ROWWISE_LANES_H

#include "kernels/rowwise/common.h"

#ifdef __cplusplus
#include "kernels/hip/wave.h"
#else
enum { ROW_LANES = 1 };
#endif

EVERYWHERE int row_lane(void)
{
#ifdef ON_THE_GPU
    return (int)threadIdx.x % ROW_LANES;
#else
    return 0;
#endif
}

/* All rows must call this and row_sync equally often. The order of the sum differs between the back ends, so it is for
 * thresholds and corrections, and not for a hierarchy's entries. */
EVERYWHERE double row_sum(double part)
{
#ifdef ON_THE_GPU
    return lanes_sum(part, ROW_LANES);
#else
    return part;
#endif
}

EVERYWHERE void row_sync(void)
{
#ifdef ON_THE_GPU
    wave_sync();
#endif
}

/* This lane's share of 0 to count - 1, and of a row's entries. */
#define FOR_LANE(e, count) for (int64_t e = row_lane(), e##_end = (count); (e) < e##_end; (e) += ROW_LANES)
#define FOR_LANE_ENTRIES(k, m, row)                                                                                    \
    for (int64_t k = (int64_t)(m).start[row] + row_lane(), k##_end = (m).start[(row) + 1]; (k) < k##_end;              \
         (k) += ROW_LANES)

#endif
