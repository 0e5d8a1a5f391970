#include "clients/c/copiers.h"

#include "clients/c/now.h"
#include "clients/c/quiet_thread.h"
#include "clients/c/shared_memory.h"
#include "proto/handover.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>

/* Smaller slots spend their time on waking threads, and larger ones on the first call's page faults. */
enum { SLOTS = 2, SLOT_BYTES = 1 << 20, BYTES_FOR_A_THREAD = 4 << 20, POLL_MILLISECONDS = 20 };
enum { MAX_CONNECTIONS = 128 }; /* each buffer takes one of the program's descriptors for each rank */
/* How long the ranks have to map a buffer, and how long after a refusal none is offered. */
static const double HANDOVER_SECONDS = 1, RETRY_SECONDS = 10;

typedef struct {
    kd_client *client;
    pthread_t thread;
    kd_buffer *buffer;      /* NULL until the ranks have mapped it */
    Kd__Chunk slots[SLOTS]; /* `bytes` is 0 in one that awaits no reply */
} Copier;

struct Copiers {
    pthread_mutex_t lock; /* for the transfer's cursors, and the next three */
    int next_rank;
    double retry_time;
    Fault fault;
    atomic_bool stop;
    atomic_int running;
    int started, count;
    Copier copier[];
};

/* ---- One thread ---- */

static bool open_buffer(Copier *self)
{
    Copiers *all = self->client->copiers;
    Fault ignored;
    self->buffer =
        buffer_new(self->client, "krylovd-chunks", (size_t)SLOTS * SLOT_BYTES, HANDOVER_SECONDS, &all->stop, &ignored);
    if (self->buffer && self->buffer->connection_count > 0) {
        memset(self->buffer->memory, 0, self->buffer->bytes); /* the threads share the page faults */
        return true;
    }
    buffer_free(&self->buffer);
    pthread_mutex_lock(&all->lock);
    all->retry_time = all->stop ? 0 : now() + RETRY_SECONDS;
    pthread_mutex_unlock(&all->lock);
    return false;
}

/* The ranks take turns, so that all of their GPUs' links are in use. */
static bool take_chunk(Copier *self, Kd__Chunk *chunk)
{
    Copiers *all = self->client->copiers;
    Streams *streams = &self->client->streams;
    bool found = false;
    pthread_mutex_lock(&all->lock);
    for (int tried = 0; !found && tried < streams->welcome->ranks; tried++) {
        found = streams_take_chunk(streams, all->next_rank, SLOT_BYTES, chunk);
        all->next_rank = (all->next_rank + 1) % streams->welcome->ranks;
    }
    pthread_mutex_unlock(&all->lock);
    return found;
}

static bool refuse_broken(const Kd__Chunk *chunk, Fault *fault)
{
    return refuse(fault, LOST, "rank %d has closed the connection of a shared buffer", chunk->rank);
}

static bool send_chunk(Copier *self, int slot, Fault *fault)
{
    const Streams *streams = &self->client->streams;
    Kd__Chunk *chunk = &self->slots[slot];
    uint8_t packet[HANDOVER_PACKET_BYTES];
    chunk->buffer_offset = (int64_t)slot * SLOT_BYTES;
    if (chunk->role != KD__ROLE__SOLUTION)
        array_read(&streams->arrays[chunk->role], chunk->tag, chunk->bytes,
                   self->buffer->memory + chunk->buffer_offset);
    const Kd__Request request = streams_chunk_request(streams, chunk);
    const size_t size = kd__request__pack(&request, packet);
    return send(self->buffer->connections[chunk->rank], packet, size, MSG_NOSIGNAL) == (ssize_t)size ||
           refuse_broken(chunk, fault);
}

/* Only time spent listening counts as silence, as on the main socket, whose verdict should come first. */
static Kd__Reply *receive_reply(const Copier *self, const Kd__Chunk *chunk, Fault *fault)
{
    const kd_client *client = self->client;
    const double limit = client->settings.silence_timeout + 1;
    struct pollfd readable = {self->buffer->connections[chunk->rank], POLLIN, 0};
    uint8_t packet[HANDOVER_PACKET_BYTES];
    ssize_t size;
    for (double silence = 0; (size = recv(readable.fd, packet, sizeof packet, 0)) < 0 && errno == EAGAIN;) {
        if (client->copiers->stop)
            return NULL;
        if (poll(&readable, 1, POLL_MILLISECONDS) == 0 && (silence += 1e-3 * POLL_MILLISECONDS) > limit) {
            fault_set(fault, KD__STATUS__TIMEOUT, "rank %d has not answered for %g s", chunk->rank, limit);
            return NULL;
        }
    }
    Kd__Reply *reply = size > 0 ? kd__reply__unpack(NULL, (size_t)size, packet) : NULL;
    if (!reply)
        refuse_broken(chunk, fault);
    return reply;
}

