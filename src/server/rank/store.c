#include "src/server/rank/store.h"

#include "kernels/pool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A smaller area is on the heap: a mapping takes whole pages, and a process has a limited number of them. */
enum { MIN_MAPPED_BYTES = 256 << 10 };

void store_init(Store *store, Platform *platform, int rank)
{
    /* Prefer writers, or one client's steady streams could starve the main thread. */
    *store = (Store){platform, rank, .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                     .backlogs.lock = PTHREAD_MUTEX_INITIALIZER};
}

void store_destroy(Store *store)
{
    while (!LIST_EMPTY(&store->residents))
        store_remove(store, LIST_FIRST(&store->residents)->id);
    backlogs_destroy(&store->backlogs);
}

ResidentMatrix *store_find(const Store *store, uint64_t id)
{
    return HASH_FIND(&store->by_id, id, ResidentMatrix, by_id);
}

Status store_add(Store *store, uint64_t id, ResidentMatrix **out, Error *err)
{
    ResidentMatrix *resident;
    if (NEW_ARRAY(resident, 1, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    resident->id = id;
    LIST_INSERT_HEAD(&store->residents, resident, in_store);
    hash_insert(&store->by_id, &resident->by_id, id);
    *out = resident;
    return STATUS_OK;
}

void store_remove(Store *store, uint64_t id)
{
    ResidentMatrix *resident = store_find(store, id);
    if (!resident)
        return;
    store_set_access(store, resident, 0, ACCESS_NONE);
    hash_remove(&store->by_id, &resident->by_id);
    LIST_REMOVE(resident, in_store);
    system_destroy(&resident->system);
    system_destroy(&resident->mirror.system);
    if (resident->object)
        resident->destroy(resident->object);
    for (int role = 0; role < WIRE_ROLES; role++)
        store_clear(store, &resident->areas[role]);
    store_clear(store, &resident->b_copy);
    free(resident);
}

void store_set_access(Store *store, ResidentMatrix *resident, uint64_t ticket, Access access)
{
    pthread_rwlock_wrlock(&store->lock);
    hash_remove(&store->by_ticket, &resident->by_ticket);
    if (access != ACCESS_NONE)
        hash_insert(&store->by_ticket, &resident->by_ticket, ticket);
    resident->ticket = ticket;
    resident->access = access;
    resident->host_allowance = meter_left(MEMORY_HOST);
    pthread_rwlock_unlock(&store->lock);
}

static void free_on_host(Store *store, const Area *area)
{
    if (area->pinned)
        platform_unpin(store->platform, area->memory);
    if (area->capacity >= MIN_MAPPED_BYTES)
        munmap(area->memory, (size_t)area->capacity);
    else
        free(area->memory);
    meter_give_back(MEMORY_HOST, area->capacity);
}

void store_clear(Store *store, Area *area)
{
    if (area_is_on_gpu(area))
        arena_free(&area->on_gpu);
    else
        free_on_host(store, area);
    *area = (Area){0};
}

/* It is zeroed, since a client could leave gaps by sending a chunk twice; and that has ended before any chunk comes. */
Status store_allocate_on_gpu(Store *store, Area *area, int64_t bytes, Error *err)
{
    Status rc;
    Backend *gpu;
    store_clear(store, area);
    TRY(platform_backend(store->platform, true, &gpu, err));
    area->on_gpu = arena_on(gpu);
    area->memory = arena_device(&area->on_gpu, bytes, 1);
    TRY(backend_status(gpu, err));
    area->bytes = bytes;
done:
    return rc;
}

static void *allocate_zeroed(int64_t bytes)
{
    if (bytes < MIN_MAPPED_BYTES)
        return calloc(1, (size_t)bytes);
    void *memory = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
    return memory;
}

Status store_resize(Store *store, Area *area, int64_t bytes, bool pin, Error *err)
{
    if (bytes > area->capacity || bytes < area->capacity / 4)
        store_clear(store, area);
    if (bytes > area->capacity) {
        if (!meter_take(MEMORY_HOST, bytes))
            return fail(err, STATUS_NO_MEMORY,
                        "rank %d is out of host memory: an array needs %" PRId64 " bytes there, which would pass %s",
                        store->rank, bytes, meter_limit(MEMORY_HOST));
        pool_make_room();
        void *memory = allocate_zeroed(bytes);
        if (!memory) {
            meter_give_back(MEMORY_HOST, bytes);
            return fail(err, STATUS_NO_MEMORY, "rank %d is out of host memory: an array needs %" PRId64 " bytes there",
                        store->rank, bytes);
        }
        area->memory = memory;
        area->capacity = bytes;
        area->pinned = pin && bytes >= MIN_MAPPED_BYTES && platform_pin(store->platform, memory, (size_t)bytes);
    }
    area->bytes = bytes;
    area->received = 0;
    return STATUS_OK;
}

void store_add_spool(Store *store, Spool *spool)
{
    pthread_rwlock_wrlock(&store->lock);
    hash_insert(&store->spools, &spool->by_ticket, spool->ticket);
    pthread_rwlock_unlock(&store->lock);
}

void store_remove_spool(Store *store, Spool *spool)
{
    pthread_rwlock_wrlock(&store->lock);
    hash_remove(&store->spools, &spool->by_ticket);
    pthread_rwlock_unlock(&store->lock);
}

int64_t store_host_allowance(Store *store, uint64_t ticket)
{
    pthread_rwlock_rdlock(&store->lock);
    const ResidentMatrix *resident = HASH_FIND(&store->by_ticket, ticket, ResidentMatrix, by_ticket);
    const int64_t allowance = resident ? resident->host_allowance : 0;
    pthread_rwlock_unlock(&store->lock);
    return allowance;
}

static Status copy_locked(Store *store, const Chunk *chunk, Access direction, void *bytes, Error *err)
{
    ResidentMatrix *resident = HASH_FIND(&store->by_ticket, chunk->ticket, ResidentMatrix, by_ticket);
    Spool *spool = resident ? NULL : HASH_FIND(&store->spools, chunk->ticket, Spool, by_ticket);
    if ((!resident && !spool) || (spool ? spool->access : resident->access) != direction || chunk->rank != store->rank)
        return fail(err, STATUS_BAD_INPUT, "no job on rank %d awaits a chunk with this ticket for rank %d", store->rank,
                    chunk->rank);
    if (role_is_output(chunk->role) != (direction == ACCESS_GET))
        return fail(err, STATUS_BAD_INPUT, "a chunk of the %s has the wrong direction: put inputs, get outputs",
                    role_name(chunk->role));
    const int64_t capacity = spool ? spool->arrays[chunk->role].bytes : resident->areas[chunk->role].bytes;
    if (chunk->offset < 0 || chunk->offset > capacity - chunk->bytes)
        return fail(err, STATUS_BAD_INPUT,
                    "a chunk of %" PRId64 " bytes at %" PRId64 " lies outside rank %d's %" PRId64 " bytes of the %s",
                    chunk->bytes, chunk->offset, store->rank, capacity, role_name(chunk->role));
    if (spool)
        return spool_copy(spool, chunk, bytes, err);
    Area *area = &resident->areas[chunk->role];
    void *place = area->memory + chunk->offset;
    void *to = direction == ACCESS_GET ? bytes : place, *from = direction == ACCESS_GET ? place : bytes;
    if (!area_is_on_gpu(area))
        memcpy(to, from, (size_t)chunk->bytes);
    else if (platform_transfer(store->platform, to, from, (size_t)chunk->bytes, err) != STATUS_OK)
        return err->status;
    area->received += chunk->bytes;
    return STATUS_OK;
}

Status store_copy(Store *store, const Chunk *chunk, Access direction, void *bytes, Error *err)
{
    pthread_rwlock_rdlock(&store->lock);
    const Status rc = copy_locked(store, chunk, direction, bytes, err);
    pthread_rwlock_unlock(&store->lock);
    return rc;
}
