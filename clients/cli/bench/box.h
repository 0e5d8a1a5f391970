/* The benchmark's problem for matrix-free operators: -div(grad u) = f on the unit cube, in curved elements, with u
 * given on the boundary. */
#ifndef CLI_BENCH_BOX_H
#define CLI_BENCH_BOX_H

#include "clients/cli/remote.h"

typedef struct {
    int order;
    int64_t elements_a_side, elements;
    int64_t side, nodes; /* which are numbered along x, then y, then z */
    int64_t *connectivity, *boundary, boundary_count;
    double *coordinates;
} Box;

bool box_create(int order, int64_t elements_a_side, Box *box);
void box_free(Box *box);

/* Uploads the diffusion operator, and fills in the right-hand side. */
bool box_upload(kd_client *client, const Box *box, int points, const char *options, kd_matrix **matrix, double *b);

/* The L2 norm of the error. */
bool box_error(kd_client *client, const Box *box, const double *u, double *error);

/* Uploads the same operator as a sparse matrix. */
bool box_assemble(kd_client *client, const Box *box, kd_matrix *matrix_free, const char *options, kd_matrix **sparse,
                  int64_t *entries);

#endif
