/* Sum factorisation for elements of any size, shared by the CPU and the GPU. Compiles as C and as HIP. */
#ifndef KERNELS_TENSOR_ARITHMETIC_H
#define KERNELS_TENSOR_ARITHMETIC_H

#include "kernels/arena.h"
#include "kernels/arithmetic.h"
#include "kernels/tensor.h"

EVERYWHERE int power_of(int side, int dimension)
{
    return dimension == 0 ? 1 : side * (dimension > 1 ? side : 1) * (dimension > 2 ? side : 1);
}

EVERYWHERE int element_nodes(const TensorBasis *basis) { return power_of(basis->nodes, basis->dimension); }
EVERYWHERE int element_points(const TensorBasis *basis) { return power_of(basis->points, basis->dimension); }
EVERYWHERE int symmetric_entries(int dimension) { return dimension * (dimension + 1) / 2; }
EVERYWHERE int symmetric_entry(int a, int b) { return a > b ? a * (a + 1) / 2 + b : b * (b + 1) / 2 + a; }

/* Factors are stored with the first direction slowest, so that the fused kernel's loads coalesce. */
EVERYWHERE int factor_place(const TensorBasis *basis, int point)
{
    return point % basis->points * power_of(basis->points, basis->dimension - 1) + point / basis->points;
}

/* One CPU thread, or a GPU thread block, that works on `lanes` elements at once. Its workspace holds fields, in which
 * the elements' values are interleaved. */
typedef struct {
    TensorBasis basis;
    int thread, threads, lanes;
    double *workspace;
    int64_t first; /* the element in lane 0 */
    int filled;    /* lanes that have an element; what the others hold is never used */
} ThreadGroup;

enum { FIELD_IN, FIELD_BETWEEN, FIELD_OUT = FIELD_BETWEEN + 2, FIELD_AT_POINTS };
enum { CPU_LANES = 4 };

EVERYWHERE int field_size(const TensorBasis *basis)
{
    return power_of(basis->nodes > basis->points ? basis->nodes : basis->points, basis->dimension);
}

/* The workspace of one lane that keeps this many fields at the quadrature points. */
EVERYWHERE int lane_workspace(const TensorBasis *basis, int at_points)
{
    return (FIELD_AT_POINTS + at_points) * field_size(basis);
}

EVERYWHERE double *field(const ThreadGroup *group, int index)
{
    return group->workspace + index * field_size(&group->basis) * group->lanes;
}

/* out[o][a][i] = sum over b of matrix[a * a_stride + b * b_stride] * in[o][b][i] */
typedef struct {
    const double *matrix;
    int a_stride, b_stride, a_count, b_count, outer, inner;
    bool adds;
} Contraction;

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)

#define FOR_EACH_ITEM(group, lane, item, count)                                                                        \
    for (int at_ = (group)->thread, lane, item; lane = at_ / (count), item = at_ % (count), lane < (group)->filled;    \
         at_ += (group)->threads)

EVERYWHERE void group_sync(void) { __syncthreads(); }

EVERYWHERE void contract(const ThreadGroup *group, Contraction c, const double *in, double *out)
{
    for (int at = group->thread; at < c.outer * c.a_count * c.inner; at += group->threads) {
        const int line = at / c.inner;
        const double *row = c.matrix + line % c.a_count * c.a_stride;
        const double *from = in + line / c.a_count * c.b_count * c.inner + at % c.inner;
        double sum = c.adds ? out[at] : 0;
        for (int b = 0; b < c.b_count; b++)
            sum += row[b * c.b_stride] * from[b * c.inner];
        out[at] = sum;
    }
}

#else

#define FOR_EACH_ITEM(group, lane, item, count)                                                                        \
    for (int(lane) = 0; (lane) < (group)->filled; (lane)++)                                                            \
        for (int(item) = 0; (item) < (count); (item)++)

EVERYWHERE void group_sync(void) {}

static inline void contract(const ThreadGroup *group, Contraction c, const double *in, double *out)
{
    (void)group;
    for (int o = 0; o < c.outer; o++, in += c.b_count * c.inner)
        for (int a = 0; a < c.a_count; a++)
            for (int i = 0; i < c.inner; i += CPU_LANES, out += CPU_LANES) {
                double sum[CPU_LANES] = {0};
                if (c.adds)
                    memcpy(sum, out, sizeof sum);
                for (int b = 0; b < c.b_count; b++) {
                    const double entry = c.matrix[a * c.a_stride + b * c.b_stride], *from = in + b * c.inner + i;
                    sum[0] += entry * from[0], sum[1] += entry * from[1];
                    sum[2] += entry * from[2], sum[3] += entry * from[3];
                }
                memcpy(out, sum, sizeof sum);
            }
}

