/* The dense table of each back end that is present, held to identities that plain loops work out. */
#include "tests/unit/rig.h"

#include "kernels/dense_arithmetic.h"

#include <complex.h>

#define FOR_EACH_TYPE(type) for (NumberType type = NUMBERS_FP64; (type) <= NUMBERS_COMPLEX_FP32; (type)++)
#define FOR_EACH_FORM(form) for (Form form = FORM_PLAIN; (form) <= FORM_ADJOINT; (form)++)

static Arena *arena; /* of the back end in hand */
static Backend *backend;
static const DenseOps *ops;
static Scratch scratch;
static const Scalar one = {1, 0}, zero = {0, 0};

/* Rows, inner size and columns. */
static const int32_t shapes[][3] = {{1, 1, 1}, {37, 70, 1}, {3, 33, 65}, {130, 41, 5}};
enum { SHAPES = sizeof shapes / sizeof *shapes };

static double complex pair(double re, double im) { return re + im * I; }

static double complex entry(Dense a, Region region, Form form, int32_t row, int32_t column)
{
    const Scalar value =
        form == FORM_PLAIN ? region_entry(&a, region, row, column) : region_entry(&a, region, column, row);
    return pair(value.re, form == FORM_ADJOINT ? -value.im : value.im);
}

static void set_entry(Dense a, int32_t row, int32_t column, double complex value)
{
    store_scalar(a.values, a.type, (int64_t)column * a.stride + row, (Scalar){creal(value), cimag(value)});
}

/* On the host, with a gap between its columns. */
static Dense random_dense(NumberType type, int32_t rows, int32_t columns)
{
    void *values = arena_host(&host_memory, (int64_t)(rows + 2) * columns, number_bytes(type));
    const Dense a = dense_rows(dense_view(values, type, rows + 2, columns), 0, rows);
    for (int32_t column = 0; column < columns; column++)
        for (int32_t row = 0; row < rows; row++)
            set_entry(a, row, column, pair(random_number(), random_number()));
    return a;
}

static Dense random_in_form(NumberType type, Form form, int32_t rows, int32_t columns)
{
    return random_dense(type, form == FORM_PLAIN ? rows : columns, form == FORM_PLAIN ? columns : rows);
}

static Dense upload(Dense host)
{
    const Dense device = dense_rows(dense_new(arena, host.type, host.rows + 1, host.columns), 1, host.rows);
    ops->transfer(backend, device, host);
    return device;
}

static Dense download(Dense device)
{
    const Dense host = random_dense(device.type, device.rows, device.columns);
    ops->transfer(backend, host, device);
    backend->ops->wait(backend);
    if (backend->failure != BACKEND_OK)
        fail_msg("%s", backend->message);
    return host;
}

typedef struct {
    Dense matrix;
    Region region;
    Form form;
} Operand;

static Operand plain(Dense a) { return (Operand){a, REGION_ALL, FORM_PLAIN}; }

/* Asserts that got = alpha a b + beta c, to within rounding errors in the largest sum of magnitudes. */
static void assert_product(Dense got, Scalar alpha, Operand a, Operand b, Scalar beta, Dense c)
{
    const int32_t inner = a.form == FORM_PLAIN ? a.matrix.columns : a.matrix.rows;
    const bool pairs = numbers_are_complex(got.type);
    double worst = 0, size = 0;
    for (int32_t column = 0; column < got.columns; column++)
        for (int32_t row = 0; row < got.rows; row++) {
            double complex sum = pair(beta.re, pairs * beta.im) * entry(c, REGION_ALL, FORM_PLAIN, row, column);
            double magnitudes = cabs(sum);
            for (int32_t k = 0; k < inner; k++) {
                const double complex term = pair(alpha.re, pairs * alpha.im) *
                                            entry(a.matrix, a.region, a.form, row, k) *
                                            entry(b.matrix, b.region, b.form, k, column);
                sum += term;
                magnitudes += cabs(term);
            }
            const double error = cabs(sum - entry(got, REGION_ALL, FORM_PLAIN, row, column));
            assert_true(isfinite(error));
            worst = fmax(worst, error);
            size = fmax(size, magnitudes);
        }
    if (worst > 30 * (numbers_are_fp32(got.type) ? FLT_EPSILON : DBL_EPSILON) * size)
        fail_msg("type %d, %d x %d x %d: an error of %g in %g", got.type, got.rows, inner, got.columns, worst, size);
}

