/* The two processes share one memfd: a FactorRequest, then the pivots or tau, then the matrix. */
#include "kernels/cpu/lapack_subprocess.h"

#include "kernels/cpu/dense_loops.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char ARGUMENT[] = "--factor-standard-input";

static bool is_allowed;

typedef struct {
    pid_t parent;
    Factorisation factorisation;
    NumberType type;
    int32_t rows, columns;
    bool is_done;
} FactorRequest;

enum { ALIGNMENT = 4096 };

static size_t pivot_bytes(const FactorRequest *call)
{
    const size_t size = call->factorisation == FACTOR_LU ? sizeof(int32_t) : number_bytes(call->type);
    return size * MIN(call->rows, call->columns);
}

static size_t matrix_offset(const FactorRequest *call) { return ALIGNMENT + roundup(pivot_bytes(call), ALIGNMENT); }

static size_t file_bytes(const FactorRequest *call)
{
    return matrix_offset(call) + number_bytes(call->type) * call->rows * call->columns;
}

static void *pivots_in(FactorRequest *call) { return (char *)call + ALIGNMENT; }

static Dense matrix_in(FactorRequest *call)
{
    return dense_view((char *)call + matrix_offset(call), call->type, call->rows, call->columns);
}

static FactorRequest *map_call(int file, size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void answer_call(void)
{
    FactorRequest header, *call;
    Scratch scratch = {0};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (pread(STDIN_FILENO, &header, sizeof header, 0) != sizeof header || header.parent != getppid() ||
        !(call = map_call(STDIN_FILENO, file_bytes(&header))))
        return;
    Backend *backend = cpu_backend_open();
    if (!backend)
        return;
    if (call->factorisation == FACTOR_LU)
        cpu_dense_ops()->lu_factor(backend, &scratch, matrix_in(call), pivots_in(call));
    else
        cpu_dense_ops()->qr_factor(backend, &scratch, matrix_in(call), pivots_in(call));
    call->is_done = backend->failure == BACKEND_OK;
    scratch_free(&scratch);
    backend->ops->close(backend);
}

bool subprocess_main(int argc, char **argv)
{
    is_allowed = argc != 2 || strcmp(argv[1], ARGUMENT) != 0;
    if (!is_allowed)
        answer_call();
    return !is_allowed;
}

bool needs_subprocess(Dense a)
{
    return is_allowed && multiply_adds(a.type, a.rows, a.columns, MIN(a.rows, a.columns)) > 2 * MAX_AT_ONCE;
}

/* Releases the source's pages as it copies, so that the matrix is not in memory twice. */
static void move_bytes(char *to, char *from, size_t bytes, int advice)
{
    const size_t piece = (size_t)8 << 20, page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t at = 0; at < bytes && !is_cancelled(); at += piece) {
        const size_t size = MIN(piece, bytes - at), skipped = -(uintptr_t)(from + at) % page;
        memcpy(to + at, from + at, size);
        if (size >= skipped + page)
            madvise(from + at + skipped, (size - skipped) / page * page, advice);
    }
}

static void move_matrix(Dense to, Dense from, int advice)
{
    const size_t size = number_bytes(from.type);
    const int32_t runs = to.stride == to.rows && from.stride == from.rows ? 1 : from.columns;
    for (int32_t run = 0; run < runs; run++)
        move_bytes((char *)to.values + size * to.stride * run, (char *)from.values + size * from.stride * run,
                   size * from.rows * (from.columns / runs), advice);
}

/* mpirun and terminals signal a whole process group. What such a signal means is for the parent to decide, so the child
 * blocks them all. Returns an errno. */
static int spawn_with_signals_blocked(pid_t *child, const posix_spawn_file_actions_t *actions)
{
    char *arguments[] = {program_invocation_name, ARGUMENT, NULL};
    posix_spawnattr_t attributes;
    sigset_t all;
    int error = posix_spawnattr_init(&attributes);
    if (error)
        return error;
    sigfillset(&all);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    error = posix_spawn(child, "/proc/self/exe", actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* Returns an errno. */
static int run_child(int file)
{
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    if (!(error = posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO)))
        error = spawn_with_signals_blocked(&child, &actions);
    posix_spawn_file_actions_destroy(&actions);
    while (!error && waitpid(child, NULL, WNOHANG) == 0) {
        if (is_cancelled())
            kill(child, SIGKILL);
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
    return error;
}

void factor_in_subprocess(Backend *backend, Factorisation factorisation, Dense a, void *pivots_or_tau)
{
    const FactorRequest header = {getpid(), factorisation, a.type, a.rows, a.columns, false};
    const size_t bytes = file_bytes(&header);
    const int file = memfd_create("krylovd-factors", MFD_CLOEXEC);
    FactorRequest *call = file >= 0 && ftruncate(file, (off_t)bytes) == 0 ? map_call(file, bytes) : NULL;
    int error = errno;
    if (call) {
        *call = header;
        move_matrix(matrix_in(call), a, MADV_DONTNEED);
        error = run_child(file);
    }
    if (call && call->is_done) {
        memcpy(pivots_or_tau, pivots_in(call), pivot_bytes(call));
        move_matrix(a, matrix_in(call), MADV_REMOVE);
    } else {
        backend_fail(backend, BACKEND_NO_MEMORY, "the process for a factorisation of %d by %d %s%s", a.rows, a.columns,
                     error ? "cannot be started: " : "has died, perhaps for lack of memory",
                     error ? strerror(error) : "");
    }
    if (call)
        munmap(call, bytes);
    if (file >= 0)
        close(file);
}
