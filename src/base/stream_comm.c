#include "config.h"

#include "src/base/stream_comm.h"

#include <stdio.h>
#include <stdlib.h>

const CollectiveOps *collectives_load(const char **why_not)
{
#ifdef HAVE_GPU_COLLECTIVES
    *why_not = gpu_collective_ops()->load();
    return *why_not ? NULL : gpu_collective_ops();
#else
    *why_not = "this krylovd was built without NCCL or RCCL";
    return NULL;
#endif
}

static Status agree_on(const Team *team, const char *failure, Error *err)
{
    return team_agree(team, failure ? fail(err, STATUS_DEVICE, "%s", failure) : STATUS_OK, err);
}

static Status open_comm(const Team *team, Backend *backend, Error *err)
{
    Status rc = STATUS_OK;
    StreamComm *comm = team->stream;
    GpuCommId id = {0};
    TRY(agree_on(team, team->rank ? NULL : comm->ops->new_id(&id), err));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, team->comm);
    TRY(agree_on(team, comm->ops->open(backend, &id, team->rank, team->size, &comm->gpu), err));
done:
    return rc;
}

const char *stream_comm_open(const Team *team, Backend *backend)
{
    StreamComm *comm = team->stream;
    if (!comm || comm->gpu || !backend->is_gpu)
        return NULL;
    if (comm->failure.status != STATUS_DEVICE && open_comm(team, backend, &comm->failure) != STATUS_OK)
        stream_comm_close(comm);
    return comm->failure.status == STATUS_DEVICE ? comm->failure.message : NULL;
}

void stream_comm_close(StreamComm *comm)
{
    if (comm->gpu)
        comm->ops->close(comm->gpu);
    comm->gpu = NULL;
}

bool stream_section_begin(const Team *team, const Backend *backend, bool is_able)
{
    if (!has_stream_comm(team, backend) || team_total(team, !is_able))
        return false;
    return team->stream->in_section = true;
}

/* The other ranks' GPUs may wait for what a broken one will never send, and only the end of the daemon frees them. */
static void end_if_broken(const Backend *backend)
{
    if (backend->failure != BACKEND_BROKEN)
        return;
    fprintf(stderr, "krylovd: a rank ends, since its GPU failed while others wait for it: %s\n", backend->message);
    _Exit(EXIT_FAILURE);
}

void stream_section_end(const Team *team, Backend *backend)
{
    end_if_broken(backend);
    backend->ops->wait(backend);
    end_if_broken(backend);
    team->stream->in_section = false;
}
