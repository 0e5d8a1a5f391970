/* What `auto` tries, in which order, and how long it waits for each. Nothing here computes or communicates. */
#ifndef KRYLOV_LADDER_H
#define KRYLOV_LADDER_H

#include "src/krylov/krylov.h"
#include "src/matrix/traits.h"

/* Positions in METHOD_CHOICES and PRECOND_CHOICES; all zero for none. */
typedef struct {
    int method, pc;
} Step;

enum { MOST_STEPS = 12 };

typedef struct {
    Step steps[MOST_STEPS];
    int count;
} Ladder;

/* The same on every rank. */
typedef struct {
    const Options *asked;
    int64_t rows; /* real ones, as stored */
    int block_size;
    bool is_complex;
    bool has_source;  /* the preconditioner is to come from a separate matrix */
    bool matrix_free; /* and then without traits */
    bool has_cpr_weights;
    bool lu_fits;
} Situation;

/* Each step keeps what the options name. There is at least one. */
Ladder ladder_for(const Situation *situation, const Traits *traits);

/* The iterations in which a step has to gain a digit, while others are left to try. */
int64_t ladder_patience(const Situation *situation, Step step);

/* The options, with nothing left to choose. */
Options options_of_step(const Options *asked, Step step);

/* Which settings have been made that bear on the order of the steps. */
int ladder_hints(const Situation *situation);

static inline bool same_step(Step a, Step b) { return a.method == b.method && a.pc == b.pc; }
bool ladder_has(const Ladder *ladder, Step step);

/* Unless it is there already. */
void ladder_add(Ladder *ladder, Step step);

#endif
