/* Queries that the daemon's front end answers at once. */
#include "clients/c/pump.h"
#include "clients/c/thread.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    kd_server_info info; /* first, so that the caller's pointer is this struct's */
    Kd__Reply *reply;
    char version[64], address[ADDRESS_BYTES];
    kd_device devices[]; /* followed by the pointers to them */
} OwnedInfo;

static Kd__Reply *ask(kd_client *client, Kd__Request__KindCase question, Kd__Reply__KindCase answer, Fault *fault)
{
    Kd__Empty empty = KD__EMPTY__INIT;
    Kd__Request request = KD__REQUEST__INIT;
    request.kind_case = question;
    request.status = &empty; /* all kinds share this pointer */
    if (!client_lock(client, fault))
        return NULL;
    Kd__Reply *reply = client_query(client, &request, answer, client->settings.timeout, fault);
    client_unlock(client);
    return reply;
}

static void describe(const kd_client *client, const Kd__ServerStatus *status, OwnedInfo *owned)
{
    const kd_device **pointers = (const kd_device **)(owned->devices + status->n_devices);
    for (size_t rank = 0; rank < status->n_devices; rank++) {
        const Kd__Device *device = status->devices[rank];
        owned->devices[rank] = (kd_device){.rank = (int32_t)rank,
                                           .host = device->host,
                                           .kind = device->gpu ? "gpu" : "cpu",
                                           .name = device->name,
                                           .fallback = device->fallback,
                                           .gpu_id = device->gpu_id,
                                           .memory_bytes = device->memory_bytes,
                                           .shared_memory_per_block = device->shared_memory_per_block,
                                           .host_bytes_held = device->host_bytes_held,
                                           .gpu_bytes_held = device->gpu_bytes_held,
                                           .activity = device->activity,
                                           .busy_seconds = device->busy_seconds};
        pointers[rank] = &owned->devices[rank];
    }
    strncpy(owned->version, client->greeting->welcome->version, sizeof owned->version - 1);
    memcpy(owned->address, client->address_text, sizeof owned->address);
    owned->info = (kd_server_info){.version = owned->version,
                                   .address = owned->address,
                                   .activity = status->activity,
                                   .instance = client->greeting->welcome->instance,
                                   .uptime_seconds = status->uptime_seconds,
                                   .clients = status->clients,
                                   .matrices = status->matrices,
                                   .queued_requests = status->queued_requests,
                                   .finished_solves = status->finished_solves,
                                   .device_bytes = status->device_bytes,
                                   .ranks = (int32_t)status->n_devices,
                                   .devices = pointers,
                                   .streamed_bytes = status->streamed_bytes,
                                   .relayed_bytes = status->relayed_bytes,
                                   .shared_bytes = status->shared_bytes,
                                   .user = status->user,
                                   .is_admin = status->is_admin,
                                   .draining = status->draining,
                                   .unfetched_results = status->unfetched_results};
}

kd_status kd_server_status(kd_client *client, kd_server_info **info)
{
    Fault fault;
    if (!info)
        return kd_set_last_error(KD_ERR_INPUT, "kd_server_status needs a place for its answer");
    *info = NULL;
    Kd__Reply *reply = ask(client, KD__REQUEST__KIND_STATUS, KD__REPLY__KIND_STATUS, &fault);
    if (!reply)
        return publish(&fault);
    OwnedInfo *owned = calloc(1, sizeof *owned + reply->status->n_devices * (sizeof(kd_device) + sizeof(void *)));
    if (!owned) {
        kd__reply__free_unpacked(reply, NULL);
        return kd_set_last_error(KD_ERR_MEMORY, "out of memory for the daemon's status");
    }
    owned->reply = reply;
    describe(client, reply->status, owned);
    *info = &owned->info;
    return KD_OK;
}

void kd_server_info_free(kd_server_info **info)
{
    if (!info || !*info)
        return;
    kd__reply__free_unpacked(((OwnedInfo *)*info)->reply, NULL);
    free(*info);
    *info = NULL;
}

static kd_status request_shutdown(kd_client *client, Kd__Request__KindCase how)
{
    Fault fault;
    Kd__Reply *reply = ask(client, how, KD__REPLY__KIND_STOPPING, &fault);
    if (!reply)
        return publish(&fault);
    kd__reply__free_unpacked(reply, NULL);
    return KD_OK;
}

kd_status kd_server_stop(kd_client *client) { return request_shutdown(client, KD__REQUEST__KIND_STOP); }
kd_status kd_server_drain(kd_client *client) { return request_shutdown(client, KD__REQUEST__KIND_DRAIN); }
