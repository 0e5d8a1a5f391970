#include "clients/c/catalog.h"

#include "clients/c/now.h"
#include "clients/c/pump.h"
#include "clients/c/thread.h"

#include <stdlib.h>
#include <sys/param.h>

static const double FIRST_PAUSE_SECONDS = 0.002, MAX_PAUSE_SECONDS = 0.1;

static Kd__Reply *ask(kd_client *client, Kd__Request__KindCase kind, Kd__Subject *subject, Fault *fault)
{
    Kd__Request request = KD__REQUEST__INIT;
    request.kind_case = kind;
    request.open = subject; /* all kinds share this pointer */
    if (client->loss.status) {
        *fault = client->loss;
        return NULL;
    }
    return client_query(client, &request, KD__REPLY__KIND_LISTING, client->settings.timeout, fault);
}

static kd_progress progress_in(const Kd__Listing *listing)
{
    const Kd__JobInfo *job = listing->n_jobs ? listing->jobs[0] : NULL;
    if (job && job->state == KD__JOB_STATE__RUNNING)
        return (kd_progress){"solve", 0, job->result_columns, job->iterations, job->relative_residual};
    return (kd_progress){.phase = "waiting"};
}

static bool not_cancelled(kd_client *client, kd_progress progress, Fault *fault)
{
    client->in_callback = true;
    const bool cancelled = client->progress && client->progress(client->progress_context, &progress);
    client->in_callback = false;
    return !cancelled || refuse(fault, CANCELLED, "the wait has been cancelled");
}

kd_status catalog_flush(kd_client *client)
{
    Fault fault;
    if (!client_lock(client, &fault))
        return publish(&fault);
    bool waits = true;
    while (waits && client_first_request(client)) {
        for (const double next = now() + MAX_PAUSE_SECONDS; client_first_request(client) && now() < next;)
            pump(client, next);
        waits = !client_first_request(client) || not_cancelled(client, client_first_request(client)->progress, &fault);
    }
    client_unlock(client);
    return waits ? KD_OK : publish(&fault);
}

Kd__Reply *catalog_poll(kd_client *client, Kd__Request__KindCase kind, Kd__Subject subject,
                        bool (*is_final)(const Kd__Listing *), double seconds, Fault *fault)
{
    if (!client_lock(client, fault))
        return NULL;
    const double deadline = now() + seconds;
    double pause = FIRST_PAUSE_SECONDS;
    Kd__Reply *reply;
    while ((reply = ask(client, kind, &subject, fault)) && is_final && !is_final(reply->listing) && now() < deadline) {
        const bool cancelled = pause == MAX_PAUSE_SECONDS && !not_cancelled(client, progress_in(reply->listing), fault);
        kd__reply__free_unpacked(reply, NULL);
        reply = NULL;
        if (cancelled)
            break;
        for (const double next = MIN(now() + pause, deadline); now() < next && !client->loss.status;)
            pump(client, next);
        subject.again = true;
        pause = MIN(2 * pause, MAX_PAUSE_SECONDS);
    }
    client_unlock(client);
    return reply;
}

Kd__Reply *catalog_query(kd_client *client, Kd__Request__KindCase kind, Kd__Subject subject, Fault *fault)
{
    return catalog_poll(client, kind, subject, NULL, 0, fault);
}

kd_status catalog_status(Kd__Reply *reply, const Fault *fault)
{
    if (!reply)
        return publish(fault);
    kd__reply__free_unpacked(reply, NULL);
    return KD_OK;
}

/* ---- Lists ---- */

kd_status owned_list_new(Kd__Reply *reply, size_t count, size_t item_bytes, OwnedList **out)
{
    OwnedList *owned = *out = calloc(1, sizeof *owned + (count + 1) * (item_bytes + sizeof(void *)));
    if (!owned) {
        kd__reply__free_unpacked(reply, NULL);
        return kd_set_last_error(KD_ERR_MEMORY, "out of memory for a list");
    }
    owned->reply = reply;
    owned->pointers = (char *)owned->items + count * item_bytes;
    return KD_OK;
}

void owned_list_free(void *list)
{
    if (list)
        kd__reply__free_unpacked(((OwnedList *)list)->reply, NULL);
    free(list);
}

void owned_item_free(void *first_item)
{
    owned_list_free(first_item ? (char *)first_item - offsetof(OwnedList, items) : NULL);
}