#endif

/* A Q x P matrix for each direction. */
typedef struct {
    const double *first, *second, *third;
} Kronecker;

enum { NO_DERIVATIVE = -1 };

EVERYWHERE Kronecker derivative_along(const TensorBasis *basis, int direction)
{
    const Kronecker product = {direction == 0 ? basis->gradient : basis->interpolation,
                               direction == 1 ? basis->gradient : basis->interpolation,
                               direction == 2 ? basis->gradient : basis->interpolation};
    return product;
}

typedef enum { TO_POINTS, TO_NODES, ADD_TO_NODES } Way;

/* field[to] = product * field[from], or its transpose. The group synchronises before and after. */
EVERYWHERE void multiply_field(const ThreadGroup *group, Kronecker product, Way way, int from, int to)
{
    const int d = group->basis.dimension, p = group->basis.nodes, q = group->basis.points;
    const int before = way == TO_POINTS ? p : q, after = way == TO_POINTS ? q : p;
    group_sync();
    for (int step = 0; step < d; step++) {
        const int next = step == d - 1 ? to : FIELD_BETWEEN + step;
        const Contraction c = {step == 0 ? product.first : (step == 1 ? product.second : product.third),
                               way == TO_POINTS ? p : 1,
                               way == TO_POINTS ? 1 : p,
                               after,
                               before,
                               power_of(before, d - 1 - step),
                               power_of(after, step) * group->lanes,
                               way == ADD_TO_NODES && step == d - 1};
        contract(group, c, field(group, from), field(group, next));
        group_sync();
        from = next;
    }
}

EVERYWHERE double *field_item(const ThreadGroup *group, int index, int lane, int item)
{
    return field(group, index) + item * group->lanes + lane;
}

EVERYWHERE void load_field(const ThreadGroup *group, const double *from, int64_t stride, int count)
{
    FOR_EACH_ITEM (group, lane, item, count)
        *field_item(group, FIELD_IN, lane, item) = from[(group->first + lane) * stride + item];
}

EVERYWHERE void store_field(const ThreadGroup *group, double *to, int64_t stride, int count)
{
    FOR_EACH_ITEM (group, lane, item, count)
        to[(group->first + lane) * stride + item] = *field_item(group, FIELD_OUT, lane, item);
}

EVERYWHERE double point_weight(const TensorBasis *basis, int point)
{
    double weight = 1;
    for (int a = 0; a < basis->dimension; a++, point /= basis->points)
        weight *= basis->weights[point % basis->points];
    return weight;
}

EVERYWHERE void basis_of_lanes(const ThreadGroup *group, const BasisBatch *batch)
{
    const TensorBasis *basis = &group->basis;
    const int nodes = element_nodes(basis), points = element_points(basis);
    const int parts = batch->action == BASIS_GRADIENT ? basis->dimension : 1;
    if (batch->action == BASIS_WEIGHTS) {
        FOR_EACH_ITEM (group, lane, point, points)
            batch->out[(group->first + lane) * points + point] = point_weight(basis, point);
        return;
    }
    if (!batch->transposed)
        load_field(group, batch->in, nodes, nodes);
    for (int part = 0; part < parts; part++) {
        const Kronecker product = derivative_along(basis, batch->action == BASIS_GRADIENT ? part : NO_DERIVATIVE);
        if (batch->transposed)
            load_field(group, batch->in + part * points, parts * points, points);
        multiply_field(group, product, batch->transposed ? (part ? ADD_TO_NODES : TO_NODES) : TO_POINTS, FIELD_IN,
                       FIELD_OUT);
        if (!batch->transposed)
            store_field(group, batch->out + part * points, parts * points, points);
    }
    if (batch->transposed)
        store_field(group, batch->out, nodes, nodes);
}

EVERYWHERE double coefficient_at(PointCoefficient coefficient, int64_t point)
{
    return coefficient.at_points ? coefficient.scale * coefficient.at_points[point] : coefficient.scale;
}

