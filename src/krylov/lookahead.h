/* How many iterations a method queues before the host reads their scalars: at most `check_interval`. */
#ifndef KRYLOV_LOOKAHEAD_H
#define KRYLOV_LOOKAHEAD_H

#include "src/krylov/krylov.h"

typedef struct {
    int interval;
    int queued, taken; /* of the present iterations */
    double norms[2];   /* of the residual, before them and after those taken */
} Lookahead;

Lookahead lookahead_begin(const Krylov *k);

/* Begins the next iterations, and gives their number, from 1 to `most`. */
int lookahead_next(Lookahead *lookahead, const Krylov *k, int most);

static inline void lookahead_take(Lookahead *lookahead, double residual_norm)
{
    lookahead->taken++;
    lookahead->norms[1] = residual_norm;
}

#endif
