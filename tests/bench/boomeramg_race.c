/* usage: boomeramg_race [MATRIX [RHS] | --model NAME [SIZES]] [--repeat N] [--set KEY=VALUE]...
 *
 * A first solve of a scalar system on one CPU rank, from CSR arrays to x: PETSc's CG with BoomerAMG, and a private
 * daemon with its defaults, in turns. PETSc uses the arrays in place. PETSC_OPTIONS overrides its options.
 * Set OPENBLAS_NUM_THREADS=1. */
#include "clients/cli/bench/bench.h"
#include "clients/cli/load.h"

#include <petscksp.h>

static const char PETSC_DEFAULTS[] =
    "-ksp_type cg -ksp_norm_type unpreconditioned -ksp_rtol 1e-8 -pc_type hypre -pc_hypre_boomeramg_coarsen_type HMIS "
    "-pc_hypre_boomeramg_interp_type ext+i -pc_hypre_boomeramg_P_max 4 -pc_hypre_boomeramg_agg_nl 1 "
    "-pc_hypre_boomeramg_no_CF -pc_hypre_boomeramg_relax_type_down SOR/Jacobi "
    "-pc_hypre_boomeramg_relax_type_up backward-SOR/Jacobi";

enum { PETSC, KRYLOVD, SIDES };

typedef struct {
    double seconds[PHASE_COUNT];
    int64_t iterations;
    double residual; /* true and relative */
} Lap;

static void require(bool ok)
{
    if (ok)
        return;
    fprintf(stderr, "boomeramg_race: %s\n", last_failure()->message);
    exit((int)last_failure()->status);
}

static PetscErrorCode petsc_lap(const LinearSystem *system, Lap *lap)
{
    const BlockMatrix *given = &system->matrix;
    const PetscInt rows = (PetscInt)given->block_rows, entries = (PetscInt)given->row_start[rows];
    PetscInt *start, *column, iterations;
    PetscReal residual, size;
    Mat a;
    Vec b, x, r;
    KSP ksp;
    PetscCall(PetscMalloc2(rows + 1, &start, entries, &column));
    for (PetscInt row = 0; row <= rows; row++)
        start[row] = (PetscInt)given->row_start[row];
    for (PetscInt k = 0; k < entries; k++)
        column[k] = given->column[k];

    const double began = seconds_now();
    PetscCall(MatCreateSeqAIJWithArrays(PETSC_COMM_SELF, rows, rows, start, column, given->values, &a));
    PetscCall(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, rows, system->rhs.values, &b));
    PetscCall(VecDuplicate(b, &x));
    const double assembled = seconds_now();
    PetscCall(KSPCreate(PETSC_COMM_SELF, &ksp));
    PetscCall(KSPSetOperators(ksp, a, a));
    PetscCall(KSPSetFromOptions(ksp));
    PetscCall(KSPSetUp(ksp));
    const double ready = seconds_now();
    PetscCall(KSPSolve(ksp, b, x));
    const double end = seconds_now();

    PetscCall(KSPGetIterationNumber(ksp, &iterations));
    PetscCall(VecDuplicate(b, &r));
    PetscCall(MatResidual(a, b, x, r));
    PetscCall(VecNorm(r, NORM_2, &residual));
    PetscCall(VecNorm(b, NORM_2, &size));
    *lap = (Lap){{[PHASE_TOTAL] = end - began, [PHASE_SETUP] = ready - assembled, [PHASE_ITERATIONS] = end - ready},
                 iterations,
                 residual / size};
    PetscCall(KSPDestroy(&ksp));
    PetscCall(MatDestroy(&a));
    PetscCall(VecDestroy(&b));
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&r));
    return PetscFree2(start, column);
}

static Lap daemon_lap(const Bench *bench, const OptionText *options)
{
    EndToEnd run = {.options = *options};
    require(bench_end_to_end(bench, &run));
    const Step *first = &run.steps[STEP_FIRST_SOLVE];
    Lap lap = {.iterations = first->report->iterations, .residual = first->relative_residual};
    memcpy(lap.seconds, first->seconds, sizeof lap.seconds);
    for (int step = 0; step < STEP_COUNT; step++)
        kd_report_free(&run.steps[step].report);
    return lap;
}

/* Returns the median of the total. */
static double print_side(const char *name, const Lap *laps, int64_t count)
{
    double *samples = NULL, ms[PHASE_COUNT];
    require(RESIZE(samples, count));
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        for (int64_t lap = 0; lap < count; lap++)
            samples[lap] = 1e3 * laps[lap].seconds[phase];
        ms[phase] = bench_median(samples, count);
    }
    printf("%-8s %10.0f %10.0f %10.0f %10d %10.1e\n", name, ms[PHASE_TOTAL], ms[PHASE_SETUP], ms[PHASE_ITERATIONS],
           (int)laps->iterations, laps->residual);
    free(samples);
    return ms[PHASE_TOTAL];
}

int main(int argc, char **argv)
{
    PetscCall(PetscOptionsInsertString(NULL, PETSC_DEFAULTS));
    PetscCall(PetscInitializeNoArguments());
    unsetenv("KRYLOVD_SERVER");
    Arguments arguments;
    Bench bench = {.repeat = 1};
    LinearSystem *system = &bench.system;
    Lap *laps[SIDES] = {NULL};
    require(arguments_parse(argc, argv, FLAGS_SOLVER | FLAGS_BENCH | FLAGS_MODEL, &arguments));
    snprintf(arguments.connection.text, sizeof arguments.connection.text, "device=cpu ranks=1");
    require(arguments.model ? load_model(arguments.model, &arguments, system) : load_files(&arguments, system));
    require((system->matrix.block_size == 1 && !system->matrix.is_complex && system->rhs.count == 1) ||
            fail("the race takes a real scalar system with one right-hand side"));
    require(RESIZE(laps[PETSC], arguments.repeat) && RESIZE(laps[KRYLOVD], arguments.repeat) &&
            plain_arrays_create(system, false, 0, &bench.plain) && remote_connect(&arguments, &bench.client));
    PetscCall(petsc_lap(system, laps[PETSC])); /* warms up, as does each of the daemon's laps */
    for (int64_t lap = 0; lap < arguments.repeat; lap++) {
        laps[KRYLOVD][lap] = daemon_lap(&bench, &arguments.solver);
        PetscCall(petsc_lap(system, &laps[PETSC][lap]));
    }
    printf("%.0f rows; medians of %d laps, in ms\n", (double)system->matrix.block_rows, (int)arguments.repeat);
    printf("%-8s %10s %10s %10s %10s %10s\n", "", "total", "set-up", "solve", "iterations", "residual");
    const double theirs = print_side("PETSc", laps[PETSC], arguments.repeat);
    const double ours = print_side("krylovd", laps[KRYLOVD], arguments.repeat);
    printf("krylovd is %.2f times as fast\n", theirs / ours);
    kd_disconnect(&bench.client);
    plain_arrays_free(&bench.plain);
    linear_system_free(system);
    free(laps[PETSC]);
    free(laps[KRYLOVD]);
    return PetscFinalize();
}