/* The Jacobian is taken as 3 x 3, with the identity in the directions that the element lacks. */
EVERYWHERE void factors_at_point(const ThreadGroup *group, const GeometryBatch *batch, int lane, int point)
{
    const TensorBasis *basis = &group->basis;
    const int d = basis->dimension, points = element_points(basis), place = factor_place(basis, point);
    const int64_t element = group->first + lane;
    double j[3][3], cofactor[3][3];
    UNROLLED_FOR (int c = 0; c < 3; c++)
        UNROLLED_FOR (int a = 0; a < 3; a++)
            j[c][a] = c < d && a < d ? *field_item(group, FIELD_AT_POINTS + c * d + a, lane, point) : c == a;
    UNROLLED_FOR (int c = 0; c < 3; c++)
        UNROLLED_FOR (int a = 0; a < 3; a++)
            cofactor[c][a] = j[(c + 1) % 3][(a + 1) % 3] * j[(c + 2) % 3][(a + 2) % 3] -
                             j[(c + 1) % 3][(a + 2) % 3] * j[(c + 2) % 3][(a + 1) % 3];
    const double determinant = j[0][0] * cofactor[0][0] + j[0][1] * cofactor[0][1] + j[0][2] * cofactor[0][2];
    const double weight = determinant > 0 ? point_weight(basis, point) : (double)NAN;
    if (batch->out.mass)
        batch->out.mass[element * points + place] =
            coefficient_at(batch->mass, element * points + point) * weight * determinant;
    if (!batch->out.diffusion)
        return;
    const double scale = coefficient_at(batch->diffusion, element * points + point) * weight / determinant;
    UNROLLED_FOR (int a = 0; a < 3; a++)
        UNROLLED_FOR (int b = 0; b < 3; b++)
            if (b <= a && a < d)
                batch->out.diffusion[(element * symmetric_entries(d) + symmetric_entry(a, b)) * points + place] =
                    scale * (cofactor[0][a] * cofactor[0][b] + cofactor[1][a] * cofactor[1][b] +
                             cofactor[2][a] * cofactor[2][b]);
}

/* Keeps d * d fields at the points. */
EVERYWHERE void geometry_of_lanes(const ThreadGroup *group, const GeometryBatch *batch)
{
    const int d = group->basis.dimension, nodes = element_nodes(&group->basis), points = element_points(&group->basis);
    for (int c = 0; c < d; c++) {
        FOR_EACH_ITEM (group, lane, node, nodes)
            *field_item(group, FIELD_IN, lane, node) =
                batch->coordinates[(int64_t)batch->nodes[(group->first + lane) * nodes + node] * d + c];
        for (int a = 0; a < d; a++)
            multiply_field(group, derivative_along(&group->basis, a), TO_POINTS, FIELD_IN, FIELD_AT_POINTS + c * d + a);
    }
    FOR_EACH_ITEM (group, lane, point, points)
        factors_at_point(group, batch, lane, point);
}

EVERYWHERE double node_value(const OperatorBatch *batch, int32_t node)
{
    return *(node < batch->owned ? batch->x + node : batch->ghosts + (node - batch->owned));
}

EVERYWHERE void mass_of_lanes(const ThreadGroup *group, const double *factors)
{
    const TensorBasis *basis = &group->basis;
    const int points = element_points(basis);
    multiply_field(group, derivative_along(basis, NO_DERIVATIVE), TO_POINTS, FIELD_IN, FIELD_AT_POINTS);
    FOR_EACH_ITEM (group, lane, point, points)
        *field_item(group, FIELD_AT_POINTS, lane, point) *=
            factors[(group->first + lane) * points + factor_place(basis, point)];
    multiply_field(group, derivative_along(basis, NO_DERIVATIVE), TO_NODES, FIELD_AT_POINTS, FIELD_OUT);
}

EVERYWHERE void diffusion_of_lanes(const ThreadGroup *group, const double *factors, bool adds)
{
    const TensorBasis *basis = &group->basis;
    const int d = basis->dimension, points = element_points(basis), apart = field_size(basis) * group->lanes;
    for (int a = 0; a < d; a++)
        multiply_field(group, derivative_along(basis, a), TO_POINTS, FIELD_IN, FIELD_AT_POINTS + a);
    FOR_EACH_ITEM (group, lane, point, points) {
        const double *factor =
            factors + (group->first + lane) * symmetric_entries(d) * points + factor_place(basis, point);
        double *derivative = field_item(group, FIELD_AT_POINTS, lane, point), flux[MAX_DIMENSIONS] = {0};
        UNROLLED_FOR (int a = 0; a < MAX_DIMENSIONS; a++)
            for (int b = 0; a < d && b < d; b++)
                flux[a] += factor[symmetric_entry(a, b) * points] * derivative[b * apart];
        UNROLLED_FOR (int a = 0; a < MAX_DIMENSIONS; a++)
            if (a < d)
                derivative[a * apart] = flux[a];
    }
    for (int a = 0; a < d; a++)
        multiply_field(group, derivative_along(basis, a), adds || a ? ADD_TO_NODES : TO_NODES, FIELD_AT_POINTS + a,
                       FIELD_OUT);
}

