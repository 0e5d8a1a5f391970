/* A communicator, its reductions, and how its ranks agree on a failure. */
#ifndef BASE_TEAM_H
#define BASE_TEAM_H

#include "src/base/error.h"

#include <mpi.h>
#include <stdbool.h>

typedef struct StreamComm StreamComm;

typedef struct {
    MPI_Comm comm;
    int rank, size;
    StreamComm *stream; /* or NULL; see stream_comm.h */
} Team;

Team team_of(MPI_Comm comm);

/* The ranks first to end - 1 of the world. */
typedef struct {
    int first, end;
} RankSpan;

static inline int span_ranks(RankSpan span) { return span.end - span.first; }
static inline bool span_has(RankSpan span, int rank) { return span.first <= rank && rank < span.end; }
static inline bool spans_overlap(RankSpan a, RankSpan b) { return a.first < b.end && b.first < a.end; }
static inline bool spans_are_equal(RankSpan a, RankSpan b) { return a.first == b.first && a.end == b.end; }

/* The smallest span that covers both. `b` may be empty. */
static inline RankSpan span_hull(RankSpan a, RankSpan b)
{
    return span_ranks(b) ? (RankSpan){a.first < b.first ? a.first : b.first, a.end > b.end ? a.end : b.end} : a;
}

Status team_first_failure(const Team *team, Status mine, Error *err);

/* Collective. Gives every rank the status and message of the lowest rank that failed. Call it between
 * anything that can fail on one rank alone and the next collective. It also fails once the job is cancelled. */
static inline Status team_agree(const Team *team, Status mine, Error *err)
{
    const Status agreed = team_first_failure(team, mine, err);
    return agreed == STATUS_OK ? mine : agreed; /* spelled out for static analysis: a failure stays one */
}

/* For the condition of a long loop of collective steps, which all ranks must leave together. On several ranks it costs
 * a reduction, at every fourth step. Follow the loop with team_agree. */
bool team_not_cancelled(const Team *team, int64_t step);

/* Collective reductions. */
int64_t team_total(const Team *team, int64_t mine);
int64_t team_total_before(const Team *team, int64_t mine);
double team_max(const Team *team, double mine);
static inline double team_min(const Team *team, double mine) { return -team_max(team, -mine); }

#endif
