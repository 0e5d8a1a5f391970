#include "src/krylov/recurrence.h"

#include "src/base/stream_comm.h"

#include <math.h>
#include <string.h>

static int record_length(const RecurrenceRule *rule) { return rule->end - FIRST_SCALAR; }

/* The records follow the method's slots. Record 0 is from before the present iterations. */
static int record_slot(const RecurrenceRule *rule, int record) { return rule->end + record * record_length(rule); }

int recurrence_scalars(const RecurrenceRule *rule, const KrylovOptions *options)
{
    return record_length(rule) * (options->check_interval > 1 ? options->check_interval + 2 : 1);
}

Recurrence recurrence_begin(Krylov *k, const RecurrenceRule *rule) { return (Recurrence){k, rule, lookahead_begin(k)}; }

static void queue_step(void *recurrence)
{
    const Recurrence *r = recurrence;
    Krylov *k = r->krylov;
    k->skip_slot = r->lookahead.interval > 1 ? SCALAR_DONE : 0;
    r->rule->step(k);
    if (k->skip_slot)
        RESIDUAL_STEP(k->backend, record_iteration, 1,
                      &(IterationRecord){k->space->scalars, k->is_complex ? 2 : 1, SCALAR_DONE, SCALAR_RECORDS,
                                         FIRST_SCALAR, r->rule->end, r->rule->test, k->target, k->diverged});
    k->skip_slot = 0;
}

static void run_steps(Recurrence *r, int count)
{
    Krylov *k = r->krylov;
    /* Otherwise a step on several ranks waits for messages. */
    const bool captures = krylov_begin_section(k) || (k->team->size == 1 && k->capturable);
    for (int step = 0; step < count && !(step && k->interrupted); step++)
        if (captures)
            k->backend->ops->run_captured(k->backend, &k->graph, queue_step, r);
        else
            queue_step(r);
}

static void run_recorded_steps(Recurrence *r)
{
    Krylov *k = r->krylov;
    const RecurrenceRule *rule = r->rule;
    const int count = lookahead_next(&r->lookahead, k, MAX_CHECK_INTERVAL);
    k->backend->ops->clear(k->backend, device_scalar(k, SCALAR_DONE), 2 * scalar_size(k));
    k->backend->ops->copy(k->backend, device_scalar(k, record_slot(rule, 0)), device_scalar(k, FIRST_SCALAR),
                          (size_t)record_length(rule) * scalar_size(k));
    run_steps(r, count);
    Number *s = krylov_fetch(k, record_slot(rule, count + 1));
    k->interrupted = team_total(k->team, k->interrupted || krylov_must_stop(k));
    /* The ranks' records may then differ, and they must all take the same way out. */
    if (k->interrupted)
        s[record_slot(rule, 1) + rule->test.r_r - FIRST_SCALAR] = r->lookahead.norms[1] * r->lookahead.norms[1];
    k->ahead = k->interrupted ? 1 : (int)creal(s[SCALAR_RECORDS]);
}

const Number *recurrence_next(Recurrence *r)
{
    Krylov *k = r->krylov;
    Number *known = k->space->known;
    if (r->lookahead.interval == 1) {
        run_steps(r, 1);
        return krylov_read(k, r->rule->end);
    }
    if (!k->ahead)
        run_recorded_steps(r);
    k->ahead--;
    memcpy(known + FIRST_SCALAR, known + record_slot(r->rule, r->lookahead.taken + 1),
           (size_t)record_length(r->rule) * sizeof *known);
    lookahead_take(&r->lookahead, sqrt(creal(known[r->rule->test.r_r])));
    return known;
}
