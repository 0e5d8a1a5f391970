#include "kernels/plan/triangles.h"

#include "kernels/arithmetic.h"

bool has_triangles(const Pattern *a, const int32_t *diagonal)
{
    for (int32_t row = 0; row < a->rows; row++)
        for (int32_t k = a->row_start[row]; k < diagonal[row]; k++) {
            const int32_t other = a->column[k];
            const Overlap overlap = {k + 1, a->row_start[row + 1], diagonal[other] + 1, a->row_start[other + 1]};
            for (int32_t step = 0; step < overlap_steps(overlap); step++) {
                const Match match = overlap_match(overlap, a->column, step);
                if (match.own >= 0 && match.own != diagonal[row])
                    return true;
            }
        }
    return false;
}
