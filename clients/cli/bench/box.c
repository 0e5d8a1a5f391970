#include "clients/cli/bench/box.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* The displacement of the cube's centre along each axis; its faces stay fixed. */
static const double BULGE = 0.1;

static double bump(const double *x) { return sin(M_PI * x[0]) * sin(M_PI * x[1]) * sin(M_PI * x[2]); }

/* The second term is harmonic. */
static double exact_solution(const double *x) { return bump(x) + exp(x[0]) * cos(x[1]); }
static double source(const double *x) { return 3 * M_PI * M_PI * bump(x); }

static int64_t cube(int64_t side) { return side * side * side; }

static void place_nodes(Box *box, const double *reference)
{
    for (int64_t node = 0; node < box->nodes; node++) {
        double *x = box->coordinates + 3 * node;
        bool on_boundary = false;
        for (int64_t a = 0, rest = node; a < 3; a++, rest /= box->side) {
            const int64_t index = rest % box->side, element = index / box->order;
            x[a] = ((double)element + (1 + reference[index % box->order]) / 2) / (double)box->elements_a_side;
            on_boundary |= index == 0 || index == box->side - 1;
        }
        const double shift = BULGE * bump(x);
        for (int a = 0; a < 3; a++)
            x[a] += shift;
        if (on_boundary)
            box->boundary[box->boundary_count++] = node;
    }
}

static void connect_elements(const Box *box)
{
    const int64_t n = box->elements_a_side, side = box->side;
    int64_t *next = box->connectivity;
    for (int64_t element = 0; element < box->elements; element++) {
        const int64_t corner = box->order * (element % n + (element / n % n + element / n / n * side) * side);
        for (int k = 0; k <= box->order; k++)
            for (int j = 0; j <= box->order; j++)
                for (int i = 0; i <= box->order; i++)
                    *next++ = corner + i + (j + k * side) * side;
    }
}

bool box_create(int order, int64_t elements_a_side, Box *box)
{
    const int64_t side = order * elements_a_side + 1;
    double reference[KD_LARGEST_BASIS];
    *box = (Box){order, elements_a_side, cube(elements_a_side), side, .nodes = cube(side)};
    if (!remote_check(kd_basis_lagrange(order + 1, 1, KD_GAUSS, reference, NULL, NULL, NULL, NULL)) ||
        !RESIZE(box->connectivity, box->elements * cube(order + 1)) || !RESIZE(box->coordinates, 3 * box->nodes) ||
        !RESIZE(box->boundary, 6 * side * side))
        return false;
    place_nodes(box, reference);
    connect_elements(box);
    return true;
}

void box_free(Box *box)
{
    free(box->connectivity);
    free(box->boundary);
    free(box->coordinates);
}

/* The operator begins as the mass matrix, which turns the source at the nodes into the right-hand side. */
bool box_upload(kd_client *client, const Box *box, int points, const char *options, kd_matrix **matrix, double *b)
{
    const kd_operator_desc desc = {
        KD_OPERATOR_DESC_INIT,
        .basis = &(kd_basis){KD_BASIS_INIT, .dimension = 3, .nodes = box->order + 1, .points = points},
        .coefficients = &(kd_coefficients){KD_COEFFICIENTS_INIT, .mass = 1},
        .index_type = KD_INT64,
        .elements = box->elements,
        .nodes = box->nodes,
        .connectivity = box->connectivity,
        .coordinates = box->coordinates,
        .dirichlet_count = box->boundary_count,
        .dirichlet_nodes = box->boundary};
    for (int64_t node = 0; node < box->nodes; node++)
        b[node] = source(box->coordinates + 3 * node);
    if (!remote_check(kd_operator_create(client, &desc, options, matrix)) ||
        !remote_check(kd_operator_apply(*matrix, 1, b, b)))
        return false;
    for (int64_t k = 0; k < box->boundary_count; k++)
        b[box->boundary[k]] = exact_solution(box->coordinates + 3 * box->boundary[k]);
    return true;
}

/* Each element's fields are its three coordinates and u. */
enum { FIELDS = 4, VALUES_PER_BATCH = 1 << 22 };

typedef struct {
    kd_basis basis;
    int64_t nodes, points; /* of an element */
    double *at_nodes, *values, *derivatives, *weights;
} Integrator;

static bool evaluate(kd_client *client, const Integrator *in, kd_basis_action action, int64_t fields, double *output)
{
    const kd_basis_batch batch = {KD_BASIS_BATCH_INIT, .action = action, .elements = fields, .input = in->at_nodes,
                                  .output = output};
    return remote_check(kd_basis_apply(client, &in->basis, &batch, NULL));
}

static double squared_error(const Integrator *in, int64_t element)
{
    const int64_t n = in->points;
    double sum = 0;
    for (int64_t point = 0; point < n; point++) {
        const double *value = in->values + element * FIELDS * n + point;
        const double *j = in->derivatives + element * FIELDS * 3 * n + point, x[3] = {value[0], value[n], value[2 * n]};
        double volume = 0;
        for (int a = 0; a < 3; a++)
            volume += j[a * n] * (j[(3 + (a + 1) % 3) * n] * j[(6 + (a + 2) % 3) * n] -
                                  j[(3 + (a + 2) % 3) * n] * j[(6 + (a + 1) % 3) * n]);
        sum += in->weights[point] * volume * pow(value[3 * n] - exact_solution(x), 2);
    }
    return sum;
}

static void pick_fields(const Integrator *in, const Box *box, const double *u, int64_t first, int64_t count)
{
    double *next = in->at_nodes;
    for (int64_t element = first; element < first + count; element++)
        for (int field = 0; field < FIELDS; field++)
            for (int64_t k = element * in->nodes; k < (element + 1) * in->nodes; k++)
                *next++ = field < 3 ? box->coordinates[3 * box->connectivity[k] + field] : u[box->connectivity[k]];
}

bool box_error(kd_client *client, const Box *box, const double *u, double *error)
{
    /* With as many Gauss points as nodes, the rule would miss the error's leading term. */
    Integrator in = {.basis = {KD_BASIS_INIT, .dimension = 3, .nodes = box->order + 1, .points = box->order + 2},
                     .nodes = cube(box->order + 1),
                     .points = cube(box->order + 2)};
    const int64_t batch_size = MIN(box->elements, VALUES_PER_BATCH / (FIELDS * in.points));
    kd_buffer *buffer = NULL;
    const int64_t numbers = batch_size * FIELDS * (in.nodes + 4 * in.points) + in.points;
    if (!remote_check(kd_buffer_create(client, (size_t)numbers * sizeof(double), &buffer)))
        return false;
    in.at_nodes = kd_buffer_data(buffer);
    in.values = in.at_nodes + batch_size * FIELDS * in.nodes;
    in.derivatives = in.values + batch_size * FIELDS * in.points;
    in.weights = in.derivatives + batch_size * FIELDS * 3 * in.points;
    bool ok = evaluate(client, &in, KD_WEIGHTS, 1, in.weights);
    double sum = 0;
    for (int64_t first = 0; ok && first < box->elements; first += batch_size) {
        const int64_t count = MIN(batch_size, box->elements - first);
        pick_fields(&in, box, u, first, count);
        ok = evaluate(client, &in, KD_INTERPOLATE, count * FIELDS, in.values) &&
             evaluate(client, &in, KD_GRADIENT, count * FIELDS, in.derivatives);
        for (int64_t element = 0; ok && element < count; element++)
            sum += squared_error(&in, element);
    }
    *error = sqrt(sum);
    kd_buffer_free(&buffer);
    return ok;
}
