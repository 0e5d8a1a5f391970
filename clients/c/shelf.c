#include "clients/c/shelf.h"

#include "clients/c/now.h"

#include <sys/param.h>

static const double FIRST_PAUSE_SECONDS = 0.002, LONGEST_PAUSE_SECONDS = 0.1;

static Kd__Reply *ask(kd_client *client, Kd__Request__KindCase kind, Kd__Subject *subject, Fault *fault)
{
    Kd__Request request = KD__REQUEST__INIT;
    request.kind_case = kind;
    request.open = subject; /* all kinds share this pointer */
    if (client->loss.status) {
        *fault = client->loss;
        return NULL;
    }
    return client_ask(client, &request, KD__REPLY__KIND_LISTING, client->settings.timeout, fault);
}

static bool is_cancelled(kd_client *client, const Kd__Listing *listing)
{
    const Kd__JobInfo *job = listing->n_jobs ? listing->jobs[0] : NULL;
    const bool runs = job && job->state == KD__JOB_STATE__RUNNING;
    const kd_progress progress =
        runs ? (kd_progress){"solve", 0, job->result_columns, job->iterations, job->relative_residual}
             : (kd_progress){.phase = "waiting"};
    client->in_callback = true;
    const bool cancelled = client->progress && client->progress(client->progress_context, &progress);
    client->in_callback = false;
    return cancelled;
}

Kd__Reply *shelf_await(kd_client *client, Kd__Request__KindCase kind, Kd__Subject subject,
                       bool (*is_final)(const Kd__Listing *), double seconds, Fault *fault)
{
    if (!client_enter(client, fault))
        return NULL;
    const double deadline = now() + seconds;
    double pause = FIRST_PAUSE_SECONDS;
    Kd__Reply *reply;
    while ((reply = ask(client, kind, &subject, fault)) && is_final && !is_final(reply->listing) && now() < deadline) {
        const bool cancelled = pause == LONGEST_PAUSE_SECONDS && is_cancelled(client, reply->listing);
        kd__reply__free_unpacked(reply, NULL);
        reply = NULL;
        if (cancelled) {
            fault_set(fault, KD__STATUS__CANCELLED, "the wait has been cancelled");
            break;
        }
        for (const double next = MIN(now() + pause, deadline); now() < next && !client->loss.status;)
            pump(client, next);
        subject.again = true;
        pause = MIN(2 * pause, LONGEST_PAUSE_SECONDS);
    }
    client_leave(client);
    return reply;
}

Kd__Reply *shelf_ask(kd_client *client, Kd__Request__KindCase kind, Kd__Subject subject, Fault *fault)
{
    return shelf_await(client, kind, subject, NULL, 0, fault);
}

kd_status shelf_conclude(Kd__Reply *reply, const Fault *fault)
{
    if (!reply)
        return publish(fault);
    kd__reply__free_unpacked(reply, NULL);
    return KD_OK;
}
