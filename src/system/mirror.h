/* A copy of a system's matrix on other ranks, from which a system there can build its preconditioner. */
#ifndef SYSTEM_MIRROR_H
#define SYSTEM_MIRROR_H

#include "src/system/system.h"

typedef struct {
    System *system;  /* NULL until the first copy */
    uint64_t source; /* the caller's name for the original */
    int64_t version; /* of the original's values */
} Mirror;

/* The original and the mirror each lie on `ranks` ranks of the team, and share none. */
typedef struct {
    uint64_t source;
    MatrixShape shape;
    bool on_gpu;
    int ranks, source_first, mirror_first; /* the mirror's first is that of platform_team */
} MirrorPlan;

/* Collective over the team. Brings the mirror up to date. `original` and `mirror` are NULL outside their own ranks. */
Status mirror_update(Platform *platform, const Team *team, const MirrorPlan *plan, const System *original,
                     Mirror *mirror, Error *err);

#endif