static void check_conversion(Dense from, NumberType type, Region region, Form form)
{
    const Dense to = upload(random_in_form(type, form, from.rows, from.columns));
    ops->convert(backend, to, upload(from), region, form);
    const Dense got = download(to);
    for (int32_t column = 0; column < got.columns; column++)
        for (int32_t row = 0; row < got.rows; row++) {
            const double complex right = entry(from, region, form, row, column);
            assert_true(entry(got, REGION_ALL, FORM_PLAIN, row, column) ==
                        (numbers_are_fp32(type) ? (float complex)right : right));
        }
}

static void conversions(void **state)
{
    (void)state;
    const NumberType others[] = {NUMBERS_COMPLEX_FP32, NUMBERS_FP64, NUMBERS_COMPLEX_FP32, NUMBERS_COMPLEX_FP64};
    FOR_EACH_TYPE (type)
        FOR_EACH_FORM (form)
            for (int s = 0; s < SHAPES; s++) {
                const Dense from = random_dense(type, shapes[s][0], shapes[s][1]);
                check_conversion(from, others[type], REGION_ALL, form);
                check_conversion(from, type, s % 2 ? REGION_UPPER : REGION_UNIT_LOWER, form);
            }
}

static void check_norms(Dense a, Region region, bool of_rows, double scale)
{
    const int32_t lines = of_rows ? a.rows : a.columns, length = of_rows ? a.columns : a.rows;
    double *weights = random_vector(length), *got = random_vector(lines), *right = random_vector(lines);
    for (int32_t k = 0; k < length; k++)
        weights[k] = scale == 1 ? 1 : weights[k] * scale;
    for (int32_t line = 0; line < lines; line++) {
        right[line] = 0;
        for (int32_t k = 0; k < length; k++)
            right[line] = hypot(right[line],
                                weights[k] * cabs(entry(a, region, of_rows ? FORM_TRANSPOSED : FORM_PLAIN, k, line)));
    }
    ops->norms(backend, &scratch, upload(a), region, of_rows, scale == 1 ? NULL : weights, got);
    assert_close(got, right, lines, 1e-13, "norms");
}

static void norms(void **state)
{
    (void)state;
    FOR_EACH_TYPE (type)
        for (int of_rows = 0; of_rows < 2; of_rows++) {
            check_norms(random_dense(type, 1, 1), REGION_ALL, of_rows, 1);
            check_norms(random_dense(type, 0, 3), REGION_ALL, of_rows, 1);
            check_norms(random_dense(type, 40001, 2), REGION_ALL, of_rows, 0x1p481);
            check_norms(random_dense(type, 70, 300), REGION_UPPER, of_rows, 1e300);
            check_norms(random_dense(type, 300, 70), REGION_UNIT_LOWER, of_rows, 1e-300);
        }
}

static void products(void **state)
{
    (void)state;
    const Scalar alpha = {0.5, -2}, beta = {-3, 0.25};
    FOR_EACH_TYPE (type)
        FOR_EACH_FORM (a_form)

            for (int s = 0; s < SHAPES; s++) {
                const Dense a = random_in_form(type, a_form, shapes[s][0], shapes[s][1]);
                const Dense b = random_dense(type, shapes[s][1], shapes[s][2]);
                const Dense c = random_dense(type, shapes[s][0], shapes[s][2]), result = upload(c);
                ops->multiply(backend, alpha, upload(a), a_form, upload(b), beta, result);
                assert_product(download(result), alpha, (Operand){a, REGION_ALL, a_form}, plain(b), beta, c);
            }
}

/* Keeps that share of a's entries, and zeroes the others. */
static SparseRows thin_out(Dense a, double share)
{
    int32_t *start = HOST_ARRAY(&host_memory, int32_t, a.rows + 1), count = 0;
    int32_t *columns = HOST_ARRAY(&host_memory, int32_t, a.rows * a.columns);
    const Dense values = random_dense(a.type, a.rows * a.columns, 1);
    for (int32_t row = 0; row < a.rows; start[++row] = count)
        for (int32_t column = 0; column < a.columns; column++)
            if (row % 5 != 2 && fabs(random_number()) < share) {
                set_entry(values, count, 0, entry(a, REGION_ALL, FORM_PLAIN, row, column));
                columns[count++] = column;
            } else {
                set_entry(a, row, column, 0);
            }
    return (SparseRows){a.rows,
                        a.columns,
                        count,
                        arena_upload(arena, start, a.rows + 1, sizeof *start),
                        arena_upload(arena, columns, count, sizeof *columns),
                        arena_upload(arena, values.values, count, number_bytes(a.type))};
}

