/* The KSP type "krylovd": the whole solve, preconditioner included, runs on the daemon. */
#include "clients/petsc/convergence.h"
#include "clients/petsc/deferred_pc.h"
#include "clients/petsc/hints.h"
#include "clients/petsc/pc_options.h"
#include "clients/petsc/product.h"

#include <petsc/private/kspimpl.h>
#include <petsc/private/pcimpl.h>

#if PETSC_VERSION_LT(3, 23, 0)
typedef PetscOptionItems *OptionItems;
#else
typedef PetscOptionItems OptionItems;
#endif

typedef struct {
    DaemonSettings destination;
    char options[MAX_TEXT];
    Connection *connection;
    Mirror matrix, pc_matrix;
    Hints hints;
    kd_report *report;
    char pc_failure[MAX_TEXT];
    PetscBool lacks_direct; /* the daemon has no pc=direct */
} Solver;

static PetscErrorCode set_up(KSP ksp)
{
    PetscFunctionBegin;
    PC pc;
    PetscCall(KSPGetPC(ksp, &pc));
    PetscCall(pc_defer(pc));
    PetscCall(hints_watch_coordinates(pc));
    PetscFunctionReturn(0);
}

/* Monitors are called after the solve. A continued solve's history starts with the previous one's last residual. */
static PetscErrorCode take_result(KSP ksp, const kd_result *result, const Tolerances *tolerances)
{
    PetscFunctionBegin;
    const PetscInt before = ksp->its;
    for (PetscInt i = tolerances->tightened ? 1 : 0; i < result->history_length; i++) {
        ksp->its = before + i;
        ksp->rnorm = result->history[i] * tolerances->rhs_norm;
        PetscCall(KSPLogResidualHistory(ksp, ksp->rnorm));
        PetscCall(KSPMonitor(ksp, ksp->its, ksp->rnorm));
    }
    ksp->its = before + (PetscInt)result->iterations;
    ksp->rnorm = result->residual_norm;
    PetscFunctionReturn(0);
}

/* The last value of an option counts. The user's override the KSP's, but not tolerances that have been tightened. */
static PetscErrorCode write_options(KSP ksp, const Tolerances *tolerances, char *text, size_t size)
{
    PetscFunctionBegin;
    const Solver *solver = ksp->data;
    const char *pc = NULL;
    char limits[128];
    PetscBool keep;
    int history = ksp->numbermonitors || ksp->res_hist; /* one process alone may keep it */
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &history, 1, MPI_INT, MPI_LOR, solver->connection->comm));
    PetscCall(pc_options(ksp->pc, !solver->lacks_direct, &pc));
    PetscCall(KSPGetReusePreconditioner(ksp, &keep));
    PetscInt min_it = 0;
#if PETSC_VERSION_GE(3, 20, 0)
    PetscCall(KSPGetMinimumIterations(ksp, &min_it));
#endif
    snprintf(limits, sizeof limits, "rtol=%.17g atol=%.17g min_iter=%d max_iter=%d", tolerances->rtol, tolerances->atol,
             (int)PetscClipInterval(min_it - ksp->its, 0, 1000000000),
             (int)PetscMin(ksp->max_it - ksp->its, 1000000000));
    snprintf(text, size, "%s transpose=%d history=%d pc.update=%s %s %s %s", pc, ksp->transpose_solve, history,
             keep ? "keep" : "rebuild", limits, solver->options, tolerances->tightened ? limits : "");
    PetscFunctionReturn(0);
}

