/* Lagrange polynomials on Gauss-Lobatto nodes, at the points of a quadrature rule on [-1, 1]. */
#include "clients/c/lagrange.h"

#include <math.h>
#include <string.h>

/* Newton's method starts within a few percent of each root, and doubles its digits in a step. */
enum { NEWTON_STEPS = 8 };

typedef struct {
    double value, derivative, curvature;
} Legendre;

static Legendre legendre(int degree, double x)
{
    Legendre now = {1, 0, 0};
    double before = 0;
    for (int n = 0; n < degree; n++) {
        const Legendre next = {((2 * n + 1) * x * now.value - n * before) / (n + 1),
                               (n + 1) * now.value + x * now.derivative, (n + 2) * now.derivative + x * now.curvature};
        before = now.value;
        now = next;
    }
    return now;
}

static void gauss(int count, double *points, double *weights)
{
    for (int k = 0; k < count; k++) {
        double x = sin(M_PI * (k - (count - 1) / 2.0) / (count + 0.5));
        for (int step = 0; step < NEWTON_STEPS; step++) {
            const Legendre p = legendre(count, x);
            x -= p.value / p.derivative;
        }
        points[k] = x;
        weights[k] = 2 / ((1 - x) * (1 + x) * pow(legendre(count, x).derivative, 2));
    }
}

/* The interior points are the roots of P'_(count-1). A single point is 0. */
static void gauss_lobatto(int count, double *points, double *weights)
{
    const int degree = count - 1;
    if (count == 1)
        gauss(count, points, weights);
    for (int k = 0; count > 1 && k < count; k++) {
        double x = sin(M_PI * (k - degree / 2.0) / degree);
        for (int step = 0; k > 0 && k < degree && step < NEWTON_STEPS; step++) {
            const Legendre p = legendre(degree, x);
            x -= p.derivative / p.curvature;
        }
        points[k] = x;
        weights[k] = 2 / (count * degree * pow(legendre(degree, x).value, 2));
    }
}

/* By the product rule, which has no special case where x is a node. */
static void lagrange(int count, const double *nodes, int own, double x, double *value, double *derivative)
{
    *value = 1;
    *derivative = 0;
    for (int other = 0; other < count; other++) {
        if (other == own)
            continue;
        *derivative = (*derivative * (x - nodes[other]) + *value) / (nodes[own] - nodes[other]);
        *value *= (x - nodes[other]) / (nodes[own] - nodes[other]);
    }
}

bool check_basis_sizes(int32_t nodes, int32_t points, Fault *fault)
{
    if (nodes < 1 || nodes > KD_LARGEST_BASIS)
        return refuse(fault, INPUT, "the basis has P = %d nodes along a direction; it can have 1 to %d", nodes,
                      KD_LARGEST_BASIS);
    if (points < 1 || points > KD_LARGEST_BASIS)
        return refuse(fault, INPUT, "the basis has Q = %d quadrature points along a direction; it can have 1 to %d",
                      points, KD_LARGEST_BASIS);
    return true;
}

bool lagrange_tables(int32_t nodes, int32_t points, kd_quadrature quadrature, LagrangeTables *out, Fault *fault)
{
    if (!check_basis_sizes(nodes, points, fault))
        return false;
    if (quadrature != KD_GAUSS && quadrature != KD_GAUSS_LOBATTO)
        return refuse(fault, INPUT, "quadrature %d is unknown", (int)quadrature);
    if (quadrature == KD_GAUSS_LOBATTO && points < 2)
        return refuse(fault, INPUT, "Gauss-Lobatto quadrature needs at least Q = 2 points");
    gauss_lobatto(nodes, out->nodes, out->weights);
    (quadrature == KD_GAUSS ? gauss : gauss_lobatto)(points, out->points, out->weights);
    for (int at = 0; at < points * nodes; at++)
        lagrange(nodes, out->nodes, at % nodes, out->points[at / nodes], &out->interpolation[at], &out->gradient[at]);
    return true;
}

static void copy_table(double *to, const double *from, int count)
{
    if (to)
        memcpy(to, from, (size_t)count * sizeof *to);
}

kd_status kd_basis_lagrange(int32_t nodes, int32_t points, kd_quadrature quadrature, double *node_positions,
                            double *point_positions, double *weights, double *interpolation, double *gradient)
{
    LagrangeTables tables;
    Fault fault;
    if (!lagrange_tables(nodes, points, quadrature, &tables, &fault))
        return publish(&fault);
    copy_table(node_positions, tables.nodes, nodes);
    copy_table(point_positions, tables.points, points);
    copy_table(weights, tables.weights, points);
    copy_table(interpolation, tables.interpolation, points * nodes);
    copy_table(gradient, tables.gradient, points * nodes);
    return KD_OK;
}
