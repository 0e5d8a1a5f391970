/* The entries of a vector that a rank's rows need from other ranks: its ghosts. */
#ifndef MATRIX_HALO_H
#define MATRIX_HALO_H

#include "src/matrix/distribution.h"

typedef struct {
    Backend *backend;
    int block_size;
    ExchangePlan plan; /* carries the requests from the ghosts to their owners; values travel the other way */
    int32_t ghosts;
    int64_t *global; /* the ghosts' block rows, grouped by owner */
    GatherMap pack;
    double *outgoing, *incoming;         /* on the device */
    double *outgoing_mpi, *incoming_mpi; /* the same, or pinned copies where MPI cannot reach the device */
    MPI_Request *requests;
    int request_count;
} Halo;

/* Collective. `wanted` ascends; place[k] becomes the position of wanted[k] among the ghosts. */
Status halo_create(Arena *arena, const Distribution *d, int32_t count, const int64_t *wanted, int32_t *place,
                   Halo *halo, Error *err);

/* Collective. A halo of any items, of `width` numbers each: item k is at position[k] of an array on rank owner[k]. They
 * arrive in the order of halo->plan.order. `send_indices` is NULL, or gets the positions that this rank sends, on the
 * host. */
Status halo_of_items(Arena *arena, const Team *team, int width, int32_t count, const int *owner,
                     const int32_t *position, Halo *halo, const int32_t **send_indices, Error *err);

/* How many ranks own ghosts of this one. */
int halo_neighbours(const Halo *halo);

/* Collective. Work that is queued between these two overlaps the exchange. Then `incoming` holds the ghosts. */
void halo_begin(Halo *halo, const double *x);
void halo_end(Halo *halo);

#endif
