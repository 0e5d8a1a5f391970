#include "config.h"

#include "kernels/cancellation.h"
#include "kernels/pool.h"
#include "src/base/cancel_broadcast.h"
#include "src/base/platform.h"
#include "src/base/stream_comm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#ifndef HAVE_GPU
int gpu_count(char *why_none, size_t size)
{
    snprintf(why_none, size, "this krylovd was built without GPU support");
    return 0;
}

bool gpu_is_amd(void) { return false; }

bool gpu_select(int id)
{
    (void)id;
    return false;
}

const char *gpu_transfer(void *to, const void *from, size_t bytes)
{
    (void)to, (void)from, (void)bytes;
    return "there is no GPU";
}

bool gpu_describe(int id, GpuInfo *info)
{
    (void)id, (void)info;
    return false;
}

Backend *gpu_backend_open(int id, char *why_not, size_t size)
{
    (void)id;
    gpu_count(why_not, size);
    return NULL;
}
#endif

typedef struct {
    RankDevice device;
    char bus_id[32];
} RankHardware;

struct Platform {
    Team world;
    Team *teams; /* for each span that has this rank, by its first and its last; of size 0 until its first use */
    int first_rank;
    RankHardware *ranks;
    Backend *cpu;
    Backend *_Atomic gpu; /* other threads read it to pin and to transfer */
    char no_gpu_reason[256];
    int distinct_gpus;
    DeviceChoice choice;
    const CollectiveOps *collectives; /* on all ranks or on none */
    StreamComm *streams;              /* one for each team */
    Error no_nccl;
};

static bool gpu_aware;

static Status check_options(const PlatformOptions *options, Error *err)
{
    if (options->device == DEVICE_CPU && options->gpu_id_count)
        return fail(err, STATUS_BAD_INPUT, "--gpu-ids contradicts --device cpu");
    if (options->device == DEVICE_CPU && options->start != GPU_START_DEFAULT)
        return fail(err, STATUS_BAD_INPUT, "--gpu-start contradicts --device cpu");
    return STATUS_OK;
}

static int rank_within_node(const Team *world)
{
    MPI_Comm node;
    MPI_Comm_split_type(world->comm, MPI_COMM_TYPE_SHARED, world->rank, MPI_INFO_NULL, &node);
    const int rank = team_of(node).rank;
    MPI_Comm_free(&node);
    return rank;
}

