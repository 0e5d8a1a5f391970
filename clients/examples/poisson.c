/* cc poisson.c $(pkg-config --cflags --libs krylovd) -lm && ./a.out
 *
 * Solves -div(grad u) = f on a deformed box without a matrix, where the answer is u = sin(x) sin(y) sin(z). */
#include <krylovd.h>
#include <math.h>
#include <stdio.h>

enum { ORDER = 4, ELEMENTS = 3 }; /* along each side */
enum { P = ORDER + 1, SIDE = ORDER * ELEMENTS + 1, NODES = SIDE * SIDE * SIDE };

static int32_t connectivity[ELEMENTS * ELEMENTS * ELEMENTS][P * P * P], boundary[NODES];
static double coordinates[NODES][3], exact[NODES], b[NODES], u[NODES];

/* Both the nodes and each element's list of them run along x first. Returns how many lie on the boundary. */
static int make_mesh(const double *positions)
{
    double line[SIDE];
    int on_boundary = 0;
    for (int i = 0, element = 0; i < SIDE; element = ++i / ORDER)
        line[i] = (element + (1 + positions[i % ORDER]) / 2) / ELEMENTS;
    for (int node = 0; node < NODES; node++) {
        const int i = node % SIDE, j = node / SIDE % SIDE, k = node / SIDE / SIDE;
        coordinates[node][0] = line[i] + 0.2 * sin(3 * line[j]);
        coordinates[node][1] = line[j] + 0.2 * line[k] * line[k];
        coordinates[node][2] = line[k] * (1 + 0.3 * line[i]);
        if (i % (SIDE - 1) == 0 || j % (SIDE - 1) == 0 || k % (SIDE - 1) == 0)
            boundary[on_boundary++] = node;
    }
    for (int e = 0; e < ELEMENTS * ELEMENTS * ELEMENTS; e++) {
        const int corner = ORDER * (e % ELEMENTS + SIDE * (e / ELEMENTS % ELEMENTS + SIDE * (e / ELEMENTS / ELEMENTS)));
        for (int n = 0; n < P * P * P; n++)
            connectivity[e][n] = corner + n % P + SIDE * (n / P % P + SIDE * (n / P / P));
    }
    return on_boundary;
}

static kd_status solve(kd_client *client, int on_boundary)
{
    const kd_operator_desc desc = {KD_OPERATOR_DESC_INIT,
                                   .basis = &(kd_basis){KD_BASIS_INIT, .dimension = 3, .nodes = P, .points = P + 1},
                                   .coefficients = &(kd_coefficients){KD_COEFFICIENTS_INIT, .mass = 1},
                                   .elements = ELEMENTS * ELEMENTS * ELEMENTS,
                                   .nodes = NODES,
                                   .connectivity = connectivity,
                                   .coordinates = &coordinates[0][0],
                                   .dirichlet_count = on_boundary,
                                   .dirichlet_nodes = boundary};
    kd_matrix *a;
    /* The mass matrix turns f at the nodes into the right-hand side. */
    for (int node = 0; node < NODES; node++)
        b[node] = 3 * exact[node];
    kd_status status = kd_operator_create(client, &desc, NULL, &a);
    if (status == KD_OK)
        status = kd_operator_apply(a, 1, b, b);
    for (int k = 0; k < on_boundary; k++)
        b[boundary[k]] = exact[boundary[k]];
    if (status == KD_OK)
        status = kd_operator_update(a, &(kd_coefficients){KD_COEFFICIENTS_INIT, .diffusion = 1});
    return status == KD_OK ? kd_solve(a, b, u, "rtol=1e-12", NULL) : status;
}

int main(void)
{
    double positions[P] = {0}, error = 0;
    kd_client *client = NULL;
    int failed = kd_basis_lagrange(P, P + 1, KD_GAUSS, positions, NULL, NULL, NULL, NULL);
    const int on_boundary = make_mesh(positions);
    for (int node = 0; node < NODES; node++)
        exact[node] = sin(coordinates[node][0]) * sin(coordinates[node][1]) * sin(coordinates[node][2]);
    failed = failed || kd_connect(NULL, NULL, &client) || solve(client, on_boundary);
    for (int node = 0; node < NODES; node++)
        error = fmax(error, fabs(u[node] - exact[node]));
    if (failed)
        fprintf(stderr, "%s\n", kd_last_error());
    else
        printf("largest error: %.1E\n", error);
    kd_disconnect(&client);
    return failed;
}
