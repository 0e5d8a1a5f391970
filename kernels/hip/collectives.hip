/* The library is loaded at run time, so that a daemon also starts where it is missing. Its kernels run on a stream of
 * their own, which events join to the back end's; a graph captures both. */
#include "kernels/hip/gpu.h"

#include "kernels/collectives.h"
#include "kernels/hip/collectives_names.h"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>

static_assert(sizeof(GpuCommId) == sizeof(ncclUniqueId));

struct GpuComm {
    Gpu *gpu;
    ncclComm_t nccl;
    int size;
    hipStream_t stream;
    hipEvent_t forked, joined;
};

namespace
{
#define ROUTINES(X)                                                                                                    \
    X(GetErrorString) X(GetUniqueId) X(CommInitRank) X(CommAbort) X(AllReduce) X(GroupStart) X(GroupEnd) X(Send) X(Recv)

struct {
#define DECLARE(name) decltype(nccl##name) *name;
    ROUTINES(DECLARE)
} nccl;

const char *load()
{
    void *file = dlopen(COLLECTIVES_SONAME, RTLD_NOW);
#define FIND(name) &&(nccl.name = reinterpret_cast<decltype(nccl.name)>(dlsym(file, "nccl" #name)))
    return file ROUTINES(FIND) ? nullptr : dlerror();
}

const char *failure_of(ncclResult_t result) { return result == ncclSuccess ? nullptr : nccl.GetErrorString(result); }

void check(GpuComm *comm, ncclResult_t result)
{
    if (result != ncclSuccess)
        backend_fail(comm->gpu, BACKEND_BROKEN, COLLECTIVES_SONAME " failed: %s", failure_of(result));
}

const char *new_id(GpuCommId *id) { return failure_of(nccl.GetUniqueId(reinterpret_cast<ncclUniqueId *>(id))); }

/* Aborting needs no other rank, and nothing is in flight. */
void close_comm(GpuComm *comm)
{
    if (!comm)
        return;
    if (comm->nccl)
        nccl.CommAbort(comm->nccl);
    for (hipEvent_t event : {comm->forked, comm->joined})
        if (event)
            (void)hipEventDestroy(event);
    if (comm->stream)
        (void)hipStreamDestroy(comm->stream);
    free(comm);
}

const char *open_comm(Backend *backend, const GpuCommId *id, int rank, int size, GpuComm **out)
{
    ncclUniqueId unique;
    memcpy(&unique, id, sizeof unique);
    GpuComm draft = {gpu_of(backend), nullptr, size, nullptr, nullptr, nullptr};
    if (const char *failure = failure_of(nccl.CommInitRank(&draft.nccl, size, unique, rank)))
        return failure;
    GpuComm *comm = *out = static_cast<GpuComm *>(malloc(sizeof draft));
    if (!comm) {
        nccl.CommAbort(draft.nccl);
        return "out of host memory";
    }
    *comm = draft;
    hipError_t error = hipStreamCreateWithFlags(&comm->stream, hipStreamNonBlocking);
    for (hipEvent_t *event : {&comm->forked, &comm->joined})
        error = error == hipSuccess ? hipEventCreateWithFlags(event, hipEventDisableTiming) : error;
    return error == hipSuccess ? nullptr : hipGetErrorString(error);
}

void order(Gpu *gpu, hipStream_t earlier, hipEvent_t event, hipStream_t later)
{
    GPU_OK(gpu, hipEventRecord(event, earlier));
    GPU_OK(gpu, hipStreamWaitEvent(later, event, 0));
}

void fork_stream(GpuComm *comm) { order(comm->gpu, comm->gpu->stream, comm->forked, comm->stream); }
void join_stream(GpuComm *comm) { order(comm->gpu, comm->stream, comm->joined, comm->gpu->stream); }

void sum(GpuComm *comm, double *numbers, int count)
{
    fork_stream(comm);
    check(comm, nccl.AllReduce(numbers, numbers, (size_t)count, ncclDouble, ncclSum, comm->nccl, comm->stream));
    join_stream(comm);
}

void exchange_begin(GpuComm *comm, const GpuExchange *e)
{
    fork_stream(comm);
    check(comm, nccl.GroupStart());
    for (int peer = 0; peer < comm->size; peer++) {
        const int64_t *in = e->receive_start + peer, *out = e->send_start + peer;
        if (in[1] > in[0])
            check(comm, nccl.Recv(e->incoming + in[0] * e->width, (size_t)((in[1] - in[0]) * e->width), ncclDouble,
                                  peer, comm->nccl, comm->stream));
        if (out[1] > out[0])
            check(comm, nccl.Send(e->outgoing + out[0] * e->width, (size_t)((out[1] - out[0]) * e->width), ncclDouble,
                                  peer, comm->nccl, comm->stream));
    }
    check(comm, nccl.GroupEnd());
}
} // namespace

const CollectiveOps *gpu_collective_ops()
{
    static const CollectiveOps ops = {load, new_id, open_comm, close_comm, sum, exchange_begin, join_stream};
    return &ops;
}
