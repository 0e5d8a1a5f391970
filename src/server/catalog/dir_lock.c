#include "src/server/catalog/dir_lock.h"

#include "proto/handover.h"
#include "proto/wire.h"
#include "src/server/monitor/log.h"
#include "src/server/queue/deadline.h"
#include "src/server/rank/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* The ranks of a daemon that was killed may hold the flock for two seconds more. */
static const double FLOCK_SECONDS = 3, RENEWAL_SECONDS = 2, EXPIRY_SECONDS = 10;
enum { POLL_MICROSECONDS = 50 * 1000 };

/* The file's contents. `holder` is 0 once the lock is released. */
typedef struct {
    char host[HOST_NAME_MAX + 8], boot[40];
    uint64_t holder, renewals;
} Holder;

struct DirLock {
    const char *path;
    int folder, file;
    Holder own;
    sem_t released;
    pthread_t thread;
    bool is_written, thread_started;
};

static Holder read_holder(int file)
{
    Holder holder;
    if (read_at(file, &holder, sizeof holder, 0) != 0)
        return (Holder){0};
    holder.host[sizeof holder.host - 1] = '\0';
    return holder;
}

/* NFS shows another host's writes only to a later open. */
static Holder read_fresh_holder(const DirLock *lock)
{
    const int file = openat(lock->folder, "lock", O_RDONLY | O_CLOEXEC);
    const Holder holder = read_holder(file < 0 ? lock->file : file);
    if (file >= 0)
        close(file);
    return holder;
}

/* On a full disk the first write may fail. The daemon must start even so, or nothing could be removed. */
static void write_holder(DirLock *lock)
{
    lock->own.renewals++;
    if (write_at(lock->file, &lock->own, sizeof lock->own, 0) == 0)
        lock->is_written |= fdatasync(lock->file) == 0;
}

static bool take_flock(const DirLock *lock, bool *is_locked, Fault *fault)
{
    const double end = clock_seconds() + FLOCK_SECONDS;
    while (!(*is_locked = flock(lock->file, LOCK_EX | LOCK_NB) == 0)) {
        if (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP)
            return true;
        if (errno != EWOULDBLOCK)
            return refuse(fault, INPUT, "cannot lock the state directory %.300s: %m", lock->path);
        if (clock_seconds() > end)
            return refuse(fault, INPUT, "another daemon uses the state directory %.300s", lock->path);
        usleep(POLL_MICROSECONDS);
    }
    return true;
}

static bool await_expiry(const DirLock *lock, bool is_locked, Fault *fault)
{
    const Holder first = read_fresh_holder(lock);
    const bool is_this_host =
        strcmp(first.host, lock->own.host) == 0 && memcmp(first.boot, lock->own.boot, sizeof first.boot) == 0;
    if (!first.holder || (is_locked && is_this_host))
        return true;
    log_line("a daemon on %s has not released the state directory; waiting %g s for a sign of it", first.host,
             EXPIRY_SECONDS);
    for (const double end = clock_seconds() + EXPIRY_SECONDS; clock_seconds() < end; usleep(POLL_MICROSECONDS)) {
        const Holder now = read_fresh_holder(lock);
        if (!now.holder)
            break;
        if (now.holder != first.holder || now.renewals != first.renewals)
            return refuse(fault, INPUT, "another daemon uses the state directory %.300s, on %s", lock->path, now.host);
    }
    return true;
}

static bool is_replaced(const DirLock *lock, Holder *by)
{
    *by = read_fresh_holder(lock);
    return by->renewals && by->holder != lock->own.holder;
}

static void *renew(void *argument)
{
    DirLock *lock = argument;
    for (;;) {
        const struct timespec next = deadline_after(RENEWAL_SECONDS);
        const bool is_released = sem_clockwait(&lock->released, CLOCK_MONOTONIC, &next) == 0;
        Holder other;
        if (lock->is_written && is_replaced(lock, &other)) {
            log_line("a daemon on %s has taken over the state directory; ending without another write", other.host);
            log_stop();
            _exit(EXIT_FAILURE);
        }
        if (is_released)
            return NULL;
        write_holder(lock);
    }
}

bool dir_lock_take(int folder, const char *path, DirLock **out, Fault *fault)
{
    bool is_locked;
    DirLock *lock = *out = calloc(1, sizeof *lock);
    if (!lock)
        return refuse(fault, MEMORY, "out of host memory at start-up");
    lock->path = path;
    lock->folder = folder;
    gethostname(lock->own.host, sizeof lock->own.host - 1);
    snprintf(lock->own.boot, sizeof lock->own.boot, "%s", host_boot_id());
    lock->own.holder = wire_secret();
    if ((lock->file = openat(folder, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return refuse(fault, INPUT, "cannot write in the state directory %.300s: %m", path);
    if (!take_flock(lock, &is_locked, fault) || !await_expiry(lock, is_locked, fault))
        return false;
    write_holder(lock);
    sem_init(&lock->released, 0, 0);
    lock->thread_started = (errno = pthread_create(&lock->thread, NULL, renew, lock)) == 0;
    return lock->thread_started || refuse(fault, INTERNAL, "cannot start a thread: %m");
}

void dir_lock_release(DirLock **lock)
{
    DirLock *self = *lock;
    if (!self)
        return;
    if (self->thread_started) {
        sem_post(&self->released);
        pthread_join(self->thread, NULL);
        self->own.holder = 0;
        write_holder(self);
    }
    if (self->file >= 0)
        close(self->file);
    free(self);
    *lock = NULL;
}
