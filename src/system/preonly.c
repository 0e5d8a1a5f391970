#include "src/system/preonly.h"

#include "src/system/auto_choice.h"
#include "src/system/convergence.h"
#include "src/system/driver.h"

/* No stopping test has judged x, so it never counts as converged. */
static Status apply_to_column(Solve *solve, int column, Error *err)
{
    Status rc = STATUS_OK;
    Iteration it;
    TRY(attempt_begin(solve, column, &it, err));
    precond_apply(it.pc, it.b, it.krylov.x);
    /* After a stall, the preconditioner has taken a schedule that cannot stall. */
    if (team_total(it.a->team, precond_stalled(it.pc)))
        precond_apply(it.pc, it.b, it.krylov.x);
    convergence_measure(&it);
    driver_record_residual(&it);
    it.result->iterations = 1;
    result_conclude(it.result, REASON_MAX_ITERATIONS, &solve->options.solver.krylov.tolerance);
    TRY(team_check(it.a->team, it.krylov.backend, err));
    TRY(driver_end(&it, err));
done:
    return rc;
}

Status apply_preconditioner(Solve *solve, Error *err)
{
    Status rc = STATUS_OK;
    /* pc.update=auto goes by the iterations, which only the client's method sees. */
    if (solve->asked.update == UPDATE_AUTO)
        solve->asked.update = UPDATE_REBUILD;
    AutoSolve c = {.solve = solve, .problem = auto_problem(solve)};
    SolverChoice choice;
    TRY(auto_choose_first(&c, &choice, err));
    TRY(attempt_prepare(solve, choice, err));
    const Precond *pc = solve->state->pc;
    if (precond_tree_has(pc, PC_NONLINEAR))
        TRY(fail(err, STATUS_BAD_INPUT,
                 "preonly needs a linear preconditioner, but this pc=%s runs an inner method; name one that has none",
                 precond_name(choice.pc)));
    report_choice(solve->report, choice, &pc->multigrid);
    report_note(solve->report, "%s", pc->note);
    for (int column = 0; column < solve->request->columns; column++)
        TRY(apply_to_column(solve, column, err));
done:
    precond_destroy(&solve->spare);
    return rc;
}
