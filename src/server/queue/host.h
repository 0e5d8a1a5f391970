#ifndef SERVER_QUEUE_HOST_H
#define SERVER_QUEUE_HOST_H

#include <stdint.h>

/* The host's memory, or this process's smallest cgroup limit if that is lower, as in a container or a Slurm job. */
int64_t host_memory_bytes(void);

#endif
