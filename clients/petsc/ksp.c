/* The KSP type "krylovd": the whole solve, preconditioner included, runs on the daemon. */
#include "clients/petsc/mirror.h"

#include <petsc/private/kspimpl.h>

typedef struct {
    Destination destination;
    char options[LONGEST_TEXT];
    const char *pc; /* the daemon's match for the PC that the program chose */
    Connection *connection;
    Mirror matrix, pc_matrix;
    kd_report *report;
    char pc_failure[LONGEST_TEXT];
} Solver;

/* After the first time, a PC of the type none is taken for the one that set_up has left. */
static PetscErrorCode match_pc(KSP ksp)
{
    static const char *const matches[][2] = {
        {PCNONE, "none"}, {PCJACOBI, "jacobi"}, {PCPBJACOBI, "vpbjacobi"}, {PCVPBJACOBI, "vpbjacobi"}};
    PetscFunctionBegin;
    Solver *solver = ksp->data;
    PC pc;
    PCType type;
    PetscCall(KSPGetPC(ksp, &pc));
    PetscCall(PCGetType(pc, &type));
    if (solver->pc && type && !strcmp(type, PCNONE))
        PetscFunctionReturn(0);
    solver->pc = "auto";
    for (size_t i = 0; type && i < PETSC_STATIC_ARRAY_LENGTH(matches); i++)
        if (!strcmp(type, matches[i][0]))
            solver->pc = matches[i][1];
    PetscFunctionReturn(0);
}

/* PETSc would build its PC after this call, for nothing and perhaps in vain, so only the PC's kind is kept. */
static PetscErrorCode set_up(KSP ksp)
{
    PetscFunctionBegin;
    PetscCall(match_pc(ksp));
    PetscCall(PCSetType(ksp->pc, PCNONE));
    PetscFunctionReturn(0);
}

static KSPConvergedReason reason_of(KSP ksp, const kd_result *result)
{
    static const struct {
        const char *name;
        KSPConvergedReason reason;
    } endings[] = {{"max_iterations", KSP_DIVERGED_ITS},
                   {"diverged", KSP_DIVERGED_DTOL},
                   {"indefinite", KSP_DIVERGED_INDEFINITE_MAT},
                   {"not_finite", KSP_DIVERGED_NANORINF},
                   {"inconsistent", KSP_CONVERGED_RTOL_NORMAL}};
    if (result->converged)
        return result->residual_norm < ksp->abstol ? KSP_CONVERGED_ATOL : KSP_CONVERGED_RTOL;
    if (ksp->converged == KSPConvergedSkip && !strcmp(result->reason, "max_iterations"))
        return KSP_CONVERGED_ITS;
    for (size_t i = 0; i < PETSC_STATIC_ARRAY_LENGTH(endings); i++)
        if (!strcmp(result->reason, endings[i].name))
            return endings[i].reason;
    return KSP_DIVERGED_BREAKDOWN;
}

/* The monitors hear of the iterations after the solve. */
static PetscErrorCode take_result(KSP ksp, const kd_result *result, PetscReal rhs_norm)
{
    PetscFunctionBegin;
    for (ksp->its = 0; ksp->its < result->history_length; ksp->its++) {
        ksp->rnorm = result->history[ksp->its] * rhs_norm;
        PetscCall(KSPLogResidualHistory(ksp, ksp->rnorm));
        PetscCall(KSPMonitor(ksp, ksp->its, ksp->rnorm));
    }
    ksp->its = (PetscInt)result->iterations;
    ksp->rnorm = result->residual_norm;
    ksp->reason = reason_of(ksp, result);
    PetscFunctionReturn(0);
}

static PetscErrorCode write_options(KSP ksp, char *text, size_t size)
{
    PetscFunctionBegin;
    const Solver *solver = ksp->data;
    PetscBool keep;
    int history = ksp->numbermonitors || ksp->res_hist; /* one process alone may keep it */
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &history, 1, MPI_INT, MPI_LOR, solver->connection->comm));
    PetscCall(match_pc(ksp)); /* a new PC for the same operators brings no set_up */
    PetscCall(KSPGetReusePreconditioner(ksp, &keep));
    snprintf(text, size, "pc=%s rtol=%.17g atol=%.17g max_iter=%d transpose=%d history=%d pc.update=%s %s", solver->pc,
             ksp->rtol, fmin(ksp->abstol, 1e300), (int)PetscMin(ksp->max_it, 1000000000), ksp->transpose_solve, history,
             keep ? "keep" : "rebuild", solver->options);
    PetscFunctionReturn(0);
}

