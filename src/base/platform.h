/* Each rank's CPU and GPU back end, and the communicators (teams) of consecutive ranks. */
#ifndef BASE_PLATFORM_H
#define BASE_PLATFORM_H

#include "kernels/backend.h"
#include "src/base/team.h"

#include <stdbool.h>

typedef enum { DEVICE_AUTO, DEVICE_GPU, DEVICE_CPU } DeviceChoice;
typedef enum { GPU_START_DEFAULT, GPU_START_EAGER, GPU_START_LAZY } GpuStart;
typedef enum { GPU_AWARE_AUTO, GPU_AWARE_ON, GPU_AWARE_OFF } GpuAwareMpi;
typedef enum { NCCL_AUTO, NCCL_ON, NCCL_OFF } NcclChoice;

typedef struct {
    DeviceChoice device;
    GpuStart start;     /* eager by default */
    const int *gpu_ids; /* among the visible GPUs; assigned round-robin to a node's ranks. NULL: all of them */
    int gpu_id_count;
    GpuAwareMpi gpu_aware_mpi;
    NcclChoice nccl; /* NCCL_ON takes it also for ranks that share a GPU */
} PlatformOptions;

typedef struct {
    char host[64];
    char name[96];      /* of the GPU or the CPU */
    char fallback[160]; /* why `auto` left this rank on its CPU, or empty */
    bool is_gpu, started;
    int gpu_id; /* -1 on the CPU */
    int64_t memory_bytes, shared_memory_per_block;
} RankDevice;

typedef struct Platform Platform;

/* Before MPI_Init, where some transports attach to the current GPU. `local_rank` comes from the launcher's
 * environment, or is -1. platform_create selects again, by MPI's node-local rank, and reports any failure. */
void platform_select_gpu_early(const PlatformOptions *options, int local_rank);

/* Collective. Refuses options that contradict each other, and DEVICE_GPU where a rank has none. */
Status platform_create(MPI_Comm world, const PlatformOptions *options, Platform **out, Error *err);
void platform_destroy(Platform **platform);

int platform_ranks(const Platform *platform);

/* Any rank's device, as it was at start-up. It never changes, so any thread may read it. */
const RankDevice *platform_device(const Platform *platform, int rank);

/* These ranks as a team; NULL on the others. The first call for a span is collective over its ranks. */
const Team *platform_span_team(Platform *platform, RankSpan span);

/* The same for so many ranks from the first one, which is 0 until it is set. New systems are created there. */
const Team *platform_team(Platform *platform, int ranks);
void platform_set_first_rank(Platform *platform, int rank);

/* Whether a lower rank has the same GPU. */
bool platform_shares_gpu(const Platform *platform, int rank);

/* Call in each further thread that calls MPI, whose progress may copy to or from this rank's GPU. */
void platform_prepare_thread(const Platform *platform);

/* Bytes that this rank's matrices, preconditioners and vectors now hold on its back ends. */
int64_t platform_bytes_in_use(const Platform *platform);

/* Between commands: gives back the memory that the pools have not needed for a while. */
void platform_trim(Platform *platform);

/* From any thread: copies between the host and this rank's running GPU, and waits for that alone. */
Status platform_transfer(const Platform *platform, void *to, const void *from, size_t bytes, Error *err);

/* Page-locks host memory, so that it reaches this rank's GPU at full speed. False where there is no running GPU
 * or it declined, which costs only speed. Any thread may pin, but only the main one unpin. */
bool platform_pin(Platform *platform, void *memory, size_t bytes);
void platform_unpin(Platform *platform, void *memory);

/* The largest k such that ranks 0 to k - 1 have different GPUs; 0 if any rank has no GPU. */
int platform_distinct_gpus(const Platform *platform);

/* The PCI bus id of any rank's GPU; empty on the CPU. */
const char *platform_bus_id(const Platform *platform, int rank);

/* Why iterations on several GPUs go through MPI; or NULL, if through NCCL or RCCL. */
const char *platform_no_nccl_reason(const Platform *platform);

/* Why the ranks cannot use GPUs, or NULL. */
const char *platform_no_gpu_reason(const Platform *platform);

/* Why device=auto falls back to the CPU; NULL if it does not, or with --device cpu. */
const char *platform_fallback(const Platform *platform);

/* This rank's back end, started if this is its first use. */
Status platform_backend(Platform *platform, bool gpu, Backend **out, Error *err);

/* Waits for the device, then returns and clears the back end's first failure. */
Status backend_status(Backend *backend, Error *err);

/* Collective. backend_status, then team_agree. Call it after allocating from an arena. */
Status team_check(const Team *team, Backend *backend, Error *err);

/* Clears both back ends' failures. A cancelled job may end at a plain team_agree, which leaves them set. */
void platform_forget_failures(Platform *platform);

/* Whether device pointers are passed to MPI. Set by platform_create, for the whole process. */
bool mpi_is_gpu_aware(void);

/* Whether MPI can send from, and receive into, this back end's memory. */
bool mpi_reaches(const Backend *backend);

#endif