static void sparse_products(void **state)
{
    (void)state;
    const Scalar alpha = {0.5, -2}, betas[] = {{-3, 0.25}, {0, 0}};
    const double shares[] = {0, 0.3, 1};
    FOR_EACH_TYPE (type)
        for (int k = 0; k < 3 * SHAPES; k++) {
            const int32_t *shape = shapes[k % SHAPES];
            const Dense a = random_dense(type, shape[0], shape[1]), b = random_dense(type, shape[1], shape[2]);
            const Dense c = random_dense(type, shape[0], shape[2]), result = upload(c);
            const SparseRows sparse = thin_out(a, shares[k / SHAPES]);
            ops->multiply_sparse(backend, &scratch, alpha, &sparse, upload(b), betas[k % 3 % 2], result);
            assert_product(download(result), alpha, plain(a), plain(b), betas[k % 3 % 2], c);
        }
}

static void lu_and_triangles(void **state)
{
    (void)state;
    FOR_EACH_TYPE (type)
        for (int s = 0; s < SHAPES; s++) {
            const int32_t n = shapes[s][0];
            const Dense a = random_dense(type, n, n), lu = upload(a), b = random_dense(type, n, shapes[s][2]);
            int32_t *pivots = DEVICE_ARRAY(arena, int32_t, n);
            ops->lu_factor(backend, &scratch, lu, pivots);
            FOR_EACH_FORM (form)
                for (Region region = REGION_ALL; region <= REGION_UNIT_LOWER; region++) {
                    const Dense x = upload(b);
                    if (region == REGION_ALL)
                        ops->lu_solve(backend, &scratch, lu, pivots, form, x);
                    else
                        ops->solve_triangle(backend, lu, region, form, x);
                    const Operand solved = {region == REGION_ALL ? a : download(lu), region, form};
                    assert_product(b, one, solved, plain(download(x)), zero, b);
                }
        }
}

static void a_zero_pivot_stays_on_the_diagonal(void **state)
{
    (void)state;
    const Dense a = random_dense(NUMBERS_FP64, 90, 90);
    for (int32_t row = 0; row < a.rows; row++)
        set_entry(a, row, 40, 0);
    const Dense lu = upload(a);
    ops->lu_factor(backend, &scratch, lu, DEVICE_ARRAY(arena, int32_t, a.rows));
    const Dense got = download(lu);
    for (int32_t k = 0; k <= 40; k++)
        assert_true((entry(got, REGION_ALL, FORM_PLAIN, k, k) == 0) == (k == 40));
}

/* Q is unitary and adjoint(Q) A = R, so adjoint(R) (adjoint(Q) b) = adjoint(A) b. */
static void qr(void **state)
{
    (void)state;
    FOR_EACH_TYPE (type)
        for (int s = 0; s < SHAPES; s++) {
            const Dense a = random_dense(type, shapes[s][0], shapes[s][1]), factors = upload(a);
            const Dense b = random_dense(type, a.rows, shapes[s][2]), reflected = upload(b);
            const Dense moments = dense_new(arena, type, a.columns, b.columns),
                        tau = dense_new(arena, type, a.columns, 1);
            ops->qr_factor(backend, &scratch, factors, tau.values);
            ops->qr_reflect(backend, &scratch, factors, tau.values, FORM_ADJOINT, reflected);
            ops->multiply(backend, one, upload(a), FORM_ADJOINT, upload(b), zero, moments);
            const Dense right = download(moments);
            assert_product(right, one, (Operand){download(factors), REGION_UPPER, FORM_ADJOINT},
                           plain(download(reflected)), zero, right);
            ops->qr_reflect(backend, &scratch, factors, tau.values, FORM_PLAIN, reflected);
            ops->multiply(backend, one, upload(a), FORM_ADJOINT, reflected, zero, moments);
            assert_product(download(moments), one, (Operand){a, REGION_ALL, FORM_ADJOINT}, plain(b), zero, right);
        }
}

static int end_dense_test(void **state)
{
    scratch_free(&scratch);
    return end_test(state);
}

static int run_on(Arena *chosen)
{
#define DENSE_TEST(function) cmocka_unit_test_setup_teardown(function, begin_test, end_dense_test)
    const struct CMUnitTest tests[] = {
        DENSE_TEST(conversions),
        DENSE_TEST(norms),
        DENSE_TEST(products),
        DENSE_TEST(sparse_products),
        DENSE_TEST(lu_and_triangles),
        DENSE_TEST(a_zero_pivot_stays_on_the_diagonal),
        DENSE_TEST(qr),
    };
    arena = chosen;
    backend = arena->backend;
    ops = dense_ops(backend);
    return cmocka_run_group_tests_name(ops->libraries, tests, NULL, NULL);
}

int main(void)
{
    const bool on_gpu_too = open_back_ends() && dense_ops(gpu.backend);
    const int failures = run_on(&cpu) + (on_gpu_too ? run_on(&gpu) : 0);
    close_back_ends(NULL);
    return failures != 0;
}
