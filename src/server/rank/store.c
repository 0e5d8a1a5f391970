#include "src/server/rank/store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MIN_WORTH_PINNING = 256 << 10 };

void store_init(Store *store, Platform *platform, int rank)
{
    /* Prefer writers, or one client's steady streams could starve the main thread. */
    *store = (Store){platform, rank, PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP, NULL, NULL};
}

void store_destroy(Store *store)
{
    while (store->residents)
        store_remove(store, store->residents->id);
}

ResidentMatrix *store_find(const Store *store, uint64_t id)
{
    ResidentMatrix *resident = store->residents;
    while (resident && resident->id != id)
        resident = resident->next;
    return resident;
}

Status store_add(Store *store, uint64_t id, ResidentMatrix **out, Error *err)
{
    ResidentMatrix *resident;
    if (NEW_ARRAY(resident, 1, err) != STATUS_OK)
        return STATUS_NO_MEMORY;
    resident->id = id;
    resident->next = store->residents;
    pthread_rwlock_wrlock(&store->lock);
    store->residents = *out = resident;
    pthread_rwlock_unlock(&store->lock);
    return STATUS_OK;
}

void store_remove(Store *store, uint64_t id)
{
    ResidentMatrix **link = &store->residents;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    ResidentMatrix *resident = *link;
    if (!resident)
        return;
    pthread_rwlock_wrlock(&store->lock);
    *link = resident->next;
    pthread_rwlock_unlock(&store->lock);
    system_destroy(&resident->system);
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
    resident->ticket = ticket;
    resident->access = access;
    pthread_rwlock_unlock(&store->lock);
}

void store_clear(Store *store, Area *area)
{
    if (area->pinned)
        platform_unpin(store->platform, area->memory);
    if (area->memory)
        munmap(area->memory, (size_t)area->capacity);
    meter_give_back(MEMORY_HOST, area->capacity);
    *area = (Area){0};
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
        void *memory = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            meter_give_back(MEMORY_HOST, bytes);
            return fail(err, STATUS_NO_MEMORY, "rank %d is out of host memory: an array needs %" PRId64 " bytes there",
                        store->rank, bytes);
        }
        madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
        area->memory = memory;
        area->capacity = bytes;
        area->pinned = pin && bytes >= MIN_WORTH_PINNING && platform_pin(store->platform, memory, (size_t)bytes);
    }
    area->bytes = bytes;
    area->received = 0;
    return STATUS_OK;
}

void store_add_spool(Store *store, Spool *spool)
{
    pthread_rwlock_wrlock(&store->lock);
    spool->next = store->spools;
    store->spools = spool;
    pthread_rwlock_unlock(&store->lock);
}

void store_remove_spool(Store *store, const Spool *spool)
{
    Spool **link = &store->spools;
    while (*link && *link != spool)
        link = &(*link)->next;
    if (!*link)
        return;
    pthread_rwlock_wrlock(&store->lock);
    *link = spool->next;
    pthread_rwlock_unlock(&store->lock);
}

static Spool *find_spool(const Store *store, const Chunk *chunk, Access direction)
{
    Spool *spool = store->spools;
    while (spool && (spool->ticket != chunk->ticket || spool->access != direction))
        spool = spool->next;
    return spool;
}

static Status copy_locked(Store *store, const Chunk *chunk, Access direction, void *bytes, Error *err)
{
    ResidentMatrix *resident = store->residents;
    while (resident && (resident->ticket != chunk->ticket || resident->access != direction))
        resident = resident->next;
    Spool *spool = resident ? NULL : find_spool(store, chunk, direction);
    if ((!resident && !spool) || chunk->rank != store->rank)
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
    if (direction == ACCESS_GET) {
        memcpy(bytes, area->memory + chunk->offset, (size_t)chunk->bytes);
    } else {
        memcpy(area->memory + chunk->offset, bytes, (size_t)chunk->bytes);
        area->received += chunk->bytes;
    }
    return STATUS_OK;
}

Status store_copy(Store *store, const Chunk *chunk, Access direction, void *bytes, Error *err)
{
    pthread_rwlock_rdlock(&store->lock);
    const Status rc = copy_locked(store, chunk, direction, bytes, err);
    pthread_rwlock_unlock(&store->lock);
    return rc;
}
