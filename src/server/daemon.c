#include "src/server/daemon.h"

#include "src/server/rank/inbound.h"

#include <stdlib.h>
#include <string.h>

enum { STREAMS_TO_FILL_A_HOST = 4 };

void daemon_init(Daemon *daemon)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    *daemon = (Daemon){.rank.world = team_of(comm), .queue.finished_event = -1};
    doorbell_create(&daemon->rank.world, &daemon->rank.doorbell);
}

static Status start_rank(Daemon *daemon, const Flags *flags, const FrontOptions *shared, PortAddress *mine, Error *err)
{
    Status rc;
    Rank *rank = &daemon->rank;
    const char *host = platform_device(rank->platform, rank->world.rank)->host;
    const PortOptions ports = {.count = shared->ports_per_rank,
                               .widest = *addresses_widest(&flags->listen),
                               .has_ipc = addresses_have_ipc(&flags->listen),
                               .other_host = strcmp(host, platform_device(rank->platform, 0)->host) != 0 ? host : NULL,
                               .instance = shared->instance,
                               .admission = &daemon->admission};
    if (!(rank->inbox = array_new(1, command_max_size(rank->world.size), err)))
        return STATUS_NO_MEMORY;
    TRY(NEW_ARRAY(rank->usages, rank->world.size, err));
    TRY(NEW_ARRAY(rank->offsets, 2 * (rank->world.size + 1), err));
    TRY(NEW_ARRAY(rank->chunk, WIRE_CHUNK_BYTES, err));
    TRY(NEW_ARRAY(daemon->port_addresses, rank->world.rank == 0 ? rank->world.size * ports.count : 0, err));
    TRY(admission_init(&daemon->admission, flags, rank->world.rank, err));
    TRY(buffers_start(&rank->store, rank->ledger, &daemon->admission, shared->instance, shared->buffer_key,
                      &rank->buffers, err));
    TRY(ports_start(&rank->store, &ports, mine, &daemon->ports, err));
    TRY(queue_init(&daemon->queue, rank->world.size, shared->is_serial, err));
    if (rank->world.rank == 0 && !shared->is_serial)
        TRY(dispatchers_start(rank, &daemon->queue, &daemon->dispatchers, err));
done:
    return rc;
}

static bool all_may_thread(const Team *world)
{
    int level;
    MPI_Query_thread(&level);
    return team_total(world, level < MPI_THREAD_MULTIPLE) == 0;
}

Status daemon_open(Daemon *daemon, const Flags *flags, Error *err)
{
    Status rc;
    Rank *rank = &daemon->rank;
    const Team *world = &rank->world;
    TRY(platform_create(MPI_COMM_WORLD, &flags->platform, &rank->platform, err));
    store_init(&rank->store, rank->platform, world->rank);
    inbound_set_limits(&flags->limits);
    TRY(ledger_create(world, rank->platform, rank->doorbell.first_on_host, &flags->limits, &rank->ledger, err));

    uint64_t secrets[] = {wire_secret(), wire_secret()};
    MPI_Bcast(secrets, 2, MPI_UINT64_T, 0, world->comm);
    const int enough_streams = (STREAMS_TO_FILL_A_HOST + world->size - 1) / world->size;
    FrontOptions front = {.flags = flags,
                          .platform = rank->platform,
                          .store = &rank->store,
                          .admission = &daemon->admission,
                          .queue = &daemon->queue,
                          .ledger = rank->ledger,
                          .ranks = world->size,
                          .is_serial = world->size == 1 || !all_may_thread(world),
                          .instance = secrets[0],
                          .buffer_key = secrets[1],
                          .ports_per_rank = flags->streams == STREAMS_AUTO ? enough_streams : flags->streams};
    PortAddress mine[MAX_STREAMS] = {0};
    TRY(team_agree(world, start_rank(daemon, flags, &front, mine, err), err));
    const int bytes = front.ports_per_rank * (int)sizeof *mine;
    MPI_Gather(mine, bytes, MPI_BYTE, daemon->port_addresses, bytes, MPI_BYTE, 0, world->comm);
    if (!front.is_serial)
        TRY(heartbeat_start(world, rank->platform, &daemon->heartbeat, err));
    front.heartbeat = daemon->heartbeat;
    front.buffers = rank->buffers;
    front.ports = daemon->port_addresses;
    daemon->shared = front;
done:
    return rc;
}

void daemon_close(Daemon *daemon)
{
    Rank *rank = &daemon->rank;
    dispatchers_stop(&daemon->dispatchers);
    heartbeat_stop(&daemon->heartbeat);
    ports_stop(&daemon->ports);
    buffers_stop(&rank->buffers);
    store_destroy(&rank->store);
    admission_destroy(&daemon->admission);
    queue_destroy(&daemon->queue);
    ledger_destroy(&rank->ledger);
    platform_destroy(&rank->platform);
    free(daemon->port_addresses);
    free(rank->inbox);
    free(rank->chunk);
    free(rank->usages);
    free(rank->offsets);
    doorbell_destroy(&rank->doorbell);
    MPI_Comm_free(&rank->world.comm);
}
