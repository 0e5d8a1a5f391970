#include "src/matrix/dense/equilibrate.h"

#include "kernels/residual.h"
#include "src/base/tolerance.h"

/* As in LAPACK's xLAQGE. */
static const double MAX_UNSCALED_SPREAD = 10;

Equilibration equilibration_create(Arena *arena, int32_t rows, bool on_device)
{
    Equilibration e = {.row_norms = HOST_ARRAY(arena, double, rows)};
    e.column_norms = HOST_ARRAY(arena, double, rows);
    e.powers = HOST_ARRAY(arena, double, rows);
    e.factors = (on_device ? arena_device : arena_host)(arena, rows, sizeof *e.factors);
    return e;
}

/* Badly scaled columns also spread the row norms, and scaling such rows would harm pivoting. Both products of norms
 * bound |det A|, and a clearly smaller one marks the badly scaled side; a penalty on the diagonal raises both alike. So
 * rows are scaled only if prod(column norms) / prod(row norms) > sqrt(min row norm / max row norm). */
void equilibrate(Backend *backend, Scratch *scratch, Dense a, Equilibration *e)
{
    double log_ratio = 0, smallest = INFINITY, largest = 0;
    dense_ops(backend)->norms(backend, scratch, a, REGION_ALL, true, NULL, e->row_norms);
    dense_ops(backend)->norms(backend, scratch, a, REGION_ALL, false, NULL, e->column_norms);
    for (int32_t k = 0; k < a.rows; k++) {
        log_ratio += log2(e->column_norms[k]) - log2(e->row_norms[k]);
        smallest = fmin(smallest, e->row_norms[k]);
        largest = fmax(largest, e->row_norms[k]);
        e->powers[k] = power_of_two_inverse(e->row_norms[k]);
    }
    e->is_applied = largest > MAX_UNSCALED_SPREAD * smallest && 2 * log_ratio > log2(smallest) - log2(largest);
    if (e->is_applied)
        backend->ops->copy(backend, e->factors, e->powers, (size_t)a.rows * sizeof *e->powers);
    equilibration_apply(backend, e, a);
}

void equilibration_apply(Backend *backend, const Equilibration *e, Dense a)
{
    for (int32_t column = 0; e->is_applied && column < a.columns; column++)
        RESIDUAL_STEP(backend, scale_dense_rows, a.rows,
                      &(DenseRowScaling){dense_part(a, 0, column, a.rows, 1).values, a.type, e->factors});
}
