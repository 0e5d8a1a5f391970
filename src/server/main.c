#include "config.h"

#include "kernels/dense.h"
#include "src/server/front.h"
#include "src/server/inbound.h"
#include "src/server/listener.h"
#include "src/server/log.h"
#include "src/server/metrics.h"
#include "src/server/rank.h"

#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, STREAMS_TO_FILL_A_HOST = 4 };

typedef struct {
    Rank rank;
    Admission admission;
    Ports *ports;
    PortAddress *port_addresses;
    Queue queue;
    Pulse *pulse;
    Front *front;
} Daemon;

static void prepare_process(const Flags *flags)
{
    /* Without a launcher, Open MPI would start a helper process that nothing here needs. */
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGUSR1, SIG_IGN); /* mpirun sends these two to every rank; rank 0 acts for all */
    (void)signal(SIGUSR2, SIG_IGN);
    if (*flags->authorized_keys.text) /* by custom it asks for a reload, which happens anyway */
        (void)signal(SIGHUP, SIG_IGN);
    /* ZeroMQ allocates every chunk anew. Handing its pages back each time would halve the upload rate. */
    mallopt(M_MMAP_THRESHOLD, 2 * WIRE_CHUNK_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * WIRE_WINDOW * WIRE_CHUNK_BYTES);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void log_ranks(const Rank *rank)
{
    cpu_set_t cpus;
    log_line("version " PACKAGE_VERSION " with %d rank%s", rank->world.size, rank->world.size == 1 ? "" : "s");
    for (int number = 0; number < rank->world.size; number++) {
        const RankDevice *device = platform_device(rank->platform, number);
        log_line("rank %d on %s: %s%s%s", number, device->host, device->name,
                 *device->fallback ? "; fell back to the CPU: " : "", device->fallback);
    }
    if (platform_distinct_gpus(rank->platform) && !gpu_dense_ops())
        log_line("dense algebra runs on the CPU: this krylovd was built without hipBLAS and hipSOLVER");
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1 && sysconf(_SC_NPROCESSORS_ONLN) > 1)
        log_line("warning: rank 0 is bound to one CPU, which its solver and its network threads must share; "
                 "give mpirun --bind-to none");
}

static Status start_rank(Daemon *daemon, const Flags *flags, const FrontOptions *shared, PortAddress *mine, Error *err)
{
    Status rc;
    Rank *rank = &daemon->rank;
    const char *host = platform_device(rank->platform, rank->world.rank)->host;
    const PortOptions ports = {.count = shared->ports_per_rank,
                               .widest = *listener_widest(&flags->listen),
                               .has_ipc = listener_has_ipc(&flags->listen),
                               .other_host = strcmp(host, platform_device(rank->platform, 0)->host) != 0 ? host : NULL,
                               .instance = shared->instance,
                               .admission = &daemon->admission};
    if (!(rank->inbox = array_new(1, order_largest_size(rank->world.size), err)))
        return STATUS_NO_MEMORY;
    TRY(NEW_ARRAY(rank->changes, rank->world.size, err));
    TRY(NEW_ARRAY(rank->chunk, WIRE_CHUNK_BYTES, err));
    TRY(NEW_ARRAY(daemon->port_addresses, rank->world.rank == 0 ? rank->world.size * ports.count : 0, err));
    TRY(admission_init(&daemon->admission, flags, rank->world.rank, err));
    TRY(buffers_start(rank->platform, shared->instance, shared->buffer_key, rank->world.rank, &rank->buffers, err));
    TRY(ports_start(&rank->store, &ports, mine, &daemon->ports, err));
    TRY(queue_init(&daemon->queue, err));
done:
    return rc;
}

