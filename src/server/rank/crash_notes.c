#include "src/server/rank/crash_notes.h"

#include "proto/handover.h"
#include "src/server/queue/host.h"
#include "src/server/rank/file_io.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RUNNING "running"

#define HOST_EVENTS "/proc/vmstat"

/* The file RUNNING has one for each rank. Want of memory ends a process by SIGKILL, and only the kernel's counts tell
 * that from a kill -9. */
typedef struct {
    uint64_t entry, instance;
    uint64_t host_kills, group_kills; /* when the entry's job began; UINT64_MAX if unknown */
    uint64_t group_inode;
    char boot[40], group_events[512];
} Running;

typedef struct {
    char text[64];
} Name;

static const int FATAL_SIGNALS[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};

static struct {
    const char *folder; /* NULL while nothing is noted */
    Running state;
    int running; /* rank 0's, or -1 */
    char note[PATH_MAX + sizeof(Name)];
    atomic_bool has_suspect;
    struct sigaction earlier[NSIG];
} notes;

/* Ranks that crash together leave one note. */
static Name note_name(uint64_t entry, uint64_t instance)
{
    Name name;
    snprintf(name.text, sizeof name.text, "%" PRIu64 "." CRASH_NOTE_ENDING "%016" PRIx64, entry, instance);
    return name;
}

/* Safe in a signal handler. An empty file, which a full disk takes too. */
static void leave_note(int folder, const char *name) { mknodat(folder, name, S_IFREG | 0600, 0); }

static uint64_t count_oom_kills(const char *path)
{
    static const char key[] = "oom_kill ";
    uint64_t count = UINT64_MAX;
    FILE *file = fopen(path, "re");
    for (char line[128]; file && count == UINT64_MAX && fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            count = strtoull(line + strlen(key), NULL, 10);
    if (file)
        fclose(file);
    return count;
}

static uint64_t inode_at(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static bool has_grown(const char *path, uint64_t before)
{
    const uint64_t now = count_oom_kills(path);
    return now != UINT64_MAX && now > before;
}

/* The host's count includes other jobs' kills, so the control group's decides while that group exists. */
static bool was_killed_for_memory(const Running *last)
{
    if (strncmp(host_boot_id(), last->boot, sizeof last->boot) != 0)
        return false;
    const bool has_group = last->group_inode && last->group_inode == inode_at(last->group_events);
    return has_group ? has_grown(last->group_events, last->group_kills) : has_grown(HOST_EVENTS, last->host_kills);
}

static void blame_suspect(void)
{
    if (notes.has_suspect)
        leave_note(AT_FDCWD, notes.note);
}

/* The earlier handler, such as MPI's that prints the stack, gets its turn: a fault repeats itself on return. But MPI's
 * waits for ever if the signal came inside malloc, and LLVM's, which hwloc can bring in through OpenCL, swallows a
 * signal that was sent. So an alarm ends the process in any case. */
static void note_signal(int number, siginfo_t *info, void *context)
{
    enum { SECONDS_TO_DIE = 3 };
    (void)context;
    blame_suspect();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    alarm(SECONDS_TO_DIE);
    sigaction(number, &notes.earlier[number], NULL);
    if (info->si_code <= 0)
        raise(number);
}

static void catch_crashes(void)
{
    static char stack_bytes[1 << 16]; /* for when the thread's own has overflowed */
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = stack_bytes, .ss_size = sizeof stack_bytes}, NULL);
    const struct sigaction action = {.sa_sigaction = note_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < sizeof FATAL_SIGNALS / sizeof *FATAL_SIGNALS; i++)
        sigaction(FATAL_SIGNALS[i], &action, &notes.earlier[FATAL_SIGNALS[i]]);
    atexit(blame_suspect); /* some libraries answer an error with exit */
}

void crash_notes_start(const char *folder, uint64_t instance, const Team *world)
{
    char path[PATH_MAX + sizeof RUNNING];
    catch_crashes();
    if (!*folder)
        return;
    snprintf(path, sizeof path, "%s/" RUNNING, folder);
    notes.folder = folder;
    notes.state.instance = instance;
    snprintf(notes.state.boot, sizeof notes.state.boot, "%s", host_boot_id());
    host_memory_events_path(notes.state.group_events, sizeof notes.state.group_events);
    notes.state.group_inode = inode_at(notes.state.group_events);
    notes.running = world->rank == 0 ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    for (int rank = 0; rank < world->size; rank++) /* takes its room while there is some */
        crash_notes_running(rank, 0);
}

void crash_notes_running(int leader, uint64_t entry)
{
    if (!notes.folder || notes.running < 0)
        return;
    Running state = notes.state;
    state.entry = entry;
    if (entry) {
        state.host_kills = count_oom_kills(HOST_EVENTS);
        state.group_kills = count_oom_kills(state.group_events);
    }
    write_at(notes.running, &state, sizeof state, leader * (int64_t)sizeof state);
}

void crash_notes_suspect(uint64_t entry)
{
    notes.has_suspect = false;
    if (!notes.folder || !entry)
        return;
    snprintf(notes.note, sizeof notes.note, "%s/%s", notes.folder, note_name(entry, notes.state.instance).text);
    notes.has_suspect = true;
}

void crash_notes_review(int folder)
{
    Running last;
    const int file = openat(folder, RUNNING, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    for (int64_t offset = 0; read_at(file, &last, sizeof last, offset) == 0; offset += (int64_t)sizeof last) {
        last.group_events[sizeof last.group_events - 1] = '\0';
        if (last.entry && was_killed_for_memory(&last))
            leave_note(folder, note_name(last.entry, last.instance).text);
    }
    close(file);
    unlinkat(folder, RUNNING, 0);
}
