/* Any allocation may be the one that passes a limit, and a job may be cancelled at any moment. No input chooses that
 * moment, so the linker puts a trap in front of the meter and of the question whether the job is cancelled, and each
 * story is told again for each moment.
 * It runs on any number of ranks; the trap takes them in turn. With --sample it tries only some of the moments. */
#include "kernels/meter.h"
#include "src/matrix/dense/dense.h"
#include "src/matrix/partition/graph.h"
#include "src/system/operator_system.h"

#undef fail /* cmocka has its own */
#include "tests/unit/rig.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SIDE = 12, CELLS = SIDE * SIDE, BLOCK = 2, ROWS = CELLS * BLOCK, ENTRIES = 5 * CELLS, MAX_RANKS = 8 };
enum { STORY_SECONDS = 60 }; /* a rank that skips a collective leaves the others hanging */

static Platform *platform;
static Backend *backend;
static Team world;
static Error err;
static bool cancelled, samples;
static struct {
    long countdown;
    bool cancels;
} trap;
static struct {
    const BackendOps *real;
    int since_poll, longest;
} updates;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
bool __real_meter_take(MemoryKind kind, int64_t bytes);
bool __wrap_meter_take(MemoryKind kind, int64_t bytes);
bool __wrap_cancel_received(void);

bool __wrap_meter_take(MemoryKind kind, int64_t bytes)
{
    return (trap.cancels || trap.countdown-- != 0) && __real_meter_take(kind, bytes);
}

