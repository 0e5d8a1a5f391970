/* cc solve.c $(pkg-config --cflags --libs krylovd) && ./a.out */
#include <krylovd.h>
#include <stdio.h>

int main(void)
{
    const int32_t row_start[] = {0, 2, 5, 7}, column[] = {0, 1, 0, 1, 2, 1, 2};
    const double values[] = {4, -1, -2, 4, -1, -2, 4}, b[] = {2, 3, 8};
    double x[3];

    kd_client *client = NULL;
    kd_matrix *a = NULL;
    int failed = kd_connect(NULL, NULL, &client) ||
                 kd_matrix_create_csr(client, 3, row_start, column, values, NULL, &a) ||
                 kd_solve(a, b, x, "rtol=1e-10", NULL);
    if (failed)
        fprintf(stderr, "%s\n", kd_last_error());
    else
        printf("x = %.6f %.6f %.6f\n", x[0], x[1], x[2]);
    kd_disconnect(&client);
    return failed;
}
