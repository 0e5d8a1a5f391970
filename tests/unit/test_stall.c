/* A dataflow kernel that gives up spoils its results. No input makes a GPU do that at a chosen moment, so the CPU's
 * ILU stands in: from one call on it writes rubbish, until it is asked whether it has stalled. */
#include "kernels/batch.h"
#include "src/system/system.h"

#undef fail /* cmocka has its own */
#include "tests/unit/rig.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 24, ROWS = SIDE * SIDE, COLUMNS = 3 };

static Platform *platform;
static const SparseOps *sound;
static struct {
    int calls, first_bad_call; /* the factorisation is call 0 */
    double rubbish;
    bool stalled;
} fault;

static bool has_stalled(void) { return fault.stalled |= fault.calls++ == fault.first_bad_call; }

static SetupOutcome faulty_factor(Ilu *ilu, int sweeps)
{
    return has_stalled() ? (SetupOutcome){.singular = 0} : sound->ilu_factor(ilu, sweeps);
}

static void faulty_apply(Ilu *ilu, double scale, const double *r, double *z)
{
    sound->ilu_apply(ilu, scale, r, z);
    if (has_stalled())
        for (int row = ROWS / 2; row < ROWS; row++)
            z[row] = fault.rubbish;
}

static void faulty_apply_batch(Ilu *ilu, double scale, const Batch *batch)
{
    for (int c = 0; c < batch->count; c++)
        faulty_apply(ilu, scale, batch->in[c], batch->out[c]);
}

static bool confess(Ilu *ilu)
{
    (void)ilu;
    const bool stalled = fault.stalled;
    fault.stalled = false;
    return stalled;
}

typedef struct {
    int64_t count, row[5 * ROWS], column[5 * ROWS];
    double value[5 * ROWS], solution[ROWS], b[COLUMNS * ROWS];
} Problem;

static void make_laplacian(Problem *p)
{
    for (int row = 0; row < ROWS; row++)
        p->solution[row] = random_number();
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < ROWS; column++) {
            const int distance = abs(row / SIDE - column / SIDE) + abs(row % SIDE - column % SIDE);
            if (distance > 1)
                continue;
            p->row[p->count] = row;
            p->column[p->count] = column;
            p->value[p->count] = distance ? -1 : 4;
            p->b[row] += p->value[p->count++] * p->solution[column];
        }
    for (int k = ROWS; k < COLUMNS * ROWS; k++)
        p->b[k] = p->b[k - ROWS];
}

static void assert_recovers(const Problem *p, const char *options)
{
    const MatrixShape shape = {.rows = ROWS, .entries = p->count, .block_size = 1, .entry_size = 1};
    const MatrixEntries entries = {.count = p->count, .row = p->row, .column = p->column};
    double x[COLUMNS * ROWS];
    const int columns = strstr(options, "batch") ? COLUMNS : 1;
    const SolveRequest request = {.options = options, .columns = columns, .b = p->b, .x = x, .stride = ROWS};
    System *system = NULL;
    SolveReport report;
    Error err;
    assert_int_equal(system_create(platform, &shape, "pc=bilu0 rtol=1e-12", &entries,
                                   (MatrixValues){p->value, VALUES_FP64, .on_gpu = false}, &system, &err),
                     STATUS_OK);
    assert_int_equal(system_solve(system, &request, &report, &err), STATUS_OK);
    for (int64_t c = 0; c < columns; c++) {
        if (report.columns[c].reason != REASON_CONVERGED)
            fail_msg("%s ended with %s after %g at call %d", options, stop_reason_name(report.columns[c].reason),
                     fault.rubbish, fault.first_bad_call);
        assert_close(x + c * ROWS, p->solution, ROWS, 1e-9, options);
    }
    assert_int_equal(report.note_count, 1);
    assert_non_null(strstr(report.notes[0], "ilu.schedule=levels"));
    report_clear(&report);
    system_destroy(&system);
}

static void every_method_recovers_from_a_stall(void **state)
{
    (void)state;
    static const char *const options[] = {
        "method=bicgstab",         "method=cg",   "method=gmres restart=5",
        "method=fgmres restart=5", "method=auto", "pc=cpr cpr.second_stage.method=gmres cpr.second_stage.max_iter=2",
        "method=bicgstab batch=3"};
    static const double rubbish[] = {NAN, 0, 7};
    static Problem problem;
    make_laplacian(&problem);
    for (size_t method = 0; method < sizeof options / sizeof *options; method++)
        for (size_t kind = 0; kind < sizeof rubbish / sizeof *rubbish; kind++)
            for (int call = 0; call < 14; call++) {
                fault.calls = 0;
                fault.first_bad_call = call;
                fault.rubbish = rubbish[kind];
                assert_recovers(&problem, options[method]);
            }
}

static int run_on_a_faulty_back_end(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_method_recovers_from_a_stall)};
    Backend *backend;
    Error err;
    if (platform_create(MPI_COMM_WORLD, &(PlatformOptions){.device = DEVICE_CPU}, &platform, &err) != STATUS_OK ||
        platform_backend(platform, false, &backend, &err) != STATUS_OK)
        return EXIT_FAILURE;
    static BackendOps ops;
    static SparseOps faulty;
    ops = *backend->ops;
    sound = ops.native;
    faulty = *sound;
    faulty.ilu_factor = faulty_factor;
    faulty.ilu_apply = faulty_apply;
    faulty.ilu_stalled = confess;
    ops.native = &faulty;
    static BatchOps faulty_batch;
    faulty_batch = *ops.batch;
    faulty_batch.ilu_apply = faulty_apply_batch;
    ops.batch = &faulty_batch;
    backend->ops = &ops;
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    platform_destroy(&platform);
    return failed;
}

int main(void)
{
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    MPI_Init(NULL, NULL);
    const int status = run_on_a_faulty_back_end();
    MPI_Finalize();
    /* A leak check at exit would find only Open MPI's. */
    fflush(NULL);
    _Exit(status);
}
