#include "src/server/front/timeouts.h"

#include "kernels/clock.h"
#include "src/server/jobs/lifecycle.h"
#include "src/server/monitor/log.h"

#include <math.h>

/* A longer gap between checks means that the daemon itself was suspended, and counts against no lease or rank. */
static const double MAX_GAP_SECONDS = 0.5;

static void check_leases(Registry *registry, double elapsed)
{
    const double lease = registry->options.flags->limits.lease_seconds;
    Session *session;
    LIST_FOREACH (session, &registry->sessions, in_registry) {
        session->silent_seconds += elapsed;
        if (!session->renews_lease || lease == 0 || session->silent_seconds <= lease || session->gone)
            continue;
        log_line("a client of %s has been silent for its lease of %g s; its matrices are freed", session->user.name,
                 lease);
        session_mark_gone(registry, session);
    }
}

/* NULL, or for each rank the frozen one that blocks its tasks; see queue_find_blocked. */
static const int *find_blockers(Registry *registry, double elapsed)
{
    const FrontOptions *options = &registry->options;
    const double timeout = options->flags->limits.rank_seconds;
    if (timeout == 0 || !options->heartbeat)
        return NULL;
    int *blockers = heartbeat_check(options->heartbeat, elapsed, timeout), frozen = -1;
    for (int rank = 0; rank < options->ranks && frozen < 0; rank++)
        frozen = blockers[rank];
    if (frozen != registry->frozen_rank && frozen >= 0)
        log_line("rank %d has been frozen for %g s", frozen, timeout);
    else if (frozen != registry->frozen_rank)
        log_line("rank %d runs again", registry->frozen_rank);
    registry->frozen_rank = frozen;
    if (frozen < 0)
        return NULL;
    queue_find_blocked(options->queue, blockers);
    return blockers;
}

static bool can_end(const Registry *registry, const Job *job, const int *blockers, Fault *fault)
{
    if (!blockers || !job_is_awaited(job))
        return true;
    /* A matrix that is being kept is loaded by another job, on any ranks. */
    const RankSpan needed = job->state == JOB_STORING ? (RankSpan){0, registry->options.ranks} : job->task.claim;
    for (int rank = needed.first; rank < needed.end; rank++)
        if (blockers[rank] >= 0)
            return refuse(fault, LOST, "rank %d of the daemon is frozen, and the job cannot end", blockers[rank]);
    return true;
}

static bool is_in_time(const Registry *registry, const Job *job, double now, Fault *fault)
{
    const double limit = registry->options.flags->limits.job_seconds, started = job->task.started;
    if (job->task.cancelled)
        return true;
    if (job->deadline > 0 && now > job->arrival + job->deadline - job->deadline_spent)
        return refuse(fault, TIMEOUT, "the job has not ended within its deadline of %g s", job->deadline);
    return limit == 0 || started == 0 || now < started + limit ||
           refuse(fault, TIMEOUT, "the job has run for the %g s that the daemon's --max-job-time allows", limit);
}

void timeouts_check(Registry *registry)
{
    const double now = clock_seconds(), elapsed = fmin(now - registry->last_check, MAX_GAP_SECONDS);
    registry->last_check = now;
    check_leases(registry, elapsed);
    const int *blockers = find_blockers(registry, elapsed);
    for (Job *job = LIST_FIRST(&registry->jobs), *next; job; job = next) {
        Fault fault;
        next = LIST_NEXT(job, in_registry);
        if (!is_in_time(registry, job, now, &fault) || !can_end(registry, job, blockers, &fault))
            job_abort(registry, job, &fault);
    }
}
