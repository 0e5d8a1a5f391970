/* The choice that converged last, which the next solve begins with until the values have outgrown it. Nothing here
 * computes or communicates. */
#ifndef SYSTEM_LAST_CHOICE_H
#define SYSTEM_LAST_CHOICE_H

#include "src/system/auto_policy.h"

/* What a choice is made for. */
typedef struct {
    int64_t source_id; /* of the preconditioner */
    int hints;
    int64_t version; /* of the values */
} ChoiceContext;

typedef struct {
    SolverChoice choice;
    ChoiceContext made_for;
    Traits traits;
    bool is_first;       /* of those that the traits suggest */
    bool is_provisional; /* it followed the failure of an older choice, and the first has not been tried afresh */
    double iterations_per_digit; /* on the values that it was made for; 0 if not known */

    int64_t last_version;      /* that it has solved with */
    bool is_slower, is_faster; /* on later values, by much */
} LastChoice;

typedef enum { CHOICE_HOLDS, CHOICE_HOLDS_IF_TRAITS_DO, CHOICE_EXPIRED } ChoiceStanding;

ChoiceStanding last_choice_standing(const LastChoice *last, const ChoiceContext *now, PrecondUpdate update);

/* Notes that the choice has gained `digits` in `iterations`, with a preconditioner from the present values. */
void last_choice_observe(LastChoice *last, int64_t version, int64_t iterations, double digits);

#endif