bool __wrap_cancel_received(void)
{
    updates.since_poll = 0;
    cancelled = (trap.cancels && trap.countdown-- == 0) || cancelled;
    return cancelled;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool was_trapped(Status rc)
{
    if (rc != STATUS_OK && (rc != (trap.cancels ? STATUS_CANCELLED : STATUS_NO_MEMORY) || rc != err.status))
        fail_msg("status %d: %s", rc, err.message);
    if (rc == STATUS_CANCELLED)
        platform_forget_failures(platform);
    assert_int_equal(backend->failure, BACKEND_OK);
    cancelled = cancelled && rc == STATUS_OK;
    return rc != STATUS_OK;
}

/* A call that the trap has failed must succeed the second time. */
#define INSIST(call)                                                                                                   \
    do {                                                                                                               \
        if (was_trapped(call) && (call) != STATUS_OK)                                                                  \
            fail_msg("the second time: %s", err.message);                                                              \
    } while (0)

static void tell_with_each_trap(void (*story)(const char *options), const char *options)
{
    const int64_t bytes = meter_read().bytes[MEMORY_HOST];
    /* Of allocations and of cancellations. They are prime, so that the ranks still take turns. */
    const int strides[] = {samples ? 5 : 1, samples ? 23 : 1};
    for (int cancels = 0; cancels < 2; cancels++)
        for (long moment = 0, sprung = 1; sprung; moment += strides[cancels]) {
            const bool is_victim = moment % world.size == world.rank;
            trap.cancels = cancels;
            trap.countdown = is_victim ? moment : -1;
            alarm(STORY_SECONDS);
            story(options);
            sprung = team_total(&world, is_victim && trap.countdown < 0);
            assert_true(sprung || moment > 0);
            assert_int_equal(meter_read().bytes[MEMORY_HOST], bytes);
            cancelled = false;
        }
    trap.countdown = -1;
}

static Status solve_once(System *system, const char *options, const double *b)
{
    const int64_t *offsets = system_vector_offsets(system) + world.rank;
    double x[ROWS];
    const SolveRequest request = {.options = options, .columns = 1, .b = b + offsets[0], .x = x, .stride = ROWS};
    SolveReport report;
    const Status rc = system_solve(system, &request, &report, &err);
    if (rc == STATUS_OK)
        assert_true(report.columns[0].succeeded);
    report_clear(&report);
    return rc;
}

static struct {
    int64_t count, row[ENTRIES], column[ENTRIES];
    double values[ENTRIES][BLOCK * BLOCK], b[ROWS];
} flow;

static void make_flow(void)
{
    for (int row = 0; row < ROWS; row++)
        flow.b[row] = 1 + row % 3;
    for (int cell = 0; world.rank == 0 && cell < CELLS; cell++)
        for (int other = 0; other < CELLS; other++) {
            const int distance = abs(cell / SIDE - other / SIDE) + abs(cell % SIDE - other % SIDE);
            if (distance > 1)
                continue;
            static const double blocks[2][BLOCK * BLOCK] = {{4, 0.3, 2, 1}, {-1, 0, -0.5, 0}};
            memcpy(flow.values[flow.count], blocks[distance], sizeof *blocks);
            flow.row[flow.count] = cell;
            flow.column[flow.count++] = other;
        }
}

static void story_of_a_matrix(const char *options)
{
    const MatrixShape shape = {.rows = ROWS, .entries = ENTRIES, .block_size = BLOCK, .entry_size = BLOCK};
    const MatrixEntries entries = {.count = flow.count, .row = flow.row, .column = flow.column};
    const MatrixValues values = {flow.values, VALUES_FP64, .on_gpu = false};
    const double coupling[] = {1, 0, 1, 0}, d = 4;
    const WellsInput wells = {1,        2,        4,  1,    (int32_t[]){1}, (int32_t[]){2}, (int64_t[]){0, CELLS - 1},
                              coupling, coupling, &d, false};
    int32_t labels[ROWS];
    int64_t all_on_first_rank[MAX_RANKS + 1] = {0};
    for (int row = 0; row < ROWS; row++)
        labels[row] = row % BLOCK && row > CELLS;
    for (int rank = 1; rank <= world.size; rank++)
        all_on_first_rank[rank] = ROWS;
    System *system = NULL;
    INSIST(system_create(platform, &shape, "ranks=all partition=rows rtol=1e-2", &entries, values, &system, &err));
    INSIST(solve_once(system, options, flow.b));
    INSIST(system_set_wells(system, &wells, &err));
    INSIST(system_set_fields(system, &(FieldsInput){labels, all_on_first_rank}, &err));
    INSIST(system_update(system, values, &err));
    INSIST(solve_once(system, options, flow.b));
    system_destroy(&system);
}

/* A scalar upload of a chain of nodes of two unknowns. The first rank has all of the input. */
static void story_of_nodes(const char *options)
{
    enum { NODES = 31, SIZE = 2 * NODES };
    int64_t row[6 * SIZE], column[6 * SIZE], count = 0, of_rows[MAX_RANKS + 1] = {0};
    double values[6 * SIZE], points[SIZE][2];
    for (int i = 0; i < SIZE; i++) {
        points[i][0] = points[i][1] = i - i % 2;
        for (int j = 0; j < SIZE; j++)
            if (abs(i / 2 - j / 2) <= 1) {
                row[count] = i, column[count] = j;
                values[count++] = (i / 2 == j / 2 ? 2 : -1) * (i % 2 == j % 2 ? 2 : 1);
            }
    }
    for (int rank = 1; rank <= world.size; rank++)
        of_rows[rank] = SIZE;
    const MatrixShape shape = {.rows = SIZE, .entries = count, .block_size = 1, .entry_size = 1};
    const MatrixEntries entries = {.count = world.rank ? 0 : count, .row = row, .column = column};
    const NullSpaceInput vector = {true, 1, {flow.b, VALUES_FP64, .on_gpu = false}, of_rows};
    System *system = NULL;
    INSIST(system_create(platform, &shape, "ranks=all partition=rows rtol=1e-2", &entries,
                         (MatrixValues){values, VALUES_FP64, .on_gpu = false}, &system, &err));
    INSIST(system_set_null_space(system, NEAR_NULL_SPACE, &vector, &err));
    INSIST(system_set_coordinates(system, &(CoordinatesInput){2, *points, of_rows}, &err));
    INSIST(solve_once(system, options, flow.b));
    system_destroy(&system);
}

/* Each x is checked against the first, whose b is a power of two times its own. */
static Status solve_three(System *system, const char *options)
{
    const int64_t *offsets = system_vector_offsets(system) + world.rank, rows = offsets[1] - offsets[0];
    double b[3 * ROWS], x[3 * ROWS];
    for (int k = 0; k < 3 * ROWS; k++)
        b[k] = flow.b[k % ROWS] * (1 << k / ROWS);
    const SolveRequest request = {.options = options, .columns = 3, .b = b + offsets[0], .x = x, .stride = ROWS};
    SolveReport report;
    const Status rc = system_solve(system, &request, &report, &err);
    for (int c = 0; c < 3 && rc == STATUS_OK; c++) {
        assert_true(report.columns[c].succeeded &&
                    report.columns[c].history_length == report.columns[c].iterations + 1);
        for (int row = 0; row < rows; row++)
            assert_true(x[c * ROWS + row] == x[row] * (1 << c));
    }
    report_clear(&report);
    return rc;
}

static void story_of_a_batch(const char *options)
{
    const MatrixShape shape = {.rows = ROWS, .entries = ENTRIES, .block_size = BLOCK, .entry_size = BLOCK};
    const MatrixEntries entries = {.count = flow.count, .row = flow.row, .column = flow.column};
    System *system = NULL;
    INSIST(system_create(platform, &shape, "ranks=all partition=rows rtol=1e-2", &entries,
                         (MatrixValues){flow.values, VALUES_FP64, false}, &system, &err));
    INSIST(solve_three(system, options));
    system_destroy(&system);
}

/* Diffusion along a rod, whose first node may be fixed. */
static Status create_rod(bool is_fixed, System **system)
{
    enum { ELEMENTS = 120, NODES = ELEMENTS + 1 };
    static const double weights[] = {1, 1}, values[] = {1, 0, 0, 1}, slopes[] = {-0.5, 0.5, -0.5, 0.5};
    const MeshShape shape = {{1, 2, 2, values, slopes, weights}, ELEMENTS, NODES, 1, 0};
    int64_t element_offsets[MAX_RANKS + 1], node_offsets[MAX_RANKS + 1], connectivity[2 * ELEMENTS];
    double coordinates[NODES];
    for (int rank = 0; rank <= world.size; rank++) {
        element_offsets[rank] = ELEMENTS * rank / world.size;
        node_offsets[rank] = NODES * rank / world.size;
    }
    for (int k = 0; k < 2 * ELEMENTS; k++)
        connectivity[k] = (k + 1) / 2;
    for (int node = 0; node < NODES; node++)
        coordinates[node] = node;
    const MeshShare share = {.element_offsets = element_offsets,
                             .node_offsets = node_offsets,
                             .connectivity = connectivity + 2 * element_offsets[world.rank],
                             .coordinates = coordinates + node_offsets[world.rank],
                             .dirichlet_count = is_fixed && world.rank == 0,
                             .dirichlet = connectivity};
    const TermCoefficient terms[TERMS] = {{0}, {.scale = 1}};
    return system_create_operator(platform, &shape, "ranks=all partition=rows rtol=1e-2", &share, terms, system, &err);
}

static void story_of_an_operator(const char *options)
{
    const TermCoefficient second[TERMS] = {{.scale = 1}, {1, true, flow.b}};
    System *system = NULL;
    INSIST(create_rod(true, &system));
    INSIST(solve_once(system, options, flow.b));
    INSIST(system_set_coefficients(system, second, &err));
    INSIST(solve_once(system, options, flow.b));
    system_destroy(&system);
}

/* The second row is all but a copy of the first, so x ends at the limit of fp64 and the matrix is probed. */
static void story_of_an_ill_conditioned_matrix(const char *options)
{
    static const int64_t row[] = {0, 0, 1, 1}, column[] = {0, 1, 0, 1};
    static const double values[] = {1, 0.3, 1, 0.3 + 1e-11}, b[] = {0.1, 0.7};
    const MatrixShape shape = {.rows = 2, .entries = 4, .block_size = 1, .entry_size = 1};
    const MatrixEntries entries = {.count = world.rank ? 0 : 4, .row = row, .column = column};
    System *system = NULL;
    INSIST(system_create(platform, &shape, "ranks=all", &entries, (MatrixValues){values, VALUES_FP64, .on_gpu = false},
                         &system, &err));
    INSIST(solve_once(system, options, b));
    system_destroy(&system);
}

/* Its preconditioner comes from a shifted copy, without which the last pivot is zero. */
static void story_of_a_singular_operator(const char *options)
{
    static const double b[ROWS] = {1, -1};
    System *system = NULL;
    INSIST(create_rod(false, &system));
    INSIST(system_set_null_space(system, NULL_SPACE, &(NullSpaceInput){.constants = true}, &err));
    INSIST(solve_once(system, options, b));
    system_destroy(&system);
}

/* What the partitioner does with a graph that is too large for PT-Scotch. */
static Status contract_and_refine(void)
{
    Status rc = STATUS_OK;
    Graph fine = {0}, coarse = {0};
    GraphEdge edges[ENTRIES];
    int pair_of[CELLS], part[CELLS] = {0};
    for (int64_t k = 0; k < flow.count; k++)
        edges[k] = (GraphEdge){(int32_t)flow.row[k], (int32_t)flow.column[k], 1};
    const int vertices = CELLS * (world.rank + 1) / world.size - CELLS * world.rank / world.size;
    TRY(graph_begin(backend, &world, vertices, &fine, &err));
    TRY(graph_connect(&fine, edges, flow.count, DUPLICATES_MAX, &err));
    TRY(graph_contract(&fine, CELLS, pair_of, &coarse, &err));
    TRY(graph_refine(&coarse, part, &err));
    TRY(team_agree(&world, STATUS_OK, &err));
    assert_in_range(coarse.offsets[world.size], CELLS / 2, 2 * CELLS / 3);
done:
    arena_free(&fine.arena);
    arena_free(&coarse.arena);
    return rc;
}

static void story_of_a_graph(const char *options)
{
    (void)options;
    INSIST(contract_and_refine());
}

enum { DENSE_ROWS = 9 };

static Status create_dense(const DenseShape *shape, DenseMatrix **a)
{
    const RowRange mine = dense_share(shape, world.rank);
    double values[DENSE_ROWS * DENSE_ROWS];
    for (int k = 0; k < mine.count * shape->columns; k++)
        values[k] = 1 + (mine.first + k / shape->columns == k % shape->columns);
    DenseWork w = dense_work_begin(&world, backend, 0, &err);
    const Status rc = dense_create(&w, shape, &(DenseOperand){NULL, values, true, mine, shape->columns}, a);
    dense_work_end(&w);
    return rc;
}

/* With the matrix as its own right-hand side, x is the identity. */
static Status solve_dense(DenseMatrix *a, DirectMethod method)
{
    const int32_t n = a->shape.columns;
    double x[DENSE_ROWS * DENSE_ROWS];
    const DenseOperand result = {NULL, x, true, rows_at_home(&a->shape, world.rank, n), n};
    DenseWork w = dense_work_begin(&world, backend, 0, &err);
    Status rc = dense_factor(&w, a, method, 1);
    if (rc == STATUS_OK)
        rc = dense_solve(&w, a, method, FORM_PLAIN, &(Tolerance){.is_named = true},
                         &(DenseOperand){.resident = a, .columns = n}, &result, &(DenseNorms){0});
    dense_work_end(&w);
    for (int k = 0; rc == STATUS_OK && k < result.mine.count * n; k++)
        assert_true(fabs(x[k] - (k % (n + 1) == 0)) < 1e-12);
    return rc;
}

static void story_of_a_dense_matrix(const char *method)
{
    const bool square = strcmp(method, "lu") == 0;
    const DenseShape shape = {NUMBERS_FP64, DENSE_ROWS, square ? DENSE_ROWS : 4, 0, world.size};
    DenseMatrix *a = NULL;
    INSIST(create_dense(&shape, &a));
    INSIST(solve_dense(a, square ? DIRECT_LU : DIRECT_QR));
    dense_destroy(a);
}

static void matrices_unwind(void **state)
{
    (void)state;
    static const char *const options[] = {
        "pc=amg amg.rank_rows=1",
        "pc=amg amg.coarsening=aggregation amg.rank_rows=1 transpose=true",
        "cpr.pressure_index=0 transpose=true",
        "method=lu",
        "pc=cpr cpr.second_stage.method=gmres cpr.second_stage.max_iter=2 view=true",
        "pc=fieldsplit fieldsplit.form=full fieldsplit.schur=product fieldsplit.0=jacobi",
        "pc=schwarz schwarz.overlap=1 ilu.fill=1",
        "pc=subdomain-ilu ilu.subdomain_rows=40 ilu.overlap=1"};
    for (size_t k = 0; k < sizeof options / sizeof *options; k++)
        tell_with_each_trap(story_of_a_matrix, options[k]);
    tell_with_each_trap(story_of_nodes, "pc=amg");
    tell_with_each_trap(story_of_nodes, "pc=fieldsplit");
    tell_with_each_trap(story_of_a_batch, "method=bicgstab pc=cpr ilu.overlap=1 batch=3 history=true");
}

static void operators_unwind(void **state)
{
    (void)state;
    tell_with_each_trap(story_of_an_operator, "");
    tell_with_each_trap(story_of_an_operator, "pc=chebyshev");
    tell_with_each_trap(story_of_a_singular_operator, "method=lu");
    tell_with_each_trap(story_of_an_ill_conditioned_matrix, "method=lu");
}

static void dense_matrices_unwind(void **state)
{
    (void)state;
    tell_with_each_trap(story_of_a_dense_matrix, "lu");
    tell_with_each_trap(story_of_a_dense_matrix, "qr");
}

static void graphs_unwind(void **state)
{
    (void)state;
    tell_with_each_trap(story_of_a_graph, "");
}

static void count_update(Backend *on, int64_t n, const Combination *combination, double *scalars)
{
    if (++updates.since_poll > updates.longest)
        updates.longest = updates.since_poll;
    updates.real->combine(on, n, combination, scalars);
}

/* However long an option makes a loop, few vector updates pass between two polls for a cancellation. */
static void long_loops_poll(void **state)
{
    (void)state;
    BackendOps counting = *(updates.real = backend->ops);
    counting.combine = count_update;
    backend->ops = &counting;
    story_of_an_operator("pc=chebyshev chebyshev.degree=99");
    story_of_a_matrix("pc=cpr cpr.second_stage.method=bicgstab cpr.second_stage.max_iter=50 cpr.second_stage.rtol=0");
    backend->ops = updates.real;
    assert_in_range(updates.longest, 1, 24);
}

static int run(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(matrices_unwind), cmocka_unit_test(operators_unwind),
                                       cmocka_unit_test(dense_matrices_unwind), cmocka_unit_test(graphs_unwind),
                                       cmocka_unit_test(long_loops_poll)};
    world = team_of(MPI_COMM_WORLD);
    if (world.size > MAX_RANKS ||
        platform_create(MPI_COMM_WORLD, &(PlatformOptions){.device = DEVICE_CPU}, &platform, &err) != STATUS_OK ||
        platform_backend(platform, false, &backend, &err) != STATUS_OK)
        return EXIT_FAILURE;
    make_flow();
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    platform_destroy(&platform);
    return failed;
}

int main(int argc, char **argv)
{
    samples = argc > 1 && strcmp(argv[1], "--sample") == 0;
    trap.countdown = -1;
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    MPI_Init(NULL, NULL);
    const int status = run();
    MPI_Finalize();
    /* A leak check at exit would find only Open MPI's. */
    fflush(NULL);
    _Exit(status);
}
