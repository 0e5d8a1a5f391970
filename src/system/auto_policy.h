/* What `auto` tries, in which order, and how long it waits for each. Nothing here computes or communicates. */
#ifndef SYSTEM_AUTO_POLICY_H
#define SYSTEM_AUTO_POLICY_H

#include "src/matrix/traits.h"
#include "src/system/iteration.h"

/* Positions in METHOD_CHOICES and PRECOND_CHOICES; all zero for none. */
typedef struct {
    int method, pc;
} SolverChoice;

enum { MAX_FALLBACKS = 16 };

typedef struct {
    SolverChoice choices[MAX_FALLBACKS];
    int count;
} FallbackList;

/* The same on every rank. */
typedef struct {
    const Options *asked;
    int64_t rows; /* real ones, as stored */
    int block_size;
    bool is_complex;
    bool has_source;  /* the preconditioner is to come from a separate matrix */
    bool matrix_free; /* and then without traits */
    bool has_cpr_weights, has_fields, has_near_null_space;
    int last_resort; /* pc=direct; without MUMPS, pc=lu where that is affordable; or 0 */
} ProblemInfo;

/* Each choice keeps what the options name. There is at least one. */
FallbackList auto_fallbacks(const ProblemInfo *problem, const Traits *traits);

/* pc=direct, with the method that the options name. It is in no list, since its place depends on its cost. */
SolverChoice direct_choice(const ProblemInfo *problem);

bool is_solid(const ProblemInfo *problem, const Traits *traits);

/* Whether the choice should run before pc=direct is even considered. */
bool deserves_trial(const ProblemInfo *problem, const Traits *traits, SolverChoice choice);

/* Multigrid, if the choice is ILU and the matrix one of convection and diffusion; or else none. */
SolverChoice rival_of(const ProblemInfo *problem, const Traits *traits, SolverChoice choice);

/* The iterations in which the residual must fall tenfold, while others are left to try. */
int64_t stagnation_window(const ProblemInfo *problem, SolverChoice choice);

/* The options, with nothing left to choose. */
Options options_of_choice(const Options *asked, SolverChoice choice);

/* Which settings have been made that bear on the order of the choices. */
int auto_hints(const ProblemInfo *problem);

static inline bool is_factorisation(int pc)
{
    return pc == PRECOND_INDEX(precond_lu) || pc == PRECOND_INDEX(precond_direct);
}
static inline bool same_choice(SolverChoice a, SolverChoice b) { return a.method == b.method && a.pc == b.pc; }
bool fallbacks_contain(const FallbackList *fallbacks, SolverChoice choice);

/* Unless it is there already. */
void fallbacks_add(FallbackList *fallbacks, SolverChoice choice);

#endif