static Status start(Daemon *daemon, const Flags *flags, Error *err)
{
    Status rc;
    Rank *rank = &daemon->rank;
    const Team *world = &rank->world;
    TRY(platform_create(MPI_COMM_WORLD, &flags->platform, &rank->platform, err));
    store_init(&rank->store, rank->platform, world->rank);
    inbound_set_limits(&flags->limits);
    TRY(ledger_create(world, rank->platform, &flags->limits, &rank->ledger, err));
    TRY(pulse_start(world, &daemon->pulse, err));

    uint64_t secrets[] = {wire_secret(), wire_secret()};
    MPI_Bcast(secrets, 2, MPI_UINT64_T, 0, world->comm);
    const int enough_streams = (STREAMS_TO_FILL_A_HOST + world->size - 1) / world->size;
    FrontOptions front = {.flags = flags,
                          .platform = rank->platform,
                          .store = &rank->store,
                          .admission = &daemon->admission,
                          .queue = &daemon->queue,
                          .ledger = rank->ledger,
                          .pulse = daemon->pulse,
                          .ranks = world->size,
                          .instance = secrets[0],
                          .buffer_key = secrets[1],
                          .ports_per_rank = flags->streams == STREAMS_AUTO ? enough_streams : flags->streams};
    PortAddress mine[MOST_STREAMS] = {0};
    TRY(team_agree(world, start_rank(daemon, flags, &front, mine, err), err));
    const int bytes = front.ports_per_rank * (int)sizeof *mine;
    MPI_Gather(mine, bytes, MPI_BYTE, daemon->port_addresses, bytes, MPI_BYTE, 0, world->comm);
    front.ports = daemon->port_addresses;
    if (world->rank == 0) {
        log_ranks(rank);
        rc = front_start(&front, &daemon->front, err);
    }
    rc = team_agree(world, rc, err);
done:
    return rc;
}

static void stop(Daemon *daemon)
{
    Rank *rank = &daemon->rank;
    front_join(&daemon->front);
    ports_stop(&daemon->ports);
    admission_destroy(&daemon->admission);
    store_destroy(&rank->store);
    buffers_stop(&rank->buffers);
    queue_destroy(&daemon->queue);
    pulse_stop(&daemon->pulse);
    ledger_destroy(&rank->ledger);
    platform_destroy(&rank->platform);
    free(daemon->port_addresses);
    free(rank->inbox);
    free(rank->chunk);
    free(rank->changes);
}

/* The library reads this line to tell why a private daemon did not start. */
static int report_failure(const Error *err)
{
    Fault fault;
    fault_from_error(&fault, err);
    log_stop();
    log_line("%s error: %s", fault_status_name(fault.status), fault.message);
    return err->status == STATUS_BAD_INPUT ? EXIT_USAGE : EXIT_FAILURE;
}

static int serve(const Flags *flags)
{
    int threading, exit_status = EXIT_SUCCESS;
    MPI_Comm comm;
    Error err;
    prepare_process(flags);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    Daemon daemon = {.rank.world = team_of(comm), .queue.finished_signal = -1};
    Rank *rank = &daemon.rank;
    doorbell_create(&rank->world, &rank->doorbell);
    if (rank->world.rank == 0 && *flags->metrics.host)
        metrics_start();
    log_start(flags->log_format);
    if (start(&daemon, flags, &err) != STATUS_OK)
        exit_status = rank->world.rank == 0 ? report_failure(&err) : EXIT_SUCCESS;
    else if (rank->world.rank == 0)
        rank_lead(rank, &daemon.queue);
    else
        rank_follow(rank);
    stop(&daemon);
    log_stop();
    metrics_stop();
    doorbell_destroy(&rank->doorbell);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return exit_status;
}

int main(int argc, char **argv)
{
    static Flags flags;
    Error err;
    if (flags_parse(argc, argv, &flags, &err) != STATUS_OK)
        return report_failure(&err);
    switch (flags.action) {
    case ACTION_SERVE: return serve(&flags);
    case ACTION_HELP: flags_print_help(stdout); break;
    case ACTION_VERSION: puts("krylovd " PACKAGE_VERSION); break;
    case ACTION_LIST_OPTIONS: system_print_options(stdout); break;
    }
    return EXIT_SUCCESS;
}
