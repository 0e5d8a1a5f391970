/* A socket to a daemon, which ZeroMQ may own. A forked child closes its copy at once: that would hide the client's
 * death from the daemon. */
#ifndef CLIENT_DESCRIPTOR_H
#define CLIENT_DESCRIPTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/types.h>

/* Zeroed, it tracks nothing. It must not move while it does. */
typedef struct Descriptor {
    LIST_ENTRY(Descriptor) in_process;
    bool is_tracked;
    int number;
    ino_t inode; /* tells whether the number has been closed and used again */
    uint64_t received, acknowledged;
} Descriptor;

/* Quick if it tracks that number already. Ignores a negative one. */
void descriptor_track(Descriptor *descriptor, int number);
void descriptor_forget(Descriptor *descriptor);

/* Whether TCP has moved part of a message since the last call. A ping does not count: the kernel of a frozen daemon
 * acknowledges that too. */
bool descriptor_has_progressed(Descriptor *descriptor);

#endif