static PetscErrorCode solve_remotely(KSP ksp, const Tolerances *tolerances, kd_status *status)
{
    PetscFunctionBegin;
    Solver *solver = ksp->data;
    char options[2 * MAX_TEXT];
    const PetscScalar *b;
    PetscScalar *x;
    PetscCall(write_options(ksp, tolerances, options, sizeof options));
    PetscCall(VecGetArrayRead(ksp->vec_rhs, &b));
    PetscCall(VecGetArray(ksp->vec_sol, &x));
    kd_solve_desc desc = {KD_SOLVE_DESC_INIT, .b = b, .x = x, .preconditioner_source = solver->pc_matrix.resident};
    /* A process with no rows has no array, but must still say that there is a guess. */
    static const double no_rows;
    if (!ksp->guess_zero || tolerances->tightened)
        desc.guess = x ? x : &no_rows;
    kd_report_free(&solver->report);
    *status = kd_solve_with(solver->matrix.resident, &desc, options, &solver->report);
    PetscCall(VecRestoreArray(ksp->vec_sol, &x));
    PetscCall(VecRestoreArrayRead(ksp->vec_rhs, &b));
    PetscFunctionReturn(0);
}

static PetscErrorCode send_operators(KSP ksp, Mat mat, Mat pc_mat, PetscBool *finite)
{
    PetscFunctionBegin;
    Solver *solver = ksp->data;
    if (!solver->connection)
        PetscCall(connection_acquire(PetscObjectComm((PetscObject)ksp), &solver->destination, &solver->connection));
    PetscCall(mirror_refresh(&solver->matrix, solver->connection, mat, pc_mat, solver->options, finite));
    if (*finite) {
        PetscCall(mirror_refresh_null_spaces(&solver->matrix, solver->connection, mat));
        PetscCall(hints_refresh(&solver->hints, &solver->matrix, ksp->pc));
    }
    if (pc_mat == mat)
        PetscCall(mirror_clear(&solver->pc_matrix));
    else if (*finite)
        PetscCall(mirror_refresh(&solver->pc_matrix, solver->connection, pc_mat, pc_mat, solver->options, finite));
    PetscFunctionReturn(0);
}

/* For programs that do not ask for the reason. */
static PetscErrorCode make_infinite(Vec x)
{
#if PETSC_VERSION_LT(3, 22, 0)
    return VecSetInf(x);
#else
    return VecFlag(x, 1);
#endif
}

static PetscErrorCode iterate(KSP ksp, PetscReal rhs_norm)
{
    PetscFunctionBegin;
    Solver *solver = ksp->data;
    Tolerances tolerances;
    PetscCall(convergence_start(ksp, rhs_norm, &tolerances));
    while (ksp->reason == KSP_CONVERGED_ITERATING) {
        kd_status status = KD_OK;
        PetscCall(solve_remotely(ksp, &tolerances, &status));
        if (status == KD_ERR_INPUT && !solver->lacks_direct && strstr(kd_last_error(), "pc=direct needs MUMPS")) {
            solver->lacks_direct = PETSC_TRUE;
            continue;
        }
        if (status == KD_ERR_PRECONDITIONER && !ksp->errorifnotconverged) {
            snprintf(solver->pc_failure, sizeof solver->pc_failure, "%s", kd_last_error());
            ksp->reason = KSP_DIVERGED_PC_FAILED;
            PetscCall(PCSetFailedReason(ksp->pc, PC_SETUP_ERROR));
            PetscCall(make_infinite(ksp->vec_sol));
            break;
        }
        CALL_KRYLOVD(solver->connection->comm, status == KD_NOT_CONVERGED ? KD_OK : status);
        PetscCall(ksp->transpose_solve ? KSP_RemoveNullSpaceTranspose(ksp, ksp->vec_sol)
                                       : KSP_RemoveNullSpace(ksp, ksp->vec_sol));
        PetscCall(take_result(ksp, solver->report->results[0], &tolerances));
        PetscCall(convergence_judge(ksp, solver->report->results[0], &tolerances));
    }
    PetscFunctionReturn(0);
}

