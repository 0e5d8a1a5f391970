#include "src/system/last_choice.h"

#include <math.h>

/* A solve is much slower or faster if its iterations differ by this factor, and by this count. */
static const double MUCH = 1.75;
enum { SLACK = 3 };

/* Fewer tell little of the rate of convergence. */
static const double MIN_DIGITS = 1;

/* A Newton loop pays nothing while its first choice does well. A fallback gives the first choice another chance when
 * the values change their kind; a factorisation, whose iterations tell nothing, also for every second set of values. */
ChoiceStanding last_choice_standing(const LastChoice *last, const ChoiceContext *now, PrecondUpdate update)
{
    if (!last->choice.method || last->made_for.source_id != now->source_id || last->made_for.hints != now->hints)
        return CHOICE_EXPIRED;
    if (update == UPDATE_KEEP)
        return CHOICE_HOLDS;
    if (last->is_slower || (last->is_faster && !last->is_first))
        return CHOICE_EXPIRED;
    if (last->is_first)
        return CHOICE_HOLDS;
    const bool same_values = last->last_version == now->version;
    if (last->is_provisional && !(same_values && is_factorisation(last->choice.pc)))
        return CHOICE_EXPIRED;
    if (same_values)
        return CHOICE_HOLDS;
    const bool has_been_reused = update == UPDATE_REBUILD && last->last_version != last->made_for.version;
    return is_factorisation(last->choice.pc) && has_been_reused ? CHOICE_EXPIRED : CHOICE_HOLDS_IF_TRAITS_DO;
}

void last_choice_observe(LastChoice *last, int64_t version, int64_t iterations, double digits)
{
    last->last_version = version;
    if (!(digits >= MIN_DIGITS) || !iterations || is_factorisation(last->choice.pc))
        return;
    const double count = (double)iterations, expected = last->iterations_per_digit * digits;
    if (version == last->made_for.version || expected == 0) {
        last->iterations_per_digit = fmax(last->iterations_per_digit, count / digits);
        return;
    }
    last->is_slower = count > fmax(MUCH * expected, expected + SLACK);
    last->is_faster = expected > fmax(MUCH * count, count + SLACK);
}