static void describe_cpu(RankDevice *device)
{
    snprintf(device->name, sizeof device->name, "CPU");
    device->gpu_id = -1;
    device->started = true;
    device->memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

static int gpu_id_of(const PlatformOptions *options, int local_rank, int count)
{
    return options->gpu_id_count ? options->gpu_ids[local_rank % options->gpu_id_count] : local_rank % count;
}

/* Opening a back end selects the GPU and creates its context, and both outlast the back end. */
void platform_select_gpu_early(const PlatformOptions *options, int local_rank)
{
    char ignored[160];
    if (local_rank < 0 || options->device == DEVICE_CPU || options->start == GPU_START_LAZY ||
        options->gpu_aware_mpi == GPU_AWARE_OFF)
        return;
    const int count = gpu_count(ignored, sizeof ignored), id = count ? gpu_id_of(options, local_rank, count) : 0;
    Backend *gpu = id < count ? gpu_backend_open(id, ignored, sizeof ignored) : NULL;
    if (gpu)
        gpu->ops->close(gpu);
}

/* Run-time queries only. Open MPI 4's reports its build options, even if GPU support is switched off. */
static bool mpi_reports_gpu_support(void)
{
    int supported = 0;
#if defined(OMPI_HAVE_MPI_EXT_ROCM) && OMPI_MAJOR_VERSION >= 5
    supported |= gpu_is_amd() && MPIX_Query_rocm_support();
#endif
#if defined(OMPI_HAVE_MPI_EXT_CUDA) && OMPI_MAJOR_VERSION >= 5
    supported |= !gpu_is_amd() && MPIX_Query_cuda_support();
#endif
#ifdef MPIX_GPU_SUPPORT_HIP
    MPIX_GPU_query_support(gpu_is_amd() ? MPIX_GPU_SUPPORT_HIP : MPIX_GPU_SUPPORT_CUDA, &supported);
#endif
#ifdef CRAY_MPICH_VERSION
    const char *enabled = getenv("MPICH_GPU_SUPPORT_ENABLED");
    supported = supported && enabled && strcmp(enabled, "1") == 0;
#endif
    return supported;
}

/* GPU ids are among the visible devices: the runtime has applied *_VISIBLE_DEVICES. */
static Status choose_gpu(Platform *platform, const PlatformOptions *options, int local_rank, RankHardware *entry,
                         Error *err)
{
    RankDevice *device = &entry->device;
    const int count = gpu_count(device->fallback, sizeof device->fallback);
    for (int k = 0; k < options->gpu_id_count; k++)
        if (options->gpu_ids[k] < 0 || options->gpu_ids[k] >= count)
            return fail(err, STATUS_DEVICE, "--gpu-ids names GPU %d, but %s shows %d GPUs%s%s", options->gpu_ids[k],
                        device->host, count, count ? "" : ": ", device->fallback);
    if (!count)
        return STATUS_OK;
    const int id = gpu_id_of(options, local_rank, count);
    GpuInfo info;
    if (!gpu_describe(id, &info)) {
        snprintf(device->fallback, sizeof device->fallback, "GPU %d does not answer", id);
        return STATUS_OK;
    }
    if (options->start != GPU_START_LAZY) {
        platform->gpu = gpu_backend_open(id, device->fallback, sizeof device->fallback);
        if (!platform->gpu)
            return STATUS_OK;
    }
    snprintf(device->name, sizeof device->name, "%s", info.name);
    snprintf(entry->bus_id, sizeof entry->bus_id, "%s", info.bus_id);
    device->is_gpu = true;
    device->started = platform->gpu != NULL;
    device->gpu_id = id;
    device->memory_bytes = info.memory_bytes;
    device->shared_memory_per_block = info.shared_memory_per_block;
    return STATUS_OK;
}

bool platform_shares_gpu(const Platform *platform, int rank)
{
    const RankHardware *own = &platform->ranks[rank];
    for (const RankHardware *other = platform->ranks; other < own; other++)
        if (strcmp(other->device.host, own->device.host) == 0 && strcmp(other->bus_id, own->bus_id) == 0)
            return true;
    return false;
}

static void count_gpus(Platform *platform)
{
    for (int rank = 0; rank < platform->world.size; rank++) {
        const RankDevice *device = &platform->ranks[rank].device;
        if (device->is_gpu)
            continue;
        if (platform->choice == DEVICE_CPU)
            snprintf(platform->no_gpu_reason, sizeof platform->no_gpu_reason, "the daemon runs with --device cpu");
        else
            snprintf(platform->no_gpu_reason, sizeof platform->no_gpu_reason, "rank %d has no GPU: %s", rank,
                     device->fallback);
        return;
    }
    while (platform->distinct_gpus < platform->world.size && !platform_shares_gpu(platform, platform->distinct_gpus))
        platform->distinct_gpus++;
}

static int64_t team_count(const Team *world) { return (int64_t)(world->rank + 1) * (world->size - world->rank); }

static Status start_rank(Platform *platform, const PlatformOptions *options, RankHardware *entry, Error *err)
{
    Status rc = STATUS_OK;
    const int local_rank = rank_within_node(&platform->world);
    TRY(check_options(options, err));
    TRY(NEW_ARRAY(platform->teams, team_count(&platform->world), err));
    TRY(NEW_ARRAY(platform->streams, team_count(&platform->world), err));
    TRY(NEW_ARRAY(platform->ranks, platform->world.size, err));
    platform->cpu = cpu_backend_open();
    if (!platform->cpu)
        TRY(fail(err, STATUS_NO_MEMORY, "out of host memory at start-up"));
    gethostname(entry->device.host, sizeof entry->device.host - 1);
    describe_cpu(&entry->device);
    if (options->device != DEVICE_CPU)
        TRY(choose_gpu(platform, options, local_rank, entry, err));
    gpu_aware = entry->device.is_gpu && (options->gpu_aware_mpi == GPU_AWARE_ON ||
                                         (options->gpu_aware_mpi == GPU_AWARE_AUTO && mpi_reports_gpu_support()));
done:
    return rc;
}

/* Collective. NCCL and RCCL refuse ranks that share a GPU, unless their environment makes those look like hosts. */
static Status load_collectives(Platform *platform, NcclChoice choice, Error *err)
{
    const char *why_not = NULL;
    if (choice == NCCL_OFF)
        why_not = "the daemon runs with --nccl off";
    else if (!platform->distinct_gpus || platform->world.size == 1)
        why_not = "there are not several ranks with GPUs";
    else if (choice == NCCL_AUTO && platform->distinct_gpus < platform->world.size)
        why_not = "ranks share a GPU";
    const CollectiveOps *ops = why_not ? NULL : collectives_load(&why_not);
    Error *reason = &platform->no_nccl;
    if (team_agree(&platform->world, ops ? STATUS_OK : fail(reason, STATUS_DEVICE, "%s", why_not), reason) == STATUS_OK)
        platform->collectives = ops;
    else if (choice == NCCL_ON)
        return fail(err, STATUS_DEVICE, "--nccl on was asked for, but %s", reason->message);
    return STATUS_OK;
}

const char *platform_no_nccl_reason(const Platform *platform)
{
    return platform->collectives ? NULL : platform->no_nccl.message;
}

Status platform_create(MPI_Comm world, const PlatformOptions *options, Platform **out, Error *err)
{
    Status rc = STATUS_OK;
    const Team everyone = team_of(world);
    Platform *platform = NULL;
    RankHardware entry = {0};
    cancellation_ask(cancel_received);
    TRY(team_agree(&everyone, NEW_ARRAY(platform, 1, err), err));
    platform->world = everyone;
    TRY(team_agree(&everyone, start_rank(platform, options, &entry, err), err));
    MPI_Allgather(&entry, sizeof entry, MPI_BYTE, platform->ranks, sizeof entry, MPI_BYTE, world);
    platform->choice = options->device;
    count_gpus(platform);
    if (options->device == DEVICE_GPU && !platform->distinct_gpus)
        TRY(fail(err, STATUS_DEVICE, "--device gpu was asked for, but %s", platform->no_gpu_reason));
    TRY(load_collectives(platform, options->nccl, err));
    *out = platform;
    platform = NULL;
done:
    platform_destroy(&platform);
    return rc;
}

void platform_destroy(Platform **pointer)
{
    Platform *platform = *pointer;
    if (!platform)
        return;
    for (int64_t k = 0; platform->teams && k < team_count(&platform->world); k++)
        if (platform->teams[k].size) {
            stream_comm_close(&platform->streams[k]);
            MPI_Comm_free(&platform->teams[k].comm);
        }
    if (platform->cpu)
        platform->cpu->ops->close(platform->cpu);
    if (platform->gpu)
        platform->gpu->ops->close(platform->gpu);
    free(platform->teams);
    free(platform->streams);
    free(platform->ranks);
    free(platform);
    *pointer = NULL;
}

int platform_ranks(const Platform *platform) { return platform->world.size; }

const RankDevice *platform_device(const Platform *platform, int rank) { return &platform->ranks[rank].device; }

const Team *platform_span_team(Platform *platform, RankSpan span)
{
    const Team *world = &platform->world;
    if (!span_has(span, world->rank))
        return NULL;
    const int64_t index = (int64_t)span.first * (world->size - world->rank) + span.end - 1 - world->rank;
    Team *team = &platform->teams[index];
    if (team->size)
        return team;
    MPI_Group all, group;
    MPI_Comm comm;
    MPI_Comm_group(world->comm, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{span.first, span.end - 1, 1}}, &group);
    MPI_Comm_create_group(world->comm, group, 0, &comm);
    MPI_Group_free(&group);
    MPI_Group_free(&all);
    *team = team_of(comm);
    platform->streams[index].ops = platform->collectives;
    team->stream = platform->collectives && team->size > 1 ? &platform->streams[index] : NULL;
    return team;
}

