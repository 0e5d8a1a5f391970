/* usage: mpirun -np N petsc_race [MATRIX [RHS] | --model NAME [SIZES]] [--block-size B] [--max-iter N] [--repeat N]
 *
 * BiCGStab with block ILU(0) from the right: PETSc on these ranks, then a private CPU daemon of as many, in turns.
 * The arguments are those of krylovctl bench. PETSc's own options go in PETSC_OPTIONS.
 * Set OPENBLAS_NUM_THREADS=1, or each of PETSc's ranks starts a thread for every core. */
#include "clients/cli/load.h"
#include "clients/cli/remote.h"

#include <petscksp.h>
#include <unistd.h>

enum { SETUP, ITERATION, TIMES };

/* An iteration's time is the whole solve's, over the count. */
typedef struct {
    double seconds[TIMES];
    int64_t iterations;
    double residual; /* true and relative */
} Lap;

typedef struct {
    Mat a;
    Vec b, x;
    KSP ksp;
} PetscSide;

typedef struct {
    kd_client *client;
    kd_matrix *matrix;
    double *x;
} DaemonSide;

static void require(bool ok)
{
    if (ok)
        return;
    fprintf(stderr, "petsc_race: %s\n", last_failure()->message);
    MPI_Abort(MPI_COMM_WORLD, (int)last_failure()->status);
}

static void load(int argc, char **argv, int ranks, Arguments *arguments, LinearSystem *system)
{
    require(arguments_parse(argc, argv, FLAGS_SOLVER | FLAGS_BENCH | FLAGS_MODEL, arguments));
    OptionText solver = {"method=bicgstab pc=bilu0 pc.precision=fp64 ranks=all max_iter=30 rtol=1e-12"};
    require(options_append(&solver, arguments->solver.text));
    arguments->solver = solver;
    snprintf(arguments->connection.text, sizeof arguments->connection.text, "device=cpu ranks=%d", ranks);
    require(arguments->model || !arguments->operands.count
                ? load_model(arguments->model ? arguments->model : "reservoir", arguments, system)
                : load_files(arguments, system));
    require((!system->matrix.is_complex && system->rhs.count == 1) ||
            fail("the race takes a real system with one right-hand side"));
}

/* Each rank takes an equal run of block rows. For blocks of 1, AIJ is PETSc's quicker format. */
static PetscErrorCode petsc_assemble(const LinearSystem *system, PetscSide *side)
{
    const BlockMatrix *a = &system->matrix;
    const PetscInt n = (PetscInt)a->block_size, rows = (PetscInt)block_matrix_rows(a);
    PetscInt first, end, *start, *column;
    PetscCall(VecCreate(PETSC_COMM_WORLD, &side->b));
    PetscCall(VecSetSizes(side->b, PETSC_DECIDE, rows));
    PetscCall(VecSetBlockSize(side->b, n));
    PetscCall(VecSetType(side->b, VECSTANDARD));
    PetscCall(VecDuplicate(side->b, &side->x));
    PetscCall(VecGetOwnershipRange(side->b, &first, &end));
    PetscScalar *b;
    PetscCall(VecGetArray(side->b, &b));
    PetscCall(PetscArraycpy(b, system->rhs.values + first, end - first));
    PetscCall(VecRestoreArray(side->b, &b));

    const int64_t skipped = a->row_start[first / n], blocks = a->row_start[end / n] - skipped;
    PetscCall(PetscMalloc2((end - first) / n + 1, &start, blocks, &column));
    for (PetscInt row = first / n; row <= end / n; row++)
        start[row - first / n] = (PetscInt)(a->row_start[row] - skipped);
    for (int64_t k = 0; k < blocks; k++)
        column[k] = a->column[skipped + k];
    const double *values = block_matrix_block(a, skipped);
    PetscCall(MatCreate(PETSC_COMM_WORLD, &side->a));
    PetscCall(MatSetSizes(side->a, end - first, end - first, rows, rows));
    PetscCall(MatSetType(side->a, n > 1 ? MATBAIJ : MATAIJ));
    PetscCall(MatSetFromOptions(side->a));
    /* Only the call for the matrix's type does anything. */
    PetscCall(MatSeqAIJSetPreallocationCSR(side->a, start, column, values));
    PetscCall(MatMPIAIJSetPreallocationCSR(side->a, start, column, values));
    PetscCall(MatSeqBAIJSetPreallocationCSR(side->a, n, start, column, values));
    PetscCall(MatMPIBAIJSetPreallocationCSR(side->a, n, start, column, values));
    PetscCall(PetscFree2(start, column));
    return 0;
}

/* PETSc's default preconditioner is ILU(0) of each rank's square part, in the natural order. */
static PetscErrorCode petsc_open(const OptionText *solver, const LinearSystem *system, PetscSide *side)
{
    const double rtol = strtod(options_find(solver, "rtol"), NULL);
    const PetscInt max_iter = (PetscInt)strtod(options_find(solver, "max_iter"), NULL);
    PetscCall(petsc_assemble(system, side));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &side->ksp));
    PetscCall(KSPSetType(side->ksp, KSPBCGS));
    PetscCall(KSPSetPCSide(side->ksp, PC_RIGHT));
    PetscCall(KSPSetTolerances(side->ksp, rtol, 0, PETSC_MAX_REAL, max_iter));
    PetscCall(KSPSetFromOptions(side->ksp));
    return 0;
}

