#include "src/server/front/drain.h"

#include "src/base/clock.h"
#include "src/server/jobs/course.h"
#include "src/server/monitor/log.h"
#include "src/server/shelf/shelf.h"

/* A solution may be fetched from the ranks' ports after its job has ended. All that the front end sees of that is the
 * client's pings, or its requests for chunks. */
static const double QUIET_SECONDS = 2;

static const Fault REFUSAL = {KD__STATUS__REFUSED, "the daemon is draining: it takes no new jobs, and will then stop"};

void drain_begin(Registry *registry, const char *cause)
{
    if (registry->draining)
        return;
    log_line("draining: %s", cause);
    registry->draining = true;
    while (registry->gathering) /* their other members would be refused */
        job_abort(registry, registry->gathering, &REFUSAL);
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
        registry->last_sign_of_a_job = clock_seconds();
    return true;
}

bool drain_is_over(Registry *registry, double now)
{
    if (!registry->draining)
        return false;
    if (registry->jobs || shelf_is_busy(registry)) {
        registry->last_sign_of_a_job = now;
        return false;
    }
    return !registry->sessions || now > registry->last_sign_of_a_job + QUIET_SECONDS;
}