/* Frees the slot, once its chunk has been answered. */
static bool finish_chunk(Copier *self, int slot, Fault *fault)
{
    Streams *streams = &self->client->streams;
    Kd__Chunk *chunk = &self->slots[slot];
    if (chunk->bytes == 0)
        return true;
    Kd__Reply *reply = receive_reply(self, chunk, fault);
    if (!reply)
        return false;
    const bool failed = reply->kind_case == KD__REPLY__KIND_FAILURE;
    if (failed)
        fault_from_wire(fault, reply->failure);
    kd__reply__free_unpacked(reply, NULL);
    if (failed)
        return false;
    if (chunk->role == KD__ROLE__SOLUTION)
        array_write(&streams->arrays[chunk->role], chunk->tag, chunk->bytes,
                    self->buffer->memory + chunk->buffer_offset);
    streams->moved += chunk->bytes;
    chunk->bytes = 0;
    return true;
}

static bool move_chunks(Copier *self, Fault *fault)
{
    memset(self->slots, 0, sizeof self->slots);
    for (int slot = 0, idle = 0; idle < SLOTS; slot = (slot + 1) % SLOTS) {
        if (self->client->copiers->stop || !finish_chunk(self, slot, fault))
            return false;
        if (!take_chunk(self, &self->slots[slot]))
            idle++;
        else if (!send_chunk(self, slot, fault))
            return false;
    }
    return true;
}

static void *run(void *argument)
{
    Copier *self = argument;
    Copiers *all = self->client->copiers;
    Fault fault = {0};
    if ((self->buffer || open_buffer(self)) && !move_chunks(self, &fault)) {
        buffer_free(&self->buffer); /* a rank may yet write to it, or reply */
        pthread_mutex_lock(&all->lock);
        if (!all->stop)
            all->fault = fault;
        all->stop = true;
        pthread_mutex_unlock(&all->lock);
    }
    if (--all->running == 0)
        eventfd_write(self->client->wake_signal, 1);
    return NULL;
}

/* ---- All threads ---- */

/* A user id says who listens for buffers only on the daemon's own host. */
static Copiers *copiers_new(const kd_client *client)
{
    const Settings *settings = &client->settings;
    cpu_set_t cpus;
    if (settings->streams == 0 || strcmp(client->greeting->welcome->boot_id, host_boot_id()) != 0)
        return NULL;
    int count = MIN(settings->copy_threads, MAX(MAX_CONNECTIONS / client->greeting->welcome->ranks, 1));
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        count = MIN(count, CPU_COUNT(&cpus));
    Copiers *all = calloc(1, sizeof *all + (size_t)count * sizeof(Copier));
    if (all)
        *all = (Copiers){PTHREAD_MUTEX_INITIALIZER, .count = count};
    return all;
}

void copiers_start(kd_client *client)
{
    Copiers *all = client->copiers = client->copiers ? client->copiers : copiers_new(client);
    if (!all)
        return;
    const int64_t wanted = howmany(client->streams.total, BYTES_FOR_A_THREAD);
    const bool may_open = now() >= all->retry_time;
    all->stop = false;
    all->fault.status = KD__STATUS__OK;
    for (int i = 0; i < all->count && all->started < wanted; i++) {
        if (!all->copier[i].buffer && !may_open)
            continue;
        Copier *copier = &all->copier[all->started]; /* the started ones come first */
        kd_buffer *buffer = all->copier[i].buffer;
        all->copier[i].buffer = copier->buffer;
        *copier = (Copier){client, .buffer = buffer};
        all->running++;
        if (quiet_thread_start(&copier->thread, run, copier) != 0) {
            all->running--;
            return;
        }
        all->started++;
    }
}

bool copiers_busy(const kd_client *client) { return client->copiers && client->copiers->running > 0; }

bool copiers_stop(kd_client *client, Fault *fault)
{
    Copiers *all = client->copiers;
    if (!all || all->started == 0)
        return true;
    all->stop = true;
    while (all->started > 0)
        pthread_join(all->copier[--all->started].thread, NULL);
    *fault = all->fault;
    return !fault->status;
}

void copiers_destroy(kd_client *client)
{
    for (int i = 0; client->copiers && i < client->copiers->count; i++)
        buffer_free(&client->copiers->copier[i].buffer);
    free(client->copiers);
    client->copiers = NULL;
}