/* As in PETSc's own methods, NaN and a failed preconditioner are reasons, from which SNES and TS can recover. */
static PetscErrorCode solve(KSP ksp)
{
    PetscFunctionBegin;
    Solver *solver = ksp->data;
    Mat mat, pc_mat;
    PetscReal rhs_norm, guess_norm;
    PetscCall(KSPGetOperators(ksp, &mat, &pc_mat));
    PetscCall(VecNorm(ksp->vec_rhs, NORM_2, &rhs_norm));
    PetscCall(VecNorm(ksp->vec_sol, NORM_2, &guess_norm));
    kd_report_free(&solver->report);
    if (*solver->pc_failure)
        PetscCall(PCSetFailedReason(ksp->pc, PC_NOERROR));
    *solver->pc_failure = '\0';
    ksp->its = 0;
    PetscBool finite = isfinite(rhs_norm) && isfinite(guess_norm);
    if (finite)
        PetscCall(send_operators(ksp, mat, pc_mat, &finite));
    if (finite) {
        PetscCall(check_product(&solver->matrix, solver->connection, mat, ksp->transpose_solve));
        PetscCall(iterate(ksp, rhs_norm));
    } else {
        ksp->rnorm = NAN;
        ksp->reason = KSP_DIVERGED_NANORINF;
        if (ksp->guess_zero) /* a guess stays, for the program's next attempt */
            PetscCall(make_infinite(ksp->vec_sol));
    }
    PetscFunctionReturn(0);
}

/* KSPBuildSolutionDefault would apply a PC on the right. */
static PetscErrorCode build_solution(KSP ksp, Vec space, Vec *solution)
{
    PetscFunctionBegin;
    if (space)
        PetscCall(VecCopy(ksp->vec_sol, space));
    if (solution)
        *solution = space ? space : ksp->vec_sol;
    PetscFunctionReturn(0);
}

static PetscErrorCode set_from_options(KSP ksp, OptionItems PetscOptionsObject)
{
    PetscFunctionBegin;
    Solver *solver = ksp->data;
    DaemonSettings *to = &solver->destination;
    PetscOptionsHeadBegin(PetscOptionsObject, "krylovd options");
    PetscCall(PetscOptionsString("-ksp_krylovd_server", "The daemon; by default $KRYLOVD_SERVER, or a private one",
                                 NULL, to->address, to->address, sizeof to->address, NULL));
    PetscCall(PetscOptionsString("-ksp_krylovd_connect", "Options of kd_connect, such as ranks=2,device=gpu", NULL,
                                 to->options, to->options, sizeof to->options, NULL));
    PetscCall(PetscOptionsString("-ksp_krylovd_options", "Solver options, such as method=gmres,pc=dilu", NULL,
                                 solver->options, solver->options, sizeof solver->options, NULL));
    PetscOptionsHeadEnd();
    /* Newer versions give the PC its type only after this, which would end the watch. */
    if (ksp->pc && !ksp->skippcsetfromoptions && !ksp->pc->setfromoptionscalled)
        PetscCall(PCSetFromOptions(ksp->pc));
    if (ksp->pc)
        PetscCall(hints_watch_coordinates(ksp->pc));
    PetscFunctionReturn(0);
}

static PetscErrorCode view(KSP ksp, PetscViewer viewer)
{
    PetscFunctionBegin;
    const Solver *solver = ksp->data;
    const kd_report *report = solver->report;
    PetscBool ascii;
    PetscCall(PetscObjectTypeCompare((PetscObject)viewer, PETSCVIEWERASCII, &ascii));
    if (!ascii || !solver->connection)
        PetscFunctionReturn(0);
    PetscCall(PetscViewerASCIIPrintf(viewer, "  daemon %s: uploads=%d, updates=%d\n",
                                     kd_client_address(solver->connection->client), solver->matrix.uploads,
                                     solver->matrix.updates));
    const Hints *hints = &solver->hints;
    PetscCall(PetscViewerASCIIPrintf(viewer, "  fields=%d, near null vectors=%d, coordinates=%d\n", (int)hints->fields,
                                     (int)hints->vectors, (int)hints->dimension));
    if (*hints->refusal)
        PetscCall(PetscViewerASCIIPrintf(viewer, "  not used: %s\n", hints->refusal));
    if (*solver->pc_failure)
        PetscCall(PetscViewerASCIIPrintf(viewer, "  %s\n", solver->pc_failure));
    if (report)
        PetscCall(PetscViewerASCIIPrintf(viewer, "  method=%s, pc=%s%s, device=%s, ranks=%d\n", report->method,
                                         report->pc, report->pc_stale ? " (from earlier values)" : "", report->device,
                                         report->ranks));
    for (int64_t i = 0; report && i < report->note_count; i++)
        PetscCall(PetscViewerASCIIPrintf(viewer, "  note: %s\n", report->notes[i]));
    PetscFunctionReturn(0);
}

