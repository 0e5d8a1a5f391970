#ifndef CLIENT_QUIET_THREAD_H
#define CLIENT_QUIET_THREAD_H

#include <pthread.h>
#include <signal.h>

/* pthread_create with all signals blocked: the program's signals are for its own threads. */
static inline int quiet_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    const int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return error;
}

#endif
