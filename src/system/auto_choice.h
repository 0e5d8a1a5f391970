/* Which solver `auto` tries first and next, from the traits, the expected costs and what has happened so far. */
#ifndef SYSTEM_AUTO_CHOICE_H
#define SYSTEM_AUTO_CHOICE_H

#include "src/system/attempt.h"

enum { LU = PRECOND_INDEX(precond_lu), DIRECT = PRECOND_INDEX(precond_direct) };

/* The running iteration's cost, in nominal seconds. */
typedef struct {
    int64_t first_iteration;
    double per_iteration; /* 0 until it is needed */
    double direct;        /* the least that pc=direct takes, until that is predicted */
    bool may_factor, is_predicted, has_left;
    SolverChoice rival; /* the iteration for which this one may be put off */
    Error failure;      /* of the prediction */
} Review;

typedef struct {
    Solve *solve;
    int column;
    ProblemInfo problem;
    FallbackList fallbacks; /* empty until the matrix has been sampled */
    Traits traits;
    bool has_chosen_afresh;
    FallbackList tried;
    Review review;
    SolverChoice put_off;   /* it counts as untried */
    double put_off_seconds; /* what it still needed */
    double spent;           /* nominal seconds, on the choices that have failed */
    Iteration it;
    bool has_run;      /* some choice has had its preconditioner */
    bool is_singular;  /* to rounding, so that a costly factorisation cannot help */
    bool lacks_memory; /* for the set-up of some choice */
    Error setup_error; /* of ILU, which names a row; or else the first */

    Arena arena;
    double *best_x;    /* NULL while the start is the best */
    bool best_is_huge; /* it has grown along a null vector, so that no choice could improve on it */
    double best_merit, start_merit;
    SolverChoice best_choice;
    AmgFigures best_figures;
    bool holds_best; /* its x is no worse */

    SolverChoice best_slow; /* of those that were left for being slow, the one that gained most in an iteration */
    double best_rate;
} AutoSolve;

static inline bool has_choice(const Options *asked)
{
    return asked->solver.krylov.method == METHOD_AUTO || asked->solver.pc.kind == PRECOND_AUTO;
}

static inline bool is_out_of_iterations(const AutoSolve *c)
{
    return c->it.result->iterations >= c->solve->asked.solver.krylov.max_iter;
}

static inline bool auto_has_tried(const AutoSolve *c, SolverChoice choice)
{
    return fallbacks_contain(&c->tried, choice) && !same_choice(choice, c->put_off);
}

ProblemInfo auto_problem(const Solve *solve);

/* The method has to suit the operator, and the preconditioner the matrix that it is built from. */
Status auto_list_fallbacks(AutoSolve *c, Error *err);

bool auto_may_choose_direct(const AutoSolve *c);

Status auto_choose_first(AutoSolve *c, SolverChoice *choice, Error *err);

/* Whether that would be the last choice again, and it has solved a right-hand side. */
bool auto_choice_has_worked(const AutoSolve *c);

/* With the choice that has converged. */
void auto_remember_success(const AutoSolve *c);

/* Once the choice is prepared, and after that many iterations of others. */
Review auto_begin_review(const AutoSolve *c, SolverChoice choice, int64_t iterations);

/* An iteration that ends soon never gets as far as the symbolic factorisation. */
bool auto_should_leave(void *context, double remaining);

/* What comes after the choices tried so far: pc=direct, or the next iteration, or the best of the slow ones without a
 * stagnation window, or none. */
Status auto_choose_next(AutoSolve *c, SolverChoice *next, Error *err);

/* The stagnation window applies only while a fallback may be left. */
int64_t auto_window(const AutoSolve *c, SolverChoice choice, bool again);

#endif