static PetscErrorCode reset(KSP ksp)
{
    PetscFunctionBegin;
    Solver *solver = ksp->data;
    if (solver) {
        kd_report_free(&solver->report);
        PetscCall(hints_clear(&solver->hints));
        PetscCall(mirror_clear(&solver->matrix));
        PetscCall(mirror_clear(&solver->pc_matrix));
    }
    PetscFunctionReturn(0);
}

static PetscErrorCode destroy(KSP ksp)
{
    PetscFunctionBegin;
    Solver *solver = ksp->data;
    PetscCall(reset(ksp));
    PetscCall(connection_release(&solver->connection));
    ksp->setupnewmatrix = PETSC_FALSE;
    PetscCall(PetscFree(ksp->data));
    PetscFunctionReturn(0);
}

static PetscErrorCode create(KSP ksp)
{
    PetscFunctionBegin;
    Solver *solver;
    PetscCall(PetscNew(&solver));
    ksp->data = solver;
    ksp->setupnewmatrix = PETSC_TRUE;
    ksp->ops->setup = set_up;
    ksp->ops->solve = solve;
    ksp->ops->setfromoptions = set_from_options;
    ksp->ops->view = view;
    ksp->ops->reset = reset;
    ksp->ops->destroy = destroy;
    ksp->ops->buildsolution = build_solution;
    ksp->ops->buildresidual = KSPBuildResidualDefault;
    /* The norm is always that of the true residual. The others are accepted, for programs that ask for them. */
    PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_UNPRECONDITIONED, PC_LEFT, 3));
    PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_UNPRECONDITIONED, PC_RIGHT, 2));
    PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_PRECONDITIONED, PC_LEFT, 1));
    PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_NATURAL, PC_LEFT, 1));
    PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_NONE, PC_LEFT, 1));
    PetscFunctionReturn(0);
}

#define OTHER_PETSC "the krylovd plug-in was built for another PETSc: %d.%d, with real doubles and %d-bit indices"
#define OUR_PETSC PETSC_VERSION_MAJOR, PETSC_VERSION_MINOR, 8 * (int)sizeof(PetscInt)

/* Builds with other scalars or indices have the same version and the same symbols. */
static PetscErrorCode check_petsc(void)
{
    /* If Python has loaded another PETSc, we reach only the one that we link, which is not initialised. */
    if (PETSC_COMM_WORLD == MPI_COMM_NULL) {
        fprintf(stderr, OTHER_PETSC "\n", OUR_PETSC);
        return PETSC_ERR_LIB;
    }
    PetscFunctionBegin;
    PetscDataType scalar;
    PetscBool found;
    size_t index_size;
    PetscInt major = 0, minor = 0;
    PetscCall(PetscDataTypeFromString("scalar", &scalar, &found));
    PetscCall(PetscDataTypeGetSize(PETSC_INT, &index_size));
    if (found && scalar == PETSC_DOUBLE && index_size == sizeof(PetscInt))
        PetscCall(PetscGetVersionNumber(&major, &minor, NULL, NULL));
    PetscCheck(major == PETSC_VERSION_MAJOR && minor == PETSC_VERSION_MINOR, PETSC_COMM_SELF, PETSC_ERR_LIB,
               OTHER_PETSC, OUR_PETSC);
    PetscFunctionReturn(0);
}

/* PETSc derives this name from the library's. */
PETSC_EXTERN PetscErrorCode PetscDLLibraryRegister_krylovd_petsc(void);

PetscErrorCode PetscDLLibraryRegister_krylovd_petsc(void)
{
    PetscFunctionBegin;
    PetscCall(check_petsc());
    PetscCall(KSPRegister(KRYLOVD_TYPE, create));
    PetscFunctionReturn(0);
}
