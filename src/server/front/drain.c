#include "src/server/front/drain.h"

#include "kernels/clock.h"
#include "src/server/catalog/catalog.h"
#include "src/server/jobs/lifecycle.h"
#include "src/server/monitor/log.h"

#include <inttypes.h>

/* A client may still be fetching a solution from the ranks' ports after its job has ended. The front end sees only its
 * pings or chunk requests, so it waits until those have stopped for this long. */
static const double QUIET_SECONDS = 2;

static const Fault REFUSAL = {KD__STATUS__REFUSED, "the daemon is draining: it takes no new jobs, and will then stop"};

void drain_begin(Registry *registry, const char *cause)
{
    if (registry->draining)
        return;
    log_line("draining: %s", cause);
    registry->draining = true;
    while (!LIST_EMPTY(&registry->awaiting_members)) /* their other members would be refused */
        job_abort(registry, LIST_FIRST(&registry->awaiting_members), &REFUSAL);
}

bool drain_admits(Registry *registry, const Kd__Request *request, Fault *fault)
{
    if (registry->draining && request->kind_case == KD__REQUEST__KIND_JOB) {
        *fault = REFUSAL;
        return false;
    }
    if (request->kind_case == KD__REQUEST__KIND_JOB ||
        (request->kind_case == KD__REQUEST__KIND_PING && request->id != 0) ||
        request->kind_case == KD__REQUEST__KIND_GET || request->kind_case == KD__REQUEST__KIND_FETCH)
        registry->last_job_activity = clock_seconds();
    return true;
}

static void announce_results(Registry *registry)
{
    if (registry->unfetched_results > registry->announced_results)
        log_line("draining: waiting for %" PRId64 " result%s to be fetched or removed, which would be lost without "
                 "--state-dir; krylovctl stop discards them",
                 registry->unfetched_results, registry->unfetched_results == 1 ? "" : "s");
    registry->announced_results = registry->unfetched_results;
}

bool drain_is_over(Registry *registry, double now)
{
    if (!registry->draining)
        return false;
    announce_results(registry);
    if (!LIST_EMPTY(&registry->jobs) || catalog_is_busy(registry) || registry->unfetched_results > 0) {
        registry->last_job_activity = now;
        return false;
    }
    return LIST_EMPTY(&registry->sessions) || now > registry->last_job_activity + QUIET_SECONDS;
}
