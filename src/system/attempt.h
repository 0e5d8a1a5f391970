/* One method and one preconditioner, at work on a request. Calls that take an Error are collective. */
#ifndef SYSTEM_ATTEMPT_H
#define SYSTEM_ATTEMPT_H

#include "src/system/system_impl.h"

typedef struct {
    System *system;
    const System *source; /* of the preconditioner */
    OperatorState *state;
    Options asked;
    Options options; /* of the step in hand */
    bool ready;      /* that step has its preconditioner and its workspace */
    int null_slot;
    const SolveRequest *request;
    SolveReport *report;
    bool unbuildable[PRECOND_COUNT]; /* from the values of this request */
} Solve;

static inline SolverChoice current_choice(const Solve *solve)
{
    return (SolverChoice){solve->options.method, solve->options.pc.kind};
}
const char *method_name(int method);
void report_choice(SolveReport *report, SolverChoice step, const AmgFigures *figures);

/* Makes `step` the one in hand, and keeps or builds its preconditioner. The vectors of an earlier step may be lost. */
Status attempt_prepare(Solve *solve, SolverChoice step, Error *err);

/* Starts on a column, from the request's guess. After a failed attempt_prepare, `k` serves only to judge iterates. */
Status attempt_begin(Solve *solve, int column, Krylov *k, Error *err);

/* Until the column has a reason to stop, or has not gained a digit in `patience` iterations, unless that is 0.
 * Names the step in the report. */
Status attempt_iterate(Solve *solve, Krylov *k, int64_t patience, Error *err);

#endif
