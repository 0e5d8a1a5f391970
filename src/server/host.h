#ifndef SERVER_HOST_H
#define SERVER_HOST_H

#include <unistd.h>

static inline double host_memory_bytes(void) { return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE); }

#endif
