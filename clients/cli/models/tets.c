/* Linear finite elements for -div grad u on a jittered grid whose cubes are cut into six tetrahedra each (Kuhn's
 * triangulation). The walls' nodes are eliminated, and the rest are in reverse Cuthill-McKee order, as a mesh generator
 * leaves them. A cube's corners, and the edges that leave a node upwards, are named by three bits, one for each axis.
 */
#include "clients/cli/models/models.h"

#include <math.h>
#include <stdlib.h>

enum { CORNERS = 8, MAX_ROW = 2 * CORNERS - 1, TETS = 6 };
static const int TET_CORNERS[TETS][4] = {{0, 1, 3, 7}, {0, 1, 5, 7}, {0, 2, 3, 7},
                                         {0, 2, 6, 7}, {0, 4, 5, 7}, {0, 4, 6, 7}};
static const double JITTER = 0.2;

typedef struct {
    int32_t offset[CORNERS];     /* from a cube's first node to each corner */
    double (*position)[3];       /* this and the following: for each node */
    double (*coupling)[CORNERS]; /* along each edge; [0] is the diagonal */
    uint8_t *degree;             /* the entries of its row; 0 on a wall */
    int32_t *number;             /* in Cuthill-McKee order, from 1; 0 until it has one */
} TetMesh;

static bool is_inside(const Model *model, int64_t node, int margin)
{
    for (int axis = 0; axis < 3; axis++) {
        const int64_t at = grid_coordinate(model, node, axis);
        if (at < margin || at == model->size[axis] - 1)
            return false;
    }
    return true;
}

static void place_nodes(Model *model, TetMesh *mesh)
{
    for (int64_t node = 0; node < model_cells(model); node++) {
        const bool inner = is_inside(model, node, 1);
        mesh->degree[node] = inner;
        for (int axis = 0; axis < 3; axis++)
            mesh->position[node][axis] =
                (double)grid_coordinate(model, node, axis) + (inner ? JITTER * (2 * model_uniform(model) - 1) : 0);
    }
}

static double dot(const double *u, const double *v) { return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]; }

/* With the edges e_i from corner 0, n_i = e_j x e_k is det * grad(phi_i), and K_ab = n_a . n_b / (6 |det|). */
static void add_tet(TetMesh *mesh, int64_t cube, const int *corners)
{
    double edge[3][3], normal[4][3] = {{0}};
    for (int i = 0; i < 3; i++)
        for (int axis = 0; axis < 3; axis++)
            edge[i][axis] = mesh->position[cube + mesh->offset[corners[i + 1]]][axis] - mesh->position[cube][axis];
    for (int i = 0; i < 3; i++)
        for (int axis = 0; axis < 3; axis++) {
            const double *u = edge[(i + 1) % 3], *v = edge[(i + 2) % 3];
            normal[i + 1][axis] = u[(axis + 1) % 3] * v[(axis + 2) % 3] - u[(axis + 2) % 3] * v[(axis + 1) % 3];
            normal[0][axis] -= normal[i + 1][axis];
        }
    const double scale = 1 / (6 * fabs(dot(edge[0], normal[1])));
    for (int a = 0; a < 4; a++)
        for (int b = a; b < 4; b++)
            mesh->coupling[cube + mesh->offset[corners[a]]][corners[a] ^ corners[b]] +=
                scale * dot(normal[a], normal[b]);
}

/* The node at the other end of an edge, which is negative if it leads downwards. */
static int32_t across(const TetMesh *mesh, int32_t node, int edge)
{
    return edge < 0 ? node - mesh->offset[-edge] : node + mesh->offset[edge];
}

/* Returns an inner node of least degree. */
static int32_t count_degrees(TetMesh *mesh, int64_t nodes)
{
    int32_t least = mesh->offset[CORNERS - 1];
    for (int32_t node = 0; node < nodes; node++) {
        if (!mesh->degree[node])
            continue;
        for (int edge = 1 - CORNERS; edge < CORNERS; edge++)
            mesh->degree[node] += edge && mesh->degree[across(mesh, node, edge)];
        if (mesh->degree[node] < mesh->degree[least])
            least = node;
    }
    return least;
}

