/* Runs one choice of method and preconditioner for a request. Calls that take an Error are collective. */
#ifndef SYSTEM_ATTEMPT_H
#define SYSTEM_ATTEMPT_H

#include "src/system/system_impl.h"

typedef struct {
    System *system;
    const System *source; /* of the preconditioner */
    OperatorState *state;
    Options asked;
    Options options; /* of the current choice */
    bool ready;      /* that choice has its preconditioner and its workspace */
    Workspace *space;
    WorkspaceSize workspace_size;
    int null_slot;
    const SolveRequest *request;
    SolveReport *report;
    bool unbuildable[PRECOND_COUNT]; /* from the values of this request */
    bool has_slowed;                 /* so the next set-up keeps no structure that earlier values chose */

    /* A pc=direct that is not in use, with an analysis that this column may yet need. */
    Precond *spare;
    bool spare_is_counted; /* among the system's analyses */

    /* A member of a batch has its own copy of the Solve, and must leave the preconditioner as it is. */
    Lockstep *lockstep;
    bool must_go_alone; /* so it has ended without a result */
} Solve;

static inline SolverChoice current_choice(const Solve *solve)
{
    return (SolverChoice){solve->options.solver.krylov.method, solve->options.solver.pc.kind};
}
void report_choice(SolveReport *report, SolverChoice choice, const AmgFigures *figures);

/* Makes `choice` the current one, and keeps or builds its preconditioner. The vectors of an earlier choice may be lost.
 */
Status attempt_prepare(Solve *solve, SolverChoice choice, Error *err);

/* Runs the symbolic factorisation of pc=direct, and keeps it for attempt_prepare. */
Status attempt_predict_direct(Solve *solve, DirectCost *cost, Error *err);

/* Starts on a column, from the request's guess. After a failed attempt_prepare, `it` serves only to judge iterates. */
Status attempt_begin(Solve *solve, int column, Iteration *it, Error *err);

/* Until the column has a reason to stop, or its residual has not fallen tenfold in `window` iterations, unless that is
 * 0. Names the choice in the report. */
Status attempt_iterate(Solve *solve, Iteration *it, int64_t window, Error *err);

#endif
