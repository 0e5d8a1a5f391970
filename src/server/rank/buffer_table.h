/* The record of a rank's shared buffers: their names, their charges, and when they are freed. Only buffers.c and
 * device_buffers.c call it, with the lock held unless a comment says otherwise. */
#ifndef SERVER_RANK_BUFFER_TABLE_H
#define SERVER_RANK_BUFFER_TABLE_H

#include "proto/handover.h"
#include "src/server/access/admission.h"
#include "src/server/rank/store.h"

/* A client. */
typedef struct {
    HashNode by_id;
    uint64_t id;
    Account *account;
    atomic_int gpu_rank; /* the holder of its last device buffer, or -1 */
} BufferOwner;

typedef enum { BUFFER_AWAITED, BUFFER_ON_HOST, BUFFER_ON_GPU, BUFFER_LOAN, BUFFER_BORROWED } BufferKind;

typedef struct Buffer Buffer;
typedef LIST_HEAD(, Buffer) BufferList;

struct Buffer {
    LIST_ENTRY(Buffer) in_list;
    HashNode by_name, by_owner; /* while it is mapped; while it is also connected */
    int connection;             /* closed once it is dropped */
    BufferKind kind;
    Handover name;
    char *memory;
    int64_t bytes;
    Account *account; /* that it is charged to, or NULL */
    atomic_bool pin_tried;
    bool found; /* by a job of this rank */
    bool pinned;
    atomic_bool refund_later; /* only once it is freed: device memory, or pages that a chunk has pinned */

    DeviceGrant grant;
    int holder; /* the rank whose GPU it is charged to */
    bool has_ended;
    BufferList loans;
    LIST_ENTRY(Buffer) in_loans;
    Buffer *lent;
};

enum { BUFFER_THREADS = 4 }; /* enough to keep a GPU's link busy */

typedef struct {
    Store *store;
    Ledger *ledger; /* or NULL */
    const Admission *admission;
    uint64_t instance, key;
    int listener, stop_signal, events;
    pthread_t threads[BUFFER_THREADS];
    int started;
    pthread_mutex_t lock;
    BufferList connected, dropped;
    HashIndex by_name, by_owner, owners;
    atomic_bool has_dropped;
} Buffers;

/* On rank 0. Charges the full size, even for untouched pages: a job may touch them all, and pinning does. */
bool buffer_reserve(const Buffers *buffers, Buffer *buffer);

void buffer_index(Buffers *buffers, Buffer *buffer);
Buffer *buffer_by_name(const Buffers *buffers, uint64_t owner, uint64_t name);

/* For a buffer whose connection has ended. What a job may be using is left to buffer_table_sweep. */
void buffer_drop(Buffers *buffers, Buffer *buffer);

/* The rest needs no lock. This is for a buffer that is in no list. */
void buffer_free(const Buffers *buffers, Buffer *buffer);

bool buffer_table_watch(const Buffers *buffers, int operation, int descriptor, void *tag);

/* Frees dropped buffers: all of them between the main thread's jobs, and in another thread those that no job of this
 * rank can notice. */
void buffer_table_sweep(Buffers *buffers, bool is_between_jobs);

#endif
