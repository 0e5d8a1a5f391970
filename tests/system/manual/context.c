/* What the manual's C snippets take for granted. test_manual.py puts each in place of its marker. */
// NOLINTBEGIN(misc-unused-parameters): the snippets use them
#include <krylovd_mpi.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Unless a part says otherwise, x is 1, 2, 3. */
int n = 3, count = 7, row_start[] = {0, 2, 5, 7}, column[] = {0, 1, 0, 1, 2, 1, 2};
double values[] = {4, -1, -2, 4, -1, -2, 4}, b[] = {2, 3, 8}, x[3];
kd_client *client;
kd_matrix *a;
kd_report *report;
kd_status updated = KD_NOT_CONVERGED, solved = KD_NOT_CONVERGED;
int newton_steps;

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static void expect(int condition, const char *text, int line)
{
    if (condition)
        return;
    fprintf(stderr, "line %d: not so that %s; last error: %s\n", line, text, kd_last_error());
    exit(1);
}

/* It also clears the solution, for the next part. */
static int is_right(double *solution, size_t stride)
{
    const double error = fabs(solution[0] - 1) + fabs(solution[stride] - 2) + fabs(solution[2 * stride] - 3);
    solution[0] = 0;
    return error < 1e-6;
}

int assemble(double *new_values, double *new_b)
{
    memcpy(new_values, values, sizeof values);
    memcpy(new_b, b, sizeof b);
    return newton_steps < 2;
}

void apply(double *step)
{
    EXPECT(is_right(step, 1));
    newton_steps++;
}

void do_other_work(void) {}

static void first_solve(void)
{
    /* snippet: README 1 */
    EXPECT(is_right(x, 1));
}

static void newton_loops(void)
{
    {
        /* snippet: newton 1 */
        EXPECT(newton_steps == 2);
    }
    /* snippet: c-library 1 */
    EXPECT(updated == KD_OK && solved == KD_OK && is_right(x, 1));
}

void in_parallel(MPI_Comm comm, int my_rows, int my_entries, const double *my_b, double *my_x)
{
    /* snippet: c-library 2 */
    EXPECT(is_right(my_x, 1));
}

void detached(kd_matrix_desc desc)
{
    /* snippet: jobs 1 */
    EXPECT(is_right(x, 1));
}

void dense(int lda, double *a_values, double *b_values)
{
    /* snippet: dense 1 */
    EXPECT(is_right(b_values, 1));
}

void in_complex_numbers(const double *values, const double *b, double *x)
{
    /* snippet: solvers 1 */
    EXPECT(is_right(x, 2));
}

const double c[3][4][3] = {{{1}}}, d[4][4] = {{1}, {0, 1}, {0, 0, 1}, {0, 0, 0, 1}};

/* The snippets look at no status, so any failure shows as a new last error. */
void models(const double (*b)[4][3], const double *rigid_motions, int rows, const double *w)
{
    char before[512];
    snprintf(before, sizeof before, "%s", kd_last_error());
    /* snippet: diffusion 1 */
    /* snippet: reservoirs 1 */
    /* snippet: reservoirs 2 */
    EXPECT(!strcmp(before, kd_last_error()));
}

enum { CELLS = 100, UNKNOWNS = 3 * CELLS };

static void upload_cells(double (*rigid_motions)[UNKNOWNS])
{
    static int index[UNKNOWNS + 1];
    static double ones[UNKNOWNS];
    for (int i = 0; i < UNKNOWNS; i++) {
        index[i + 1] = i + 1;
        ones[i] = rigid_motions[i % 6][i] = 1;
    }
    EXPECT(
        !kd_matrix_create(client,
                          &(kd_matrix_desc){KD_MATRIX_DESC_INIT, .rows = UNKNOWNS, .block_size = 3, .entries = UNKNOWNS,
                                            .row_index = index, .column_index = index, .values = ones},
                          NULL, &a));
}

int main(void)
{
    static double rigid_motions[6][UNKNOWNS], weights[UNKNOWNS];
    MPI_Init(NULL, NULL);
    first_solve();
    in_parallel(MPI_COMM_WORLD, n, count, b, x);
    EXPECT(!kd_connect(NULL, NULL, &client) && !kd_matrix_create_csr(client, n, row_start, column, values, NULL, &a));
    newton_loops();
    detached((kd_matrix_desc){KD_MATRIX_DESC_INIT, .rows = n, .entries = count, .row_index = row_start,
                              .column_index = column, .values = values});
    dense(4, (double[]){4, -2, 0, NAN, -1, 4, -2, NAN, 0, -1, 4, NAN}, (double[]){2, 3, 8});
    in_complex_numbers((double[]){0, 4, 0, -1, 0, -2, 0, 4, 0, -1, 0, -2, 0, 4}, (double[]){0, 2, 0, 3, 0, 8},
                       (double[6]){0});
    upload_cells(rigid_motions);
    for (int i = 0; i < UNKNOWNS; i++)
        weights[i] = 1;
    models(c, rigid_motions[0], UNKNOWNS, weights);
    kd_disconnect(&client);
    return MPI_Finalize();
}
// NOLINTEND(misc-unused-parameters)
