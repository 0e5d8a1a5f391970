#include "src/matrix/elements/weights.h"

#include "kernels/tensor_arithmetic.h"

/* The first three are indexed by how many of the two factors are derivatives. The last is for the step function sum_{j
 * > p} phi_j, which rises from 0 to 1 between node p and the next. */
typedef enum { VALUE_VALUE, VALUE_DERIVATIVE, DERIVATIVE_SQUARED, STEP_DERIVATIVE_SQUARED, TABLES } LineTable;

const double *weights_line_tables(Arena *arena, const TensorBasis *basis)
{
    const int size = basis->points * basis->nodes;
    double *tables = HOST_ARRAY(arena, double, TABLES *size), step_derivative = 0;
    for (int at = size - 1; tables && at >= 0; at--) {
        const double value = basis->interpolation[at], derivative = basis->gradient[at];
        step_derivative = (at + 1) % basis->nodes ? step_derivative + basis->gradient[at + 1] : 0;
        tables[VALUE_VALUE * size + at] = value * value;
        tables[VALUE_DERIVATIVE * size + at] = value * derivative;
        tables[DERIVATIVE_SQUARED * size + at] = derivative * derivative;
        tables[STEP_DERIVATIVE_SQUARED * size + at] = step_derivative * step_derivative;
    }
    return arena_share(arena, tables, TABLES * size, sizeof *tables);
}

static const double *table(const ElementOperator *op, LineTable which)
{
    return op->line_tables + (int)which * op->basis.points * op->basis.nodes;
}

static MomentBatch batch_on(const ElementOperator *op, const double *factor, int factors_of_a_point)
{
    const double *squares = table(op, VALUE_VALUE);
    return (MomentBatch){.count = op->mesh.elements,
                         .factor = factor,
                         .stride = factors_of_a_point * element_points(&op->basis),
                         .tables = {squares, squares, squares},
                         .scale = 1,
                         .out = op->of_elements};
}

static MomentBatch diffusion_batch(const ElementOperator *op, int a, int b)
{
    const int first = symmetric_entry(a, b) * element_points(&op->basis);
    return batch_on(op, op->factors.diffusion + first, symmetric_entries(op->basis.dimension));
}

static void run(const ElementOperator *op, const MomentBatch *batch)
{
    op->matrix.backend->ops->tensor->moments(op->tensor, batch);
}

void weights_of_mass(const ElementOperator *op)
{
    const MomentBatch batch = batch_on(op, op->factors.mass, 1);
    run(op, &batch);
}

void weights_of_diagonal(const ElementOperator *op)
{
    if (op->factors.mass)
        weights_of_mass(op);
    for (int a = 0; op->factors.diffusion && a < op->basis.dimension; a++)
        for (int b = 0; b <= a; b++) {
            MomentBatch batch = diffusion_batch(op, a, b);
            for (int direction = 0; direction < op->basis.dimension; direction++)
                batch.tables[direction] = table(op, (LineTable)((direction == a) + (direction == b)));
            batch.scale = a == b ? 1 : 2;
            batch.adds = op->factors.mass || a > 0;
            run(op, &batch);
        }
}

void weights_of_edges(const ElementOperator *op, int direction)
{
    MomentBatch batch = diffusion_batch(op, direction, direction);
    batch.tables[direction] = table(op, STEP_DERIVATIVE_SQUARED);
    run(op, &batch);
}
