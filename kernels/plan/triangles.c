#include "kernels/plan/triangles.h"

#include "kernels/arithmetic.h"
#include "kernels/cancellation.h"

bool has_triangles(const Pattern *a, const int32_t *diagonal)
{
    for (int32_t row = 0; row < a->rows && not_cancelled(row); row++)
        for (int32_t k = a->row_start[row]; k < diagonal[row]; k++) {
            const int32_t other = a->column[k];
            const ColumnLists lists = {k + 1, a->row_start[row + 1], diagonal[other] + 1, a->row_start[other + 1]};
            for (int32_t step = 0; step < search_steps(lists); step++) {
                const Match match = search_step(lists, a->column, step);
                if (match.own >= 0 && match.own != diagonal[row])
                    return true;
            }
        }
    return false;
}
