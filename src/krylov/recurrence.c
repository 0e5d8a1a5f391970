#include "src/krylov/recurrence.h"

#include "src/base/stream_comm.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* A skipped iteration still applies the operators, so the first ones are queued in small numbers. */
enum { GROWTH = 4 };

static int record_length(const RecurrenceRule *rule) { return rule->end - FIRST_SCALAR; }

/* The records follow the method's slots. Record 0 is from before the present iterations. */
static int record_slot(const RecurrenceRule *rule, int record) { return rule->end + record * record_length(rule); }

int recurrence_scalars(const RecurrenceRule *rule, const KrylovOptions *options)
{
    return record_length(rule) * (options->check_interval > 1 ? options->check_interval + 2 : 1);
}

Recurrence recurrence_begin(Krylov *k, const RecurrenceRule *rule)
{
    const bool host_reads_vectors = k->residual_norm || k->uses_eisenstat;
    const int interval = host_reads_vectors || k->wait ? 1 : MAX(1, k->options->check_interval);
    return (Recurrence){.krylov = k, .rule = rule, .interval = interval, .norms = {k->r_norm, k->r_norm}};
}

static void queue_step(void *recurrence)
{
    const Recurrence *r = recurrence;
    Krylov *k = r->krylov;
    k->skip_slot = r->interval > 1 ? SCALAR_DONE : 0;
    r->rule->step(k);
    if (k->skip_slot)
        RESIDUAL_STEP(k->backend, record_iteration, 1,
                      &(IterationRecord){k->space->scalars, k->is_complex ? 2 : 1, SCALAR_DONE, SCALAR_RECORDS,
                                         FIRST_SCALAR, r->rule->end, r->rule->test, k->target, k->diverged});
    k->skip_slot = 0;
}

/* As many as are left at the last rate of convergence. */
static int next_count(const Recurrence *r)
{
    const Krylov *k = r->krylov;
    const double most = fmin(MIN(r->interval, GROWTH * r->queued), (double)(k->limit - k->iterations));
    const double left = r->taken * log(r->norms[1] / k->target) / log(r->norms[0] / r->norms[1]);
    return r->norms[1] > k->target ? (int)fmax(1, left > 0 ? fmin(most, ceil(left)) : most) : 1;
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
    const int count = next_count(r);
    k->backend->ops->clear(k->backend, device_scalar(k, SCALAR_DONE), 2 * scalar_size(k));
    k->backend->ops->copy(k->backend, device_scalar(k, record_slot(rule, 0)), device_scalar(k, FIRST_SCALAR),
                          (size_t)record_length(rule) * scalar_size(k));
    run_steps(r, count);
    Number *s = krylov_fetch(k, record_slot(rule, count + 1));
    k->interrupted = team_total(k->team, k->interrupted || krylov_must_stop(k));
    /* The ranks' records may then differ, and they must all take the same way out. */
    if (k->interrupted)
        s[record_slot(rule, 1) + rule->test.r_r - FIRST_SCALAR] = r->norms[1] * r->norms[1];
    k->ahead = k->interrupted ? 1 : (int)creal(s[SCALAR_RECORDS]);
    r->queued = count;
    r->taken = 0;
    r->norms[0] = r->norms[1];
}

const Number *recurrence_next(Recurrence *r)
{
    Krylov *k = r->krylov;
    Number *known = k->space->known;
    if (r->interval == 1) {
        run_steps(r, 1);
        return krylov_read(k, r->rule->end);
    }
    if (!k->ahead)
        run_recorded_steps(r);
    k->ahead--;
    memcpy(known + FIRST_SCALAR, known + record_slot(r->rule, ++r->taken),
           (size_t)record_length(r->rule) * sizeof *known);
    r->norms[1] = sqrt(creal(known[r->rule->test.r_r]));
    return known;
}
