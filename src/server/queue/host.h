#ifndef SERVER_QUEUE_HOST_H
#define SERVER_QUEUE_HOST_H

#include <stddef.h>
#include <stdint.h>

/* The host's memory, or this process's smallest cgroup limit if that is lower, as in a container or a Slurm job. */
int64_t host_memory_bytes(void);

/* The file memory.events of this process's control group, which only cgroup v2 has. */
void host_memory_events_path(char *path, size_t size);

#endif