static PetscErrorCode solve_remotely(KSP ksp, kd_matrix *pc_source, kd_status *status)
{
    PetscFunctionBegin;
    Solver *solver = ksp->data;
    char options[2 * LONGEST_TEXT];
    const PetscScalar *b;
    PetscScalar *x;
    PetscCall(write_options(ksp, options, sizeof options));
    PetscCall(VecGetArrayRead(ksp->vec_rhs, &b));
    PetscCall(VecGetArray(ksp->vec_sol, &x));
    /* A process with no rows has no array, but must still say that there is a guess. */
    static const double no_rows;
    const kd_solve_desc desc = {KD_SOLVE_DESC_INIT, .b = b,
                                .guess = ksp->guess_zero ? NULL
                                         : x             ? x
                                                         : &no_rows,
                                .x = x, .preconditioner_source = pc_source};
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
    if (*finite)
        PetscCall(mirror_refresh_null_spaces(&solver->matrix, solver->connection, mat));
    if (pc_mat == mat)
        PetscCall(mirror_clear(&solver->pc_matrix));
    else if (*finite)
        PetscCall(mirror_refresh(&solver->pc_matrix, solver->connection, pc_mat, pc_mat, solver->options, finite));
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
    *solver->pc_failure = '\0';
    ksp->its = 0;
    ksp->rnorm = rhs_norm;
    ksp->reason = KSP_DIVERGED_NANORINF;
    PetscBool finite = isfinite(rhs_norm) && isfinite(guess_norm);
    if (finite)
        PetscCall(send_operators(ksp, mat, pc_mat, &finite));
    if (!finite)
        PetscFunctionReturn(0);

    kd_status status = KD_OK;
    PetscCall(solve_remotely(ksp, solver->pc_matrix.resident, &status));
    if (status == KD_ERR_PRECONDITIONER && !ksp->errorifnotconverged) {
        snprintf(solver->pc_failure, sizeof solver->pc_failure, "%s", kd_last_error());
        ksp->reason = KSP_DIVERGED_PC_FAILED;
        PetscFunctionReturn(0);
    }
    CALL_KRYLOVD(solver->connection->comm, status == KD_NOT_CONVERGED ? KD_OK : status);
    PetscCall(ksp->transpose_solve ? KSP_RemoveNullSpaceTranspose(ksp, ksp->vec_sol)
                                   : KSP_RemoveNullSpace(ksp, ksp->vec_sol));
    PetscCall(take_result(ksp, solver->report->results[0], rhs_norm));
    PetscFunctionReturn(0);
}

static PetscErrorCode set_from_options(KSP ksp, PetscOptionItems *PetscOptionsObject)
{
    PetscFunctionBegin;
    Solver *solver = ksp->data;
    Destination *to = &solver->destination;
    PetscOptionsHeadBegin(PetscOptionsObject, "krylovd options");
    PetscCall(PetscOptionsString("-ksp_krylovd_server", "The daemon; by default $KRYLOVD_SERVER, or a private one",
                                 NULL, to->address, to->address, sizeof to->address, NULL));
    PetscCall(PetscOptionsString("-ksp_krylovd_connect", "Options of kd_connect, such as ranks=2,device=gpu", NULL,
                                 to->options, to->options, sizeof to->options, NULL));
    PetscCall(PetscOptionsString("-ksp_krylovd_options", "Solver options, such as method=gmres,pc=dilu", NULL,
                                 solver->options, solver->options, sizeof solver->options, NULL));
    PetscOptionsHeadEnd();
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
    ksp->ops->buildsolution = KSPBuildSolutionDefault;
    ksp->ops->buildresidual = KSPBuildResidualDefault;
    /* The norm is always that of the true residual. The others are accepted, for programs that ask for them. */
    PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_UNPRECONDITIONED, PC_LEFT, 3));
    PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_UNPRECONDITIONED, PC_RIGHT, 2));
    PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_PRECONDITIONED, PC_LEFT, 1));
    PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_NATURAL, PC_LEFT, 1));
    PetscCall(KSPSetSupportedNorm(ksp, KSP_NORM_NONE, PC_LEFT, 1));
    PetscFunctionReturn(0);
}

/* PETSc derives this name from the library's. */
PETSC_EXTERN PetscErrorCode PetscDLLibraryRegister_krylovd_petsc(void);

PetscErrorCode PetscDLLibraryRegister_krylovd_petsc(void)
{
    PetscFunctionBegin;
    PetscInt major, minor;
    PetscCall(PetscGetVersionNumber(&major, &minor, NULL, NULL));
    PetscCheck(major == PETSC_VERSION_MAJOR && minor == PETSC_VERSION_MINOR, PETSC_COMM_SELF, PETSC_ERR_LIB,
               "the krylovd plug-in was built for PETSc %d.%d; build it again with this one", PETSC_VERSION_MAJOR,
               PETSC_VERSION_MINOR);
    PetscCall(KSPRegister("krylovd", create));
    PetscFunctionReturn(0);
}