/* Keeps d fields at the points. At least one of the terms must be there. */
EVERYWHERE void operator_of_lanes(const ThreadGroup *group, const OperatorBatch *batch)
{
    const int nodes = element_nodes(&group->basis);
    FOR_EACH_ITEM (group, lane, node, nodes)
        *field_item(group, FIELD_IN, lane, node) =
            node_value(batch, batch->nodes[(group->first + lane) * nodes + node]);
    if (batch->factors.mass)
        mass_of_lanes(group, batch->factors.mass);
    if (batch->factors.diffusion)
        diffusion_of_lanes(group, batch->factors.diffusion, batch->factors.mass != NULL);
    store_field(group, batch->out, nodes, nodes);
}

EVERYWHERE void moments_of_lanes(const ThreadGroup *group, const MomentBatch *batch)
{
    const int nodes = element_nodes(&group->basis), points = element_points(&group->basis);
    const Kronecker product = {batch->tables[0], batch->tables[1], batch->tables[2]};
    FOR_EACH_ITEM (group, lane, point, points)
        *field_item(group, FIELD_IN, lane, point) =
            batch->factor[(group->first + lane) * batch->stride + factor_place(&group->basis, point)];
    multiply_field(group, product, TO_NODES, FIELD_IN, FIELD_OUT);
    FOR_EACH_ITEM (group, lane, node, nodes) {
        double *out = batch->out + (group->first + lane) * nodes + node;
        *out = (batch->adds ? *out : 0) + batch->scale * *field_item(group, FIELD_OUT, lane, node);
    }
}

/* In an array of P^d nodes for each element, the neighbour of `place` along a direction; or -1 outside the element. */
EVERYWHERE int32_t next_place(int side, int direction, int32_t place, int step)
{
    const int stride = power_of(side, direction), along = place / stride % side + step;
    return along >= 0 && along < side ? place + step * stride : -1;
}

/* NULL where the matrix has no such entry. */
EVERYWHERE double *entry_in(const LocalMatrix *a, int32_t row, int32_t column)
{
    const int32_t *start = a->device.row_start;
    const int32_t at = row < 0 ? -1 : find_column(a->device.column, start[row], start[row + 1], column);
    return at < 0 ? NULL : a->values + at;
}

EVERYWHERE void clear_row(const LocalMatrix *a, int32_t row)
{
    for (int32_t k = a->device.row_start[row]; k < a->device.row_start[row + 1]; k++)
        a->values[k] = 0;
}

EVERYWHERE void low_order_row(const LowOrderBatch *batch, int32_t row)
{
    const int32_t begin = batch->sums.start[row], end = batch->sums.start[row + 1], rows = batch->sums.nodes;
    const int32_t listed = find_column(batch->boundary.row_of, 0, batch->boundary.device.rows, row);
    double *diagonal = entry_in(&batch->interior, row, row);
    if (batch->direction == LOW_ORDER_DIAGONAL) {
        clear_row(&batch->interior, row);
        if (listed >= 0)
            clear_row(&batch->boundary, listed);
        *diagonal = begin == end;
        for (int32_t k = begin; batch->weights && k < end; k++)
            *diagonal += batch->weights[batch->sums.source[k]];
        return;
    }
    for (int32_t k = begin; k < end; k++)
        for (int step = -1; step <= 1; step += 2) {
            const int32_t own = batch->sums.source[k], next = next_place(batch->side, batch->direction, own, step);
            if (next < 0)
                continue;
            const int32_t other = batch->nodes[next];
            const double weight = batch->weights[step < 0 ? next : own];
            double *entry = other < rows ? entry_in(&batch->interior, row, other)
                                         : entry_in(&batch->boundary, listed, batch->ghost_columns[other - rows]);
            *diagonal += weight;
            if (entry)
                *entry -= weight;
        }
}

static inline TensorBasis basis_upload(Arena *arena, const TensorBasis *host)
{
    TensorBasis basis = *host;
    const int entries = host->points * host->nodes;
    basis.interpolation = (const double *)arena_upload(arena, host->interpolation, entries, sizeof(double));
    basis.gradient = (const double *)arena_upload(arena, host->gradient, entries, sizeof(double));
    basis.weights = (const double *)arena_upload(arena, host->weights, host->points, sizeof(double));
    return basis;
}

#endif
