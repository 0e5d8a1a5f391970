/* status, devices, stop and drain. */
#include "clients/cli/commands.h"
#include "clients/cli/remote.h"

#include <inttypes.h>
#include <unistd.h>

enum { DRAIN_POLL_MICROSECONDS = 500000 };

static bool fetch_info(const Arguments *arguments, kd_server_info **info)
{
    kd_client *client = NULL;
    const bool ok = remote_connect(arguments, &client) && remote_check(kd_server_status(client, info));
    kd_disconnect(&client);
    progress_clear();
    return ok;
}

static void put_activities(json_t *activities, const kd_server_info *info, bool prints)
{
    for (int rank = 0; rank < info->ranks; rank++) {
        const kd_device *device = info->devices[rank];
        json_t *item = append_object(activities);
        put_integer(item, "rank", rank);
        put_text(item, "activity", device->activity);
        put_real(item, "busy_seconds", device->busy_seconds);
        if (prints)
            print_line(stdout, "rank %-19d%s; busy for %.1f s in all", rank, device->activity, device->busy_seconds);
    }
}

bool command_status(const Arguments *arguments, json_t *report)
{
    kd_server_info *info = NULL;
    const bool ok = require_server(arguments) && fetch_info(arguments, &info);
    if (ok) {
        char instance[20];
        snprintf(instance, sizeof instance, "%016" PRIx64, info->instance);
        put_text(report, "address", info->address);
        put_text(report, "version", info->version);
        put_text(report, "instance", instance);
        put_real(report, "uptime_seconds", info->uptime_seconds);
        put_integer(report, "ranks", info->ranks);
        put_text(report, "activity", info->activity);
        put_integer(report, "clients", info->clients);
        put_integer(report, "matrices", info->matrices);
        put_integer(report, "queued_requests", info->queued_requests);
        put_integer(report, "finished_solves", info->finished_solves);
        put_integer(report, "device_bytes", info->device_bytes);
        put_bool(report, "draining", info->draining);
        put_integer(report, "unfetched_results", info->unfetched_results);
        put_text(report, "user", info->user);
        put_bool(report, "admin", info->is_admin);
        if (!arguments->json)
            print_members(report);
        put_activities(put_array(report, "by_rank"), info, !arguments->json);
    }
    kd_server_info_free(&info);
    return ok;
}

static void put_device(json_t *item, const kd_device *device)
{
    put_integer(item, "rank", device->rank);
    put_text(item, "host", device->host);
    put_text(item, "kind", device->kind);
    put_text(item, "name", device->name);
    put_integer(item, "gpu_id", device->gpu_id);
    put_integer(item, "memory_bytes", device->memory_bytes);
    put_integer(item, "shared_memory_per_block", device->shared_memory_per_block);
    put_integer(item, "host_bytes_held", device->host_bytes_held);
    put_integer(item, "gpu_bytes_held", device->gpu_bytes_held);
    put_text(item, "fallback", device->fallback);
}

static void print_devices(const kd_server_info *info)
{
    printf("rank  %-20s %-7s %10s %13s  name\n", "host", "device", "memory GiB", "shared KiB/block");
    for (int rank = 0; rank < info->ranks; rank++) {
        const kd_device *device = info->devices[rank];
        char kind[32];
        snprintf(kind, sizeof kind, device->gpu_id < 0 ? "%s" : "%s %d", device->kind, device->gpu_id);
        printf("%4d  %-20s %-7s %10.1f %16" PRId64 "  %s\n", device->rank, device->host, kind,
               (double)device->memory_bytes / (1 << 30), device->shared_memory_per_block >> 10, device->name);
    }
    for (int rank = 0; rank < info->ranks; rank++)
        if (*info->devices[rank]->fallback)
            printf("rank %d fell back to the CPU: %s\n", rank, info->devices[rank]->fallback);
}

bool command_devices(const Arguments *arguments, json_t *report)
{
    kd_server_info *info = NULL;
    const bool ok = fetch_info(arguments, &info);
    if (ok) {
        json_t *devices = put_array(report, "devices");
        for (int rank = 0; rank < info->ranks; rank++)
            put_device(append_object(devices), info->devices[rank]);
        if (!arguments->json)
            print_devices(info);
    }
    kd_server_info_free(&info);
    return ok;
}

bool command_stop(const Arguments *arguments, json_t *report)
{
    kd_client *client = NULL;
    const bool ok = remote_join(arguments, &client) && remote_check(kd_server_stop(client));
    kd_disconnect(&client);
    put_bool(report, "stopped", ok);
    return ok;
}

/* A daemon that has stopped already had none. */
static void report_unfetched(const Arguments *arguments, kd_client *client, json_t *report)
{
    kd_server_info *info;
    const int64_t count = kd_server_status(client, &info) == KD_OK ? info->unfetched_results : 0;
    kd_server_info_free(&info);
    if (count == 0)
        return;
    put_integer(report, "unfetched_results", count);
    progress_clear();
    if (!arguments->json)
        fprintf(stderr,
                "krylovctl: the drain waits for %" PRId64 " unfetched result%s, which no state directory holds: "
                "fetch or remove %s, or run krylovctl stop\n",
                count, count == 1 ? "" : "s", count == 1 ? "it" : "them");
}

static bool await_end(kd_client *client)
{
    kd_server_info *info;
    for (kd_status status; (status = kd_server_status(client, &info)) != KD_ERR_LOST; usleep(DRAIN_POLL_MICROSECONDS)) {
        if (info)
            progress_show("draining: %s, %" PRId64 " queued, %" PRId64 " unfetched", info->activity,
                          info->queued_requests, info->unfetched_results);
        kd_server_info_free(&info);
        if (!remote_check(status))
            return false;
    }
    return true;
}

bool command_drain(const Arguments *arguments, json_t *report)
{
    kd_client *client = NULL;
    const bool draining = remote_join(arguments, &client) && remote_check(kd_server_drain(client));
    if (draining)
        report_unfetched(arguments, client, report);
    const bool stopped = draining && arguments->wait && await_end(client);
    kd_disconnect(&client);
    put_bool(report, "draining", draining);
    put_bool(report, "stopped", stopped);
    return arguments->wait ? stopped : draining;
}