static PetscErrorCode petsc_lap(const PetscSide *side, Lap *lap)
{
    /* After a change of values PETSc factors again, and keeps its analysis. */
    PetscCall(MatScale(side->a, -1));
    PetscCall(MatScale(side->a, -1));
    PetscCallMPI(MPI_Barrier(PETSC_COMM_WORLD));
    const double start = seconds_now();
    PetscCall(KSPSetOperators(side->ksp, side->a, side->a)); /* or the factorisation would wait for the solve */
    PetscCall(KSPSetUp(side->ksp));
    PetscCall(KSPSetUpOnBlocks(side->ksp));
    PetscCallMPI(MPI_Barrier(PETSC_COMM_WORLD));
    const double ready = seconds_now();
    PetscCall(KSPSolve(side->ksp, side->b, side->x));
    const double end = seconds_now();

    PetscInt iterations;
    PetscReal residual, size;
    Vec r;
    PetscCall(KSPGetIterationNumber(side->ksp, &iterations));
    PetscCall(VecDuplicate(side->b, &r));
    PetscCall(MatResidual(side->a, side->b, side->x, r));
    PetscCall(VecNorm(r, NORM_2, &residual));
    PetscCall(VecNorm(side->b, NORM_2, &size));
    PetscCall(VecDestroy(&r));
    *lap = (Lap){{ready - start, (end - ready) / (double)iterations}, iterations, residual / size};
    return 0;
}

static PetscErrorCode petsc_close(PetscSide *side)
{
    PetscCall(KSPDestroy(&side->ksp));
    PetscCall(MatDestroy(&side->a));
    PetscCall(VecDestroy(&side->b));
    PetscCall(VecDestroy(&side->x));
    return 0;
}

static void daemon_open(const Arguments *arguments, const LinearSystem *system, DaemonSide *side)
{
    require(RESIZE(side->x, system->rhs.length) && remote_connect(arguments, &side->client) &&
            remote_upload(side->client, system, &system->matrix, &arguments->solver, &side->matrix));
}

static Lap daemon_lap(const DaemonSide *side, const LinearSystem *system)
{
    const kd_solve_desc desc = {KD_SOLVE_DESC_INIT, .columns = 1, .b = system->rhs.values, .x = side->x};
    kd_report *report = NULL;
    require(remote_check(kd_matrix_update(side->matrix, system->matrix.values, block_matrix_values(&system->matrix))));
    require(remote_solve(side->matrix, &desc, NULL, &report));
    const Lap lap = {{report->setup_seconds, report->solve_seconds / (double)report->iterations},
                     report->iterations,
                     report->relative_residual};
    kd_report_free(&report);
    return lap;
}

/* MPI_Barrier would spin on the cores that the daemon needs. */
static void sleep_until_all_arrive(void)
{
    MPI_Request barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int arrived = 0; !arrived; MPI_Test(&barrier, &arrived, MPI_STATUS_IGNORE))
        usleep(20000);
}

static void print_side(const char *name, const Lap *laps, int64_t count)
{
    double *seconds = NULL;
    require(RESIZE(seconds, count));
    printf("%-8s %10d %10.3e", name, (int)laps->iterations, laps->residual);
    for (int kind = 0; kind < TIMES; kind++) {
        for (int64_t i = 0; i < count; i++)
            seconds[i] = 1e3 * laps[i].seconds[kind];
        PetscSortReal((PetscInt)count, seconds);
        printf(" %10.2f %8.2f %8.2f", (seconds[(count - 1) / 2] + seconds[count / 2]) / 2, seconds[0],
               seconds[count - 1]);
    }
    putchar('\n');
    free(seconds);
}

/* The first lap of each side warms up. */
static void print_laps(const BlockMatrix *a, int ranks, const Lap *theirs, const Lap *ours, int64_t repeat)
{
    printf("%.0f rows, block size %d, ranks %d; medians of %d laps, in ms\n", (double)block_matrix_rows(a),
           (int)a->block_size, ranks, (int)repeat);
    printf("%-8s %10s %10s %10s %8s %8s %10s %8s %8s\n", "", "iterations", "residual", "set-up", "least", "most",
           "iteration", "least", "most");
    print_side("PETSc", theirs + 1, repeat);
    print_side("krylovd", ours + 1, repeat);
}

int main(int argc, char **argv)
{
    PetscCall(PetscInitializeNoArguments());
    unsetenv("KRYLOVD_SERVER"); /* a named daemon may have any number of ranks */
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    Arguments arguments;
    LinearSystem system = {0};
    PetscSide petsc;
    DaemonSide daemon = {0};
    Lap *theirs = NULL, *ours = NULL;
    load(argc, argv, ranks, &arguments, &system);
    require(RESIZE(theirs, arguments.repeat + 1) && RESIZE(ours, arguments.repeat + 1));
    PetscCall(petsc_open(&arguments.solver, &system, &petsc));
    if (rank == 0)
        daemon_open(&arguments, &system, &daemon);
    for (int64_t lap = 0; lap <= arguments.repeat; lap++) {
        if (rank == 0)
            ours[lap] = daemon_lap(&daemon, &system);
        sleep_until_all_arrive();
        PetscCall(petsc_lap(&petsc, &theirs[lap]));
    }
    if (rank == 0)
        print_laps(&system.matrix, ranks, theirs, ours, arguments.repeat);
    kd_disconnect(&daemon.client);
    free(daemon.x);
    free(theirs);
    free(ours);
    linear_system_free(&system);
    PetscCall(petsc_close(&petsc));
    return PetscFinalize();
}
