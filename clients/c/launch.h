/* A private daemon: a child process that ends when its standard input does, so also when this process is killed. */
#ifndef CLIENT_LAUNCH_H
#define CLIENT_LAUNCH_H

#include "clients/c/descriptor.h"
#include "clients/c/settings.h"
#include "proto/address.h"

#include <sys/types.h>

typedef struct {
    pid_t pid;   /* 0: none */
    int control; /* a socket: its standard input and output */
    int log;     /* its standard error */
    Descriptor tracked_control;
} PrivateDaemon;

/* Returns once it listens at `address`. */
bool private_daemon_start(const Settings *settings, PrivateDaemon *daemon, Address *address, Fault *fault);
void private_daemon_stop(PrivateDaemon *daemon);

/* The end of what it has written to standard error. */
void private_daemon_read_log(const PrivateDaemon *daemon, char *text, size_t size);

#endif
