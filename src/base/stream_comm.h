/* A team's NCCL or RCCL communicator. Only iterations use it, in a section that queues work and then synchronises once.
 * Outside such a section, and for a team without one, sums and halos go through MPI. */
#ifndef BASE_STREAM_COMM_H
#define BASE_STREAM_COMM_H

#include "kernels/collectives.h"
#include "src/base/team.h"

struct StreamComm {
    const CollectiveOps *ops;
    GpuComm *gpu; /* NULL until the first solve, and after a failure to open it */
    bool in_section;
    Error failure;
};

/* Loads the library. Gives its table; or NULL, and `*why_not`. */
const CollectiveOps *collectives_load(const char **why_not);

/* Collective. Opens the team's communicator, at the first call for a GPU. Gives NULL, or why that has failed. */
const char *stream_comm_open(const Team *team, Backend *backend);
void stream_comm_close(StreamComm *comm);

static inline bool has_stream_comm(const Team *team, const Backend *backend)
{
    return team->stream && team->stream->gpu && backend->is_gpu;
}

static inline bool in_stream_section(const Team *team) { return team->stream && team->stream->in_section; }

/* Collective. Begins a section, if there is a communicator and every rank is able. */
bool stream_section_begin(const Team *team, const Backend *backend, bool is_able);

/* Synchronises, and ends the section. */
void stream_section_end(const Team *team, Backend *backend);

/* Within a section: the sum over the ranks, in place on the device. */
static inline void stream_sum(const Team *team, double *numbers, int count)
{
    team->stream->ops->sum(team->stream->gpu, numbers, count);
}

#endif
