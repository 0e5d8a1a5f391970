/* mpicc newton_mpi.c $(pkg-config --cflags --libs krylovd-mpi) -lm && mpirun -np 3 ./a.out
 *
 * Newton's method for Bratu's problem, -u'' = exp(u) on (0, 1) with u = 0 at both ends. Each process assembles its
 * own rows. The pattern is uploaded once, and each step sends only new values. */
#include <krylovd_mpi.h>
#include <math.h>
#include <stdio.h>

enum { ROWS = 100, MAX_STEPS = 20 }; /* rows of each process */

static int rank, size;
static int32_t row_start[ROWS + 1], column[3 * ROWS];
static double values[3 * ROWS], residual[ROWS], step[ROWS];
static double u[ROWS + 2]; /* with a neighbour's point, or the boundary, at each end */

/* Fills in this process's rows of the Jacobian and the residual, and returns the whole residual's norm. */
static double assemble(void)
{
    const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
    MPI_Sendrecv(&u[1], 1, MPI_DOUBLE, left, 0, &u[ROWS + 1], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(&u[ROWS], 1, MPI_DOUBLE, right, 1, &u[0], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    const double h = 1.0 / (size * ROWS + 1);
    double squares = 0;
    for (int i = 0, k = 0; i < ROWS; row_start[++i] = k) {
        const int row = rank * ROWS + i;
        const double source = h * h * exp(u[i + 1]);
        for (int j = row > 0 ? row - 1 : 0; j <= row + 1 && j < size * ROWS; j++, k++) {
            column[k] = j;
            values[k] = j == row ? 2 - source : -1;
        }
        residual[i] = 2 * u[i + 1] - u[i] - u[i + 2] - source;
        squares += residual[i] * residual[i];
    }
    MPI_Allreduce(MPI_IN_PLACE, &squares, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sqrt(squares);
}

/* Every process gets the same status from each call, so all of them leave the loop together. */
static kd_status newton(kd_client *client)
{
    assemble();
    const kd_matrix_desc my_rows = {KD_MATRIX_DESC_INIT,    .rows = ROWS,           .entries = row_start[ROWS],
                                    .row_index = row_start, .column_index = column, .values = values};
    kd_matrix *jacobian;
    kd_status status = kd_mpi_matrix_create(MPI_COMM_WORLD, client, &my_rows, "rtol=1e-6", &jacobian);
    for (int steps = 1; status == KD_OK; steps++) {
        if ((status = kd_solve(jacobian, residual, step, NULL, NULL)) != KD_OK)
            break;
        for (int i = 0; i < ROWS; i++)
            u[i + 1] -= step[i];
        if (assemble() < 1e-12)
            break;
        status = steps < MAX_STEPS ? kd_matrix_update(jacobian, values, row_start[ROWS])
                                   : kd_set_last_error(KD_NOT_CONVERGED, "Newton's method did not converge");
    }
    return status;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    kd_client *client = NULL;
    const int failed = kd_mpi_connect(MPI_COMM_WORLD, NULL, NULL, &client) || newton(client);
    if (failed && rank == 0)
        fprintf(stderr, "%s\n", kd_last_error());
    if (!failed && rank == size / 2)
        printf("u(0.5) = %.4f\n", u[1 + size % 2 * ROWS / 2]);
    kd_mpi_disconnect(MPI_COMM_WORLD, &client);
    MPI_Finalize();
    return failed;
}
