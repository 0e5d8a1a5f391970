#include "clients/c/device_arrays.h"

#include "clients/c/now.h"
#include "clients/c/shared_memory.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

static const double RETRY_SECONDS = 10; /* after the daemon has refused a buffer */
enum { ALIGNMENT = 256 };               /* at which the daemon uses an array in place */

void device_arrays_find(kd_request *request)
{
    const kd_client *client = request->client;
    bool any = false;
    if (!client->gpu.is_open || request->fault.status || client->process != getpid())
        return;
    for (Kd__Role role = 0; role < (Kd__Role)WIRE_ROLES; role++) {
        Array *array = &request->arrays[role];
        const bool has_only_size = role == KD__ROLE__SOLUTION && request->job.detach;
        any |= array->on_device = array_bytes(array) > 0 && !has_only_size && gpu_holds(&client->gpu, array->data);
    }
    if (any)
        gpu_wait(&client->gpu, client->callers_stream, &request->fault);
}

/* NULL if the daemon shares none. */
static kd_buffer *staging_buffer(kd_client *client, size_t bytes)
{
    Fault ignored;
    if (client->staging && client->staging->bytes >= bytes)
        return client->staging;
    if (now() < client->staging_retry_time)
        return NULL;
    buffer_free(&client->staging);
    if (!(client->staging = buffer_new_on_gpu(client, bytes, false, &ignored)))
        client->staging_retry_time = now() + RETRY_SECONDS;
    return client->staging;
}

/* Between the caller's array, which may have gaps, and its copy, which has none. */
static bool queue_copy(const Gpu *gpu, const Array *array, bool to_caller, Fault *fault)
{
    const int64_t bytes = array_bytes(array), run = array->callers_gap_bytes ? array->run_bytes : bytes;
    bool ok = true;
    for (int64_t done = 0; ok && done < bytes; done += run) {
        char *own = array->data + done, *callers = array->callers_data + done + done / run * array->callers_gap_bytes;
        ok = gpu_copy(gpu, to_caller ? callers : own, to_caller ? own : callers, (size_t)run, fault);
    }
    return ok;
}

/* No copy may be left running, whatever has failed. */
static bool finish_copies(const Gpu *gpu, bool queued, Fault *fault)
{
    Fault later;
    return gpu_wait(gpu, gpu->stream, queued ? fault : &later) && queued;
}

static size_t staged_bytes(const Array *array, bool may_share)
{
    return array->on_device && !(may_share && array_is_shared(array)) ? roundup((size_t)array_bytes(array), ALIGNMENT)
                                                                      : 0;
}

bool device_arrays_stage(kd_request *request, bool may_share, Fault *fault)
{
    const Gpu *gpu = &request->client->gpu;
    size_t total = 0;
    for (const Array *array = request->arrays; array < request->arrays + WIRE_ROLES; array++)
        total += staged_bytes(array, may_share);
    if (total == 0)
        return true;
    kd_buffer *staging = may_share ? staging_buffer(request->client, total) : NULL;
    char *next = staging ? staging->memory : (request->host_copies = malloc(total));
    if (!next)
        return refuse(fault, MEMORY, "out of host memory for a copy of %zu bytes of device memory", total);
    bool ok = true;
    for (Kd__Role role = 0; ok && role < (Kd__Role)WIRE_ROLES; role++) {
        Array *array = &request->arrays[role];
        const size_t bytes = staged_bytes(array, may_share);
        if (bytes == 0)
            continue;
        array->callers_data = array->data;
        array->callers_gap_bytes = array->gap_bytes;
        array->data = next;
        array->gap_bytes = 0;
        array->staged_in = staging;
        next += bytes;
        ok = role == KD__ROLE__SOLUTION || queue_copy(gpu, array, false, fault);
    }
    return finish_copies(gpu, ok, fault);
}

bool device_arrays_deliver(kd_request *request, Fault *fault)
{
    const Gpu *gpu = &request->client->gpu;
    const Array *solution = &request->arrays[KD__ROLE__SOLUTION];
    return !solution->callers_data || finish_copies(gpu, queue_copy(gpu, solution, true, fault), fault);
}