const Team *platform_team(Platform *platform, int ranks)
{
    return platform_span_team(platform, (RankSpan){platform->first_rank, platform->first_rank + ranks});
}

void platform_set_first_rank(Platform *platform, int rank) { platform->first_rank = rank; }

int64_t platform_bytes_in_use(const Platform *platform)
{
    return platform->cpu->bytes_in_use + (platform->gpu ? platform->gpu->bytes_in_use : 0);
}

void platform_trim(Platform *platform) { pool_trim(platform->gpu ? platform->gpu : platform->cpu, POOL_IDLE_SECONDS); }

static bool select_own_gpu(const Platform *platform)
{
    return platform->gpu && gpu_select(platform->ranks[platform->world.rank].device.gpu_id);
}

void platform_prepare_thread(const Platform *platform)
{
    if (gpu_aware)
        select_own_gpu(platform);
}

Status platform_transfer(const Platform *platform, void *to, const void *from, size_t bytes, Error *err)
{
    const char *cause = select_own_gpu(platform) ? gpu_transfer(to, from, bytes) : "it cannot be selected";
    return cause ? fail(err, STATUS_DEVICE, "the GPU failed in a transfer: %s", cause) : STATUS_OK;
}

bool platform_pin(Platform *platform, void *memory, size_t bytes)
{
    return select_own_gpu(platform) && platform->gpu->ops->pin(platform->gpu, memory, bytes);
}

