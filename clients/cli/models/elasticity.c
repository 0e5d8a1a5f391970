/* Linear elasticity of a beam of trilinear unit bricks, clamped at x = 0 and under gravity. Young's modulus is random,
 * from 1 to 10, in each layer along x. Nodes, corners and neighbours are numbered with z running fastest, which keeps
 * the band narrow. A clamped node has the identity's rows and columns, with stored zeros. */
#include "clients/cli/models/models.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CORNERS = 8, NEIGHBOURS = 27 };
static const double POISSON_RATIO = 0.3;

typedef struct {
    double block[CORNERS][CORNERS][3][3];
} Stiffness;

static int corner_coordinate(int corner, int axis) { return corner >> (2 - axis) & 1; }

/* Of a corner's shape function, at the Gauss point nearest to the corner `point`. */
static void shape_gradient(int corner, int point, double *gradient)
{
    double factor[3];
    for (int axis = 0; axis < 3; axis++)
        factor[axis] = 0.5 + (corner_coordinate(corner ^ point, axis) ? -0.5 : 0.5) / sqrt(3);
    for (int axis = 0; axis < 3; axis++)
        gradient[axis] = (2 * corner_coordinate(corner, axis) - 1) * factor[(axis + 1) % 3] * factor[(axis + 2) % 3];
}

/* K_ab = integral of lambda g_a g_b^T + mu g_b g_a^T + mu (g_a . g_b) I, for a modulus of 1. */
static void integrate_block(int a, int b, double block[3][3])
{
    const double nu = POISSON_RATIO, lambda = nu / ((1 + nu) * (1 - 2 * nu)), mu = 1 / (2 * (1 + nu));
    for (int point = 0; point < CORNERS; point++) {
        double ga[3], gb[3];
        shape_gradient(a, point, ga);
        shape_gradient(b, point, gb);
        const double dot = ga[0] * gb[0] + ga[1] * gb[1] + ga[2] * gb[2];
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++)
                block[i][j] += (lambda * (ga[i] * gb[j]) + mu * (ga[j] * gb[i] + (i == j ? dot : 0))) / CORNERS;
    }
}

/* Adds the brick of which the node at `at` is corner a, if there is one, to the node's row. */
static void add_brick(const Model *model, const Stiffness *stiffness, const double *modulus, const int64_t *at, int a,
                      double row[NEIGHBOURS][3][3])
{
    for (int axis = 0; axis < 3; axis++)
        if (at[axis] == (corner_coordinate(a, axis) ? 0 : model->size[axis] - 1))
            return;
    const int64_t layer = at[0] - corner_coordinate(a, 0);
    for (int b = 0; b < CORNERS; b++) {
        int neighbour = 0;
        for (int axis = 0; axis < 3; axis++)
            neighbour = 3 * neighbour + 1 + corner_coordinate(b, axis) - corner_coordinate(a, axis);
        if (at[0] == 0 || layer + corner_coordinate(b, 0) == 0)
            continue;
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++)
                row[neighbour][i][j] += modulus[layer] * stiffness->block[a][b][i][j];
    }
}

static void append_row(const Model *model, const Stiffness *stiffness, const double *modulus, int64_t node,
                       LinearSystem *system)
{
    BlockMatrix *a = &system->matrix;
    const int64_t *size = model->size, at[3] = {node / size[2] / size[1], node / size[2] % size[1], node % size[2]};
    double row[NEIGHBOURS][3][3] = {{{0}}};
    for (int axis = 0; axis < 3; axis++)
        system->coordinates[3 * node + axis] = (double)at[axis];
    /* Downwards, so that every row takes its bricks in the same order, and A equals its transpose in every bit. */
    for (int corner = CORNERS - 1; corner >= 0; corner--)
        add_brick(model, stiffness, modulus, at, corner, row);
    for (int i = 0; i < 3 && at[0] == 0; i++)
        row[NEIGHBOURS / 2][i][i] = 1;
    int64_t k = a->row_start[node];
    for (int neighbour = 0; neighbour < NEIGHBOURS; neighbour++) {
        const int64_t x = at[0] + neighbour / 9 - 1, y = at[1] + neighbour / 3 % 3 - 1, z = at[2] + neighbour % 3 - 1;
        if (x < 0 || x == size[0] || y < 0 || y == size[1] || z < 0 || z == size[2])
            continue;
        a->column[k] = (int32_t)((x * size[1] + y) * size[2] + z);
        memcpy(block_matrix_block(a, k++), row[neighbour], sizeof row[neighbour]);
    }
    a->row_start[node + 1] = k;
}

bool model_elasticity(Model *model, LinearSystem *system)
{
    BlockMatrix *a = &system->matrix;
    const int64_t *size = model->size, nodes = a->block_rows = model_cells(model);
    if (!RESIZE(a->row_start, nodes + 1) || !RESIZE(system->coordinates, 3 * nodes))
        return false;
    system->point_count = nodes;
    system->dimension = 3;
    a->row_start[nodes] = (3 * size[0] - 2) * (3 * size[1] - 2) * (3 * size[2] - 2);
    double *modulus = NULL;
    if (!RESIZE(a->column, block_matrix_blocks(a)) || !model_allocate_values(system) || !RESIZE(modulus, size[0] - 1))
        return false;
    for (int64_t layer = 0; layer < size[0] - 1; layer++)
        modulus[layer] = pow(10, model_uniform(model));
    Stiffness stiffness = {0};
    for (int k = 0; k < CORNERS * CORNERS; k++)
        integrate_block(k / CORNERS, k % CORNERS, stiffness.block[k / CORNERS][k % CORNERS]);
    for (int64_t node = 0; node < nodes; node++) {
        append_row(model, &stiffness, modulus, node, system);
        system->rhs.values[3 * node + 2] = node < size[1] * size[2] ? 0 : -1;
    }
    free(modulus);
    return true;
}
