#include "config.h"

#include "kernels/cpu/lapack_subprocess.h"
#include "kernels/dense.h"
#include "src/server/daemon.h"
#include "src/server/launcher.h"
#include "src/server/monitor/log.h"
#include "src/server/monitor/metrics.h"
#include "src/server/rank/crash_notes.h"
#include "src/server/rank/inbound.h"
#include "src/server/rank_loop.h"
#include "src/server/settings/flag_parser.h"

#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

static void prepare_process(void)
{
    /* Without a launcher, Open MPI would start a helper process that nothing here needs. */
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    if (!launcher_is_present()) { /* and any MPI would listen on every interface, for ranks that do not exist */
#ifdef OPEN_MPI
        setenv("OMPI_MCA_btl", "self", 0);
#else
        setenv("UCX_TLS", "self", 0);
        setenv("FI_TCP_IFACE", "lo", 0);
        setenv("FI_SOCKETS_IFACE", "lo", 0);
#endif
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN); /* a file past its limit of size is then refused like any other */
    (void)signal(SIGUSR1, SIG_IGN); /* mpirun sends these two to every rank; rank 0 acts for all */
    (void)signal(SIGUSR2, SIG_IGN);
    (void)signal(SIGHUP, SIG_IGN); /* by custom it asks for a reload, which keys get anyway */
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
    const char *no_nccl = platform_no_nccl_reason(rank->platform);
    if (!no_nccl)
        log_line("iterations go through %s", gpu_is_amd() ? "RCCL" : "NCCL");
    else if (platform_distinct_gpus(rank->platform) && rank->world.size > 1)
        log_line("halos go %s, by MPI: %s", mpi_is_gpu_aware() ? "from GPU to GPU" : "through the host", no_nccl);
    if (rank->world.size == 1 && launcher_world_size() > 1)
        log_line("warning: each of the launcher's %d processes is a daemon of its own, so that launcher belongs to "
                 "another MPI than this build; krylovd --ranks takes the right one",
                 launcher_world_size());
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1 && sysconf(_SC_NPROCESSORS_ONLN) > 1)
        log_line("warning: rank 0 is bound to one CPU, which its solver and its network threads must share; "
                 "give mpirun --bind-to none");
}

static Status check_threading(Error *err)
{
    int level;
    MPI_Query_thread(&level);
    if (level >= MPI_THREAD_FUNNELED)
        return STATUS_OK;
    return fail(err, STATUS_INTERNAL, "this MPI does not grant MPI_THREAD_FUNNELED, which the daemon's threads need");
}

static Status start(Daemon *daemon, const Flags *flags, Front **front, Error *err)
{
    Status rc;
    TRY(team_agree(&daemon->rank.world, check_threading(err), err));
    TRY(daemon_open(daemon, flags, err));
    if (daemon->rank.world.rank == 0) {
        log_ranks(&daemon->rank);
        if (daemon->shared.is_serial && daemon->shared.ranks > 1)
            log_line(
                "warning: this MPI does not grant MPI_THREAD_MULTIPLE, so jobs run one at a time, and frozen ranks "
                "go unnoticed");
        rc = front_start(&daemon->shared, front, err);
    }
    TRY(team_agree(&daemon->rank.world, rc, err));
    crash_notes_start(flags->state_dir.text, daemon->shared.instance, &daemon->rank.world);
    if (daemon->rank.world.rank == 0)
        launcher_report_ready();
done:
    return rc;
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
    Daemon daemon;
    Front *front = NULL;
    Error err;
    prepare_process();
    platform_select_gpu_early(&flags->platform, launcher_local_rank());
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &threading);
    daemon_init(&daemon);
    Rank *rank = &daemon.rank;
    if (rank->world.rank == 0 && *flags->metrics.host)
        metrics_start();
    log_start(flags->log_format);
    if (start(&daemon, flags, &front, &err) != STATUS_OK)
        exit_status = rank->world.rank == 0 ? report_failure(&err) : EXIT_SUCCESS;
    else if (rank->world.rank == 0)
        rank_serve_queue(rank, &daemon.queue);
    else
        rank_serve_commands(rank);
    front_join(&front);
    daemon_close(&daemon);
    log_stop();
    metrics_stop();
    MPI_Finalize();
    return exit_status;
}

static int launch(const Flags *flags, char **argv)
{
    int exit_status;
    Error err;
    return launcher_run(flags, argv, &exit_status, &err) == STATUS_OK ? exit_status : report_failure(&err);
}

int main(int argc, char **argv)
{
    static Flags flags;
    Error err;
    if (subprocess_main(argc, argv))
        return EXIT_SUCCESS;
    if (flags_parse(argc, argv, &flags, &err) != STATUS_OK)
        return report_failure(&err);
    switch (flags.action) {
    case ACTION_SERVE: return launcher_is_wanted(&flags) ? launch(&flags, argv) : serve(&flags);
    case ACTION_HELP: flags_print_help(stdout); break;
    case ACTION_VERSION: puts("krylovd " PACKAGE_VERSION); break;
    case ACTION_LIST_OPTIONS: system_print_options(stdout); break;
    }
    return EXIT_SUCCESS;
}