void platform_unpin(Platform *platform, void *memory)
{
    if (platform->gpu)
        platform->gpu->ops->unpin(platform->gpu, memory);
}

int platform_distinct_gpus(const Platform *platform) { return platform->distinct_gpus; }

const char *platform_bus_id(const Platform *platform, int rank) { return platform->ranks[rank].bus_id; }

const char *platform_no_gpu_reason(const Platform *platform)
{
    return platform->distinct_gpus ? NULL : platform->no_gpu_reason;
}

const char *platform_fallback(const Platform *platform)
{
    return platform->choice == DEVICE_CPU ? NULL : platform_no_gpu_reason(platform);
}

Status platform_backend(Platform *platform, bool gpu, Backend **out, Error *err)
{
    char why_not[160] = "";
    if (gpu && !platform->gpu)
        platform->gpu = gpu_backend_open(platform->ranks[platform->world.rank].device.gpu_id, why_not, sizeof why_not);
    *out = gpu ? platform->gpu : platform->cpu;
    if (!*out)
        return fail(err, STATUS_DEVICE, "rank %d cannot start its GPU: %s", platform->world.rank, why_not);
    return STATUS_OK;
}

Status backend_status(Backend *backend, Error *err)
{
    backend->ops->wait(backend);
    const BackendFailure failure = backend->failure;
    backend->failure = BACKEND_OK;
    if (failure == BACKEND_OK)
        return STATUS_OK;
    if (failure == BACKEND_CANCELLED)
        return fail(err, STATUS_CANCELLED, "%s", backend->message);
    return fail(err, failure == BACKEND_NO_MEMORY ? STATUS_NO_MEMORY : STATUS_DEVICE, "%s", backend->message);
}

void platform_forget_failures(Platform *platform)
{
    Error forgotten;
    backend_status(platform->cpu, &forgotten);
    if (platform->gpu)
        backend_status(platform->gpu, &forgotten);
}

Status team_check(const Team *team, Backend *backend, Error *err)
{
    return team_agree(team, backend_status(backend, err), err);
}

bool mpi_is_gpu_aware(void) { return gpu_aware; }

bool mpi_reaches(const Backend *backend) { return !backend->is_gpu || gpu_aware; }