/* Breadth first, and each node's new neighbours by rising degree. */
static void cuthill_mckee(TetMesh *mesh, int32_t root, int32_t *order)
{
    order[0] = root;
    mesh->number[root] = 1;
    for (int32_t head = 0, count = 1; head < count; head++) {
        const int32_t first = count;
        for (int edge = 1 - CORNERS; edge < CORNERS; edge++) {
            const int32_t other = across(mesh, order[head], edge);
            if (!mesh->degree[other] || mesh->number[other])
                continue;
            int32_t k = count++;
            for (; k > first && mesh->degree[order[k - 1]] > mesh->degree[other]; k--)
                order[k] = order[k - 1];
            order[k] = other;
        }
        for (int32_t k = first; k < count; k++)
            mesh->number[order[k]] = k + 1;
    }
}

static void fill_row(const TetMesh *mesh, int32_t node, BlockMatrix *a)
{
    const int64_t start = a->row_start[a->block_rows - mesh->number[node]];
    int64_t end = start;
    for (int edge = 1 - CORNERS; edge < CORNERS; edge++) {
        const int32_t other = across(mesh, node, edge), column = (int32_t)a->block_rows - mesh->number[other];
        if (!mesh->degree[other])
            continue;
        int64_t k = end++;
        for (; k > start && a->column[k - 1] > column; k--) {
            a->column[k] = a->column[k - 1];
            a->values[k] = a->values[k - 1];
        }
        a->column[k] = column;
        a->values[k] = edge < 0 ? mesh->coupling[other][-edge] : mesh->coupling[node][edge];
    }
}

static bool assemble(Model *model, TetMesh *mesh, int32_t *order, LinearSystem *system)
{
    BlockMatrix *a = &system->matrix;
    const int64_t nodes = model_cells(model);
    place_nodes(model, mesh);
    for (int64_t cube = 0; cube < nodes; cube++)
        for (int tet = is_inside(model, cube, 0) ? 0 : TETS; tet < TETS; tet++)
            add_tet(mesh, cube, TET_CORNERS[tet]);
    cuthill_mckee(mesh, count_degrees(mesh, nodes), order);
    for (int64_t row = 0; row < a->block_rows; row++)
        a->row_start[row + 1] = a->row_start[row] + mesh->degree[order[a->block_rows - 1 - row]];
    if (!model_allocate_values(system))
        return false;
    for (int32_t node = 0; node < nodes; node++)
        if (mesh->degree[node])
            fill_row(mesh, node, a);
    for (int64_t row = 0; row < a->block_rows; row++)
        system->rhs.values[row] = 1;
    return true;
}

bool model_tets(Model *model, LinearSystem *system)
{
    BlockMatrix *a = &system->matrix;
    const int64_t *size = model->size, nodes = model_cells(model);
    a->block_rows = (size[0] - 2) * (size[1] - 2) * (size[2] - 2);
    TetMesh mesh = {0};
    for (int corner = 0; corner < CORNERS; corner++)
        mesh.offset[corner] = (int32_t)((corner & 1) + size[0] * ((corner >> 1 & 1) + size[1] * (corner >> 2)));
    int32_t *order = NULL;
    const bool ok = RESIZE(mesh.position, nodes) && RESIZE(mesh.coupling, nodes) && RESIZE(mesh.degree, nodes) &&
                    RESIZE(mesh.number, nodes) && RESIZE(order, a->block_rows) &&
                    RESIZE(a->row_start, a->block_rows + 1) && RESIZE(a->column, a->block_rows * MAX_ROW) &&
                    assemble(model, &mesh, order, system);
    free(mesh.position);
    free(mesh.coupling);
    free(mesh.degree);
    free(mesh.number);
    free(order);
    return ok;
}
