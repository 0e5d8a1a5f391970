#include "clients/c/launch.h"

#include "clients/c/binding.h"
#include "clients/c/bindir.h"
#include "clients/c/now.h"
#include "proto/wire.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const double START_SECONDS = 60, STOP_SECONDS = 8;

/* ---- The program ---- */

static bool is_executable(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

static bool find_relative_to(const char *file, const char *relative, char program[PATH_MAX])
{
    char real[PATH_MAX];
    if (!realpath(file, real))
        return false;
    *strrchr(real, '/') = '\0';
    return snprintf(program, PATH_MAX, "%s/%s", real, relative) < PATH_MAX && is_executable(program);
}

static void find_program(char program[PATH_MAX])
{
    const char *chosen = getenv("KRYLOVD_DAEMON");
    Dl_info library;
    if (chosen && *chosen)
        snprintf(program, PATH_MAX, "%s", chosen);
    else if (!find_relative_to("/proc/self/exe", "krylovd", program) &&
             !(dladdr(&START_SECONDS, &library) && find_relative_to(library.dli_fname, "../bin/krylovd", program)))
        snprintf(program, PATH_MAX, "%s", is_executable(BINDIR "/krylovd") ? BINDIR "/krylovd" : "krylovd");
}

/* ---- Its environment ---- */

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (strncmp(text, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

/* If the client runs under mpirun or a batch system, its environment identifies that job. The daemon is another job
 * and must not inherit those variables, but keeps the ones for MPI's installation paths and transports. */
static bool identifies_mpi_job(const char *variable)
{
    static const char *const launchers[] = {"OMPI_",  "ORTE_", "PRTE_",     "PMIX_",    "PMI_",  "HYDRA_",
                                            "HYDI_",  "PALS_", "MPI_LOCAL", "MPIEXEC_", "ALPS_", "OPAL_USER_PARAMS_",
                                            "SLURM_", "PBS_",  "LSB_",      "FLUX_",    "SGE_",  NULL};
    static const char *const settings[] = {
        "OMPI_MCA_", "PMIX_MCA_", "PMIX_PKG", "PMIX_PREFIX=", "PRTE_PREFIX=", "PMIX_INSTALL_PREFIX=", NULL};
    static const char *const launch_settings[] = {"OMPI_MCA_orte_",         "OMPI_MCA_ess",
                                                  "OMPI_MCA_pmix",          "OMPI_MCA_rmaps_",
                                                  "OMPI_MCA_hwloc_base_",   "OMPI_MCA_ras",
                                                  "OMPI_MCA_initial_wdir=", "OMPI_MCA_shmem_RUNTIME",
                                                  "OMPI_MCA_num_",          "OMPI_MCA_mpi_oversubscribe=",
                                                  "OMPI_MCA_plm",           "OMPI_MCA_PREFIXES=",
                                                  "OMPI_MCA_cpu_type=",     NULL};
    return starts_with_any(variable, launchers) &&
           (!starts_with_any(variable, settings) || starts_with_any(variable, launch_settings));
}

/* What is preloaded into the client, such as a profiler, a sanitizer or its MPI, is not meant for the daemon. */
static char **new_environment(void)
{
    static const char *const loader[] = {"LD_PRELOAD=", "LD_AUDIT=", NULL};
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **variables = calloc(count + 1, sizeof *variables);
    for (size_t i = 0; variables && i < count; i++)
        if (!identifies_mpi_job(environ[i]) && !starts_with_any(environ[i], loader))
            variables[kept++] = environ[i];
    return variables;
}

/* ---- Starting it ---- */

/* In a session of its own, so that Ctrl-C reaches only the client, and with none of the client's descriptors. */
static int spawn(char *const *arguments, int control, PrivateDaemon *daemon)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t signals;
    char **environment = new_environment();
    if (!environment)
        return ENOMEM;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, control, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, control, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, daemon->log, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    const int error = posix_spawnp(&daemon->pid, arguments[0], &files, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    free(environment);
    return error;
}

/* A child inherits this thread's CPU affinity, so widen it for the spawn if MPI has bound the client to a core. */
static int spawn_unbound(char *const *arguments, int control, PrivateDaemon *daemon)
{
    cpu_set_t ours, wider;
    bool widened = cpus_of_binding_launcher(&wider) && sched_getaffinity(0, sizeof ours, &ours) == 0;
    if (widened) {
        CPU_OR(&wider, &wider, &ours);
        widened = sched_setaffinity(0, sizeof wider, &wider) == 0;
    }
    const int error = spawn(arguments, control, daemon);
    if (widened)
        sched_setaffinity(0, sizeof ours, &ours);
    return error;
}

/* Moves it to 3 or above: if the client has closed descriptors 0 to 2, spawn's dup2 calls could overwrite it. */
static int above_standard_streams(int descriptor)
{
    const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (descriptor >= 0)
        close(descriptor);
    return moved;
}

static bool spawn_daemon(const Settings *settings, const Address *address, PrivateDaemon *daemon, Fault *fault)
{
    char program[PATH_MAX], listen[ADDRESS_BYTES], ranks[16];
    find_program(program);
    address_format(address, listen);
    snprintf(ranks, sizeof ranks, "%d", settings->ranks);
    char *device = (char *)(settings->device ? settings->device : "auto");
    /* The daemon runs the launcher: only it knows which MPI it was built with. */
    char *const arguments[] = {
        program, "--listen", listen, "--device", device, "--stop-on-eof", settings->ranks > 1 ? "--ranks" : NULL,
        ranks,   NULL};

    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    const int child_end = above_standard_streams(ends[1]);
    daemon->control = above_standard_streams(ends[0]);
    daemon->log = above_standard_streams(memfd_create("krylovd-log", MFD_CLOEXEC));
    const int error =
        child_end < 0 || daemon->control < 0 || daemon->log < 0 ? EMFILE : spawn_unbound(arguments, child_end, daemon);
    close(child_end);
    if (!error)
        return true;
    close(daemon->control);
    close(daemon->log);
    daemon->pid = 0;
    return refuse(fault, UNREACHABLE,
                  "cannot run %.600s for a private daemon: %s; KRYLOVD_DAEMON may name the program, or KRYLOVD_SERVER "
                  "a running daemon",
                  program, strerror(error));
}

typedef enum { OUTPUT_FOUND, OUTPUT_EOF, OUTPUT_TIMEOUT } OutputEnd;

/* Reads the daemon's standard output up to `wanted`, or with NULL to its end. */
static OutputEnd read_output(const PrivateDaemon *daemon, const char *wanted, double deadline)
{
    struct pollfd readable = {daemon->control, POLLIN, 0};
    for (size_t matched = 0; !wanted || wanted[matched];) {
        char letter;
        if (now() > deadline)
            return OUTPUT_TIMEOUT;
        if (poll(&readable, 1, milliseconds_until(deadline, 1000)) != 1)
            continue;
        if (read(daemon->control, &letter, 1) != 1)
            return OUTPUT_EOF;
        matched = wanted && letter == wanted[matched] ? matched + 1 : 0;
    }
    return OUTPUT_FOUND;
}

void private_daemon_read_log(const PrivateDaemon *daemon, char *text, size_t size)
{
    struct stat file;
    const off_t capacity = (off_t)size - 1, end = fstat(daemon->log, &file) == 0 ? file.st_size : 0;
    ssize_t length = pread(daemon->log, text, size - 1, end > capacity ? end - capacity : 0);
    while (length > 0 && text[length - 1] == '\n')
        length--;
    text[length > 0 ? length : 0] = '\0';
}

/* The daemon logs its own failure as "krylovd: STATUS error: MESSAGE". Any other output comes from mpirun. */
static bool explain_failure(const PrivateDaemon *daemon, Fault *fault)
{
    char log[8192], label[64];
    private_daemon_read_log(daemon, log, sizeof log);
    for (Kd__Status status = KD__STATUS__INPUT; status <= KD__STATUS__INTERNAL; status++) {
        const int length = snprintf(label, sizeof label, "krylovd: %s error: ", fault_status_name(status));
        const char *line = strstr(log, label);
        if (!line)
            continue;
        fault_set(fault, status == KD__STATUS__DEVICE ? status : KD__STATUS__UNREACHABLE,
                  "the private daemon did not start: %.*s", (int)strcspn(line + length, "\n"), line + length);
        return false;
    }
    fault_set(fault, KD__STATUS__UNREACHABLE, "the private daemon ended before it was ready%s", *log ? ": " : "");
    fault_add_lines(fault, log);
    return false;
}

bool private_daemon_start(const Settings *settings, PrivateDaemon *daemon, Address *address, Fault *fault)
{
    const double seconds = settings->connect_timeout > 0 ? settings->connect_timeout : START_SECONDS;
    /* An abstract socket leaves no file behind, however the two processes end. */
    *address = (Address){.is_ipc = true};
    snprintf(address->host, sizeof address->host, PRIVATE_DAEMON_PREFIX "%016" PRIx64, wire_secret());
    if (!spawn_daemon(settings, address, daemon, fault))
        return false;
    descriptor_track(&daemon->tracked_control, daemon->control);
    const OutputEnd end = read_output(daemon, "listening on ", now() + seconds);
    if (end == OUTPUT_TIMEOUT) {
        kill(-daemon->pid, SIGKILL);
        return refuse(fault, UNREACHABLE, "the private daemon was not ready within %g s", seconds);
    }
    return end == OUTPUT_FOUND || explain_failure(daemon, fault);
}

void private_daemon_stop(PrivateDaemon *daemon)
{
    if (!daemon->pid)
        return;
    shutdown(daemon->control, SHUT_WR);
    if (read_output(daemon, NULL, now() + STOP_SECONDS) == OUTPUT_TIMEOUT)
        kill(-daemon->pid, SIGKILL);
    const double deadline = now() + STOP_SECONDS;
    while (waitpid(daemon->pid, NULL, WNOHANG) == 0 && now() < deadline)
        poll(NULL, 0, 1);
    descriptor_forget(&daemon->tracked_control);
    close(daemon->control);
    close(daemon->log);
    daemon->pid = 0;
}
