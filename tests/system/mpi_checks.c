/* Run on three processes, of which the second has no rows. It prints each error and each row of the solution. */
#include <krylovd_mpi.h>
#include <stdio.h>

static int report_error(kd_status status)
{
    if (status != KD_OK)
        printf("%s: %s\n", kd_status_name(status), kd_last_error());
    return status != KD_OK;
}

static int solve(kd_client *client, int rank)
{
    static const int32_t first_row[] = {0, 2, 2, 3}, first_entry[] = {0, 5, 5, 7}, column[] = {0, 1, 0, 1, 2, 1, 2};
    static const int32_t row_start[][3] = {{0, 2, 5}, {0}, {0, 2}};
    static const double values[] = {4, -1, -2, 4, -1, -2, 4}, b[] = {2, 3, 8};
    const kd_matrix_desc mine = {KD_MATRIX_DESC_INIT,
                                 .rows = first_row[rank + 1] - first_row[rank],
                                 .entries = first_entry[rank + 1] - first_entry[rank],
                                 .row_index = row_start[rank],
                                 .column_index = column + first_entry[rank],
                                 .values = values + first_entry[rank]};
    kd_matrix_desc negative = mine, valueless = mine;
    negative.rows = -1;
    valueless.values = NULL;
    kd_matrix *matrix;
    kd_report *report;
    double x[2];
    report_error(kd_mpi_matrix_create(MPI_COMM_WORLD, client, rank == 1 ? &negative : &mine, NULL, &matrix));
    report_error(kd_mpi_matrix_create(MPI_COMM_WORLD, client, rank == 2 ? &valueless : &mine, NULL, &matrix));
    if (report_error(kd_mpi_matrix_create(MPI_COMM_WORLD, client, &mine, "ranks=all", &matrix)) ||
        report_error(kd_solve(matrix, b + first_row[rank], x, NULL, &report)))
        return 1;
    for (int row = 0; row < mine.rows; row++)
        printf("x[%d] = %f on %d ranks\n", first_row[rank] + row, x[row], report->ranks);
    kd_report_free(&report);
    return 0;
}

int main(int argc, char **argv)
{
    int rank;
    kd_client *client;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    report_error(kd_mpi_connect(MPI_COMM_WORLD, NULL, "ranks=many", &client));
    const int failed = report_error(kd_mpi_connect(MPI_COMM_WORLD, NULL, argv[1], &client)) || solve(client, rank);
    kd_mpi_disconnect(MPI_COMM_WORLD, &client);
    MPI_Finalize();
    return failed;
}
