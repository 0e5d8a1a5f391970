#include "config.h"

#include "src/server/launcher.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* In the environment of ranks that launcher_run has started: the id of the process that passes signals on, or 0. */
#define SUPERVISOR "KRYLOVD_SUPERVISOR"
#define SIGNAL_READY SIGRTMIN

#if defined(OPEN_MPI)
#define LAUNCHER_NAME "mpirun"
#define LAUNCHER_FLAGS "--host", "localhost", "--oversubscribe", "--bind-to", "none",
#elif defined(MPIEXEC_IS_HYDRA)
#define LAUNCHER_NAME "mpiexec"
#define LAUNCHER_FLAGS "-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-bind-to", "none",
#else
#define LAUNCHER_NAME "mpiexec"
#define LAUNCHER_FLAGS
#endif

/* The value of the first of these variables that is set, or -1. */
static int first_number(const char *const *names)
{
    for (; *names; names++) {
        const char *text = getenv(*names);
        int64_t number;
        if (text && read_whole_number(&text, &number) && number <= INT_MAX)
            return (int)number;
    }
    return -1;
}

#define FIRST_NUMBER(...) first_number((const char *const[]){__VA_ARGS__, NULL})

bool launcher_is_present(void)
{
    return FIRST_NUMBER("OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK", "PMI_ID", "SLURM_STEP_ID", "PALS_RANKID",
                        "ALPS_APP_PE") >= 0;
}

int launcher_world_size(void) { return FIRST_NUMBER("OMPI_COMM_WORLD_SIZE", "PMI_SIZE"); }

/* Slurm's comes last: the other launchers start their own helpers through srun. */
int launcher_local_rank(void)
{
    return FIRST_NUMBER("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "SLURM_LOCALID");
}

bool launcher_is_wanted(const Flags *flags) { return flags->ranks > 1 && !getenv(SUPERVISOR); }

void launcher_report_ready(void)
{
    const pid_t supervisor = FIRST_NUMBER(SUPERVISOR);
    if (supervisor > 0)
        kill(supervisor, SIGNAL_READY);
}

/* Returns only if it fails. */
static Status exec_launcher(int ranks, char **argv, pid_t supervisor, Error *err)
{
    char program[PATH_MAX], count[16], id[16];
    if (!realpath("/proc/self/exe", program))
        return fail(err, STATUS_BAD_INPUT, "--ranks cannot find this program: %s", strerror(errno));
    snprintf(count, sizeof count, "%d", ranks);
    snprintf(id, sizeof id, "%d", supervisor);
    setenv(SUPERVISOR, id, 1);
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 1);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 1);
    setenv("OMPI_MCA_plm", "isolated", 1); /* or Open MPI 4 would insist on finding ssh */

    /* An installed tree may have been moved to a host whose MPI is elsewhere. */
    char *const launcher = access(MPIEXEC, X_OK) == 0 ? MPIEXEC : LAUNCHER_NAME;
    char *const first[] = {launcher, LAUNCHER_FLAGS "-n", count, program};
    const size_t first_count = sizeof first / sizeof *first;
    size_t argc = 0;
    while (argv[argc])
        argc++;
    char **words;
    if (NEW_ARRAY(words, first_count + argc, err) != STATUS_OK)
        return err->status;
    memcpy(words, first, sizeof first);
    memcpy(words + first_count, argv + 1, argc * sizeof *argv);
    execvp(launcher, words);
    const int error = errno;
    free(words);
    return fail(err, STATUS_BAD_INPUT, "cannot run %s, the launcher for %d ranks: %s", launcher, ranks,
                strerror(error));
}

/* Launchers differ in what they do with a signal: SIGUSR2 kills Hydra, and Open MPI answers SIGTERM by killing its
 * ranks. So signals go straight to rank 0. Until that is ready, there is nothing to lose by ending the launcher. */
static int relay_signals(pid_t launcher, const sigset_t *signals)
{
    pid_t first_rank = 0;
    int status = 0;
    while (waitpid(launcher, &status, WNOHANG) == 0) {
        siginfo_t sender;
        const int number = sigwaitinfo(signals, &sender);
        if (number == SIGNAL_READY)
            first_rank = sender.si_pid;
        else if (number > 0 && number != SIGCHLD)
            kill(first_rank > 0 ? first_rank : launcher, first_rank > 0 ? number : SIGTERM);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Status launcher_run(const Flags *flags, char **argv, int *exit_status, Error *err)
{
    if (launcher_world_size() >= 0)
        return fail(err, STATUS_BAD_INPUT, "--ranks runs MPI's launcher itself, so start krylovd without one");
    if (flags->stop_on_eof) /* its parent stops it, and needs no signals for that */
        return exec_launcher(flags->ranks, argv, 0, err);

    const int awaited[] = {SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGCHLD, SIGNAL_READY};
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof awaited / sizeof *awaited; i++)
        sigaddset(&signals, awaited[i]);
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    const pid_t supervisor = getpid(), launcher = fork();
    if (launcher < 0)
        return fail(err, STATUS_NO_MEMORY, "cannot start MPI's launcher: %s", strerror(errno));
    if (launcher == 0) {
        setsid(); /* out of reach of a terminal's Ctrl-C */
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        sigprocmask(SIG_SETMASK, &before, NULL);
        return exec_launcher(flags->ranks, argv, supervisor, err);
    }
    (void)signal(SIGHUP, SIG_IGN); /* as in the ranks */
    *exit_status = relay_signals(launcher, &signals);
    return STATUS_OK;
}
