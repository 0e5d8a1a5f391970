/* One rank's matrices, each with the staging areas for its jobs' arrays. The main thread owns them; the socket threads
 * only copy chunks in and out. */
#ifndef SERVER_RANK_STORE_H
#define SERVER_RANK_STORE_H

#include "kernels/arena.h"
#include "src/server/rank/backlog.h"
#include "src/server/rank/spool.h"
#include "src/system/mirror.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

typedef struct {
    char *memory;
    int64_t capacity, bytes;
    _Atomic int64_t received;
    bool pinned;
    Arena on_gpu; /* holds the memory, if its back end is set */
} Area;

/* Where a dump finds the last right-hand side. */
typedef enum { LAST_B_NONE, LAST_B_IN_SYSTEM, LAST_B_COPIED } LastB;

typedef struct ResidentMatrix ResidentMatrix;
struct ResidentMatrix {
    LIST_ENTRY(ResidentMatrix) in_store;
    HashNode by_id, by_ticket;
    uint64_t id;
    System *system; /* NULL until it is created */
    Mirror mirror;  /* of its preconditioner's source, if that lies on other ranks */
    void *object;   /* any other object, with its destructor */
    void (*destroy)(void *object);
    uint64_t ticket;
    Access access;
    int64_t host_allowance; /* what its user's limit left when `access` was set */
    Area areas[WIRE_ROLES];
    LastB last_b;
    Area b_copy;
    LastNotes last_notes; /* of dense jobs */
};

typedef struct {
    Platform *platform;
    int rank;
    pthread_rwlock_t
        lock; /* shared to copy a chunk; exclusive to change `by_ticket`, `spools`, a `ticket` or an `access` */
    LIST_HEAD(, ResidentMatrix) residents;
    HashIndex by_id, by_ticket, spools;
    Backlogs backlogs;
} Store;

void store_init(Store *store, Platform *platform, int rank);
void store_destroy(Store *store);

ResidentMatrix *store_find(const Store *store, uint64_t id);
Status store_add(Store *store, uint64_t id, ResidentMatrix **out, Error *err);
void store_remove(Store *store, uint64_t id);

/* Sets what chunks with this ticket may do. Waits for copies in progress. */
void store_set_access(Store *store, ResidentMatrix *resident, uint64_t ticket, Access access);

/* Only under ACCESS_NONE. Reuses an allocation of similar size, to save page faults and pinning. */
Status store_resize(Store *store, Area *area, int64_t bytes, bool pin, Error *err);
/* Likewise, in the GPU's memory. Its pool makes that cheap, so such an area is not reused. */
Status store_allocate_on_gpu(Store *store, Area *area, int64_t bytes, Error *err);
static inline bool area_is_on_gpu(const Area *area) { return area->on_gpu.backend != NULL; }
void store_clear(Store *store, Area *area);

/* For the front-end thread. Removal waits for copies in progress, and ignores a spool that was never added. */
void store_add_spool(Store *store, Spool *spool);
void store_remove_spool(Store *store, Spool *spool);

/* From any thread: the host_allowance for a ticket, or 0. */
int64_t store_host_allowance(Store *store, uint64_t ticket);

/* From any thread: copies the chunk from `bytes` (ACCESS_PUT) or to them (ACCESS_GET). */
Status store_copy(Store *store, const Chunk *chunk, Access direction, void *bytes, Error *err);

#endif
