#include "src/server/access/loopback.h"

#include "kernels/clock.h"

#include <limits.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

/* Enough for a handshake, a hello and the error reply. */
static const double REFUSED_SECONDS = 5;
enum { MAX_REFUSED_BYTES = 4096 };

typedef struct {
    uint64_t number; /* 0 if the descriptor has had no connection */
    uid_t uid;
    ino_t inode;
    double evict_at; /* 0 unless it is refused and still open */
} Slot;

struct Loopback {
    pthread_mutex_t lock; /* for the slots' numbers and uids, and the array itself */
    Slot *slots;          /* by descriptor */
    int slot_count, refused;
    uint64_t accepted, identified; /* the latest numbers */
    int first_new, last_new;       /* bounds on the descriptors between those two */
    int diag;
};

Loopback *loopback_new(void)
{
    Loopback *loopback = malloc(sizeof *loopback);
    if (loopback)
        *loopback = (Loopback){
            .lock = PTHREAD_MUTEX_INITIALIZER, .first_new = INT_MAX, .last_new = -1, .diag = tcp_peer_open()};
    return loopback;
}

void loopback_free(Loopback **loopback)
{
    if (!*loopback)
        return;
    close((*loopback)->diag);
    free((*loopback)->slots);
    free(*loopback);
    *loopback = NULL;
}

static bool grow_slots(Loopback *loopback, int descriptor)
{
    if (descriptor < loopback->slot_count)
        return true;
    const int count = 2 * descriptor + 1;
    Slot *slots = realloc(loopback->slots, (size_t)count * sizeof *slots);
    if (!slots)
        return false;
    memset(slots + loopback->slot_count, 0, (size_t)(count - loopback->slot_count) * sizeof *slots);
    loopback->slots = slots;
    loopback->slot_count = count;
    return true;
}

void loopback_accept(Loopback *loopback, int descriptor)
{
    pthread_mutex_lock(&loopback->lock);
    if (grow_slots(loopback, descriptor)) {
        loopback->refused -= loopback->slots[descriptor].evict_at > 0;
        loopback->slots[descriptor] = (Slot){++loopback->accepted, UNKNOWN_UID, .inode = socket_inode(descriptor)};
        loopback->first_new = MIN(loopback->first_new, descriptor);
        loopback->last_new = MAX(loopback->last_new, descriptor);
    }
    pthread_mutex_unlock(&loopback->lock);
}

static bool is_tcp(int descriptor)
{
    int protocol = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol});
    return protocol == IPPROTO_TCP;
}

uint64_t loopback_identify(Loopback *loopback, bool (*admits)(const void *context, uid_t uid), const void *context)
{
    enum { BATCH = 1024 };
    for (int next = loopback->first_new; next <= loopback->last_new;) {
        int descriptors[BATCH];
        uid_t uids[BATCH];
        size_t count = 0;
        for (; next <= loopback->last_new && count < BATCH; next++)
            if (loopback->slots[next].number > loopback->identified && is_tcp(next))
                descriptors[count++] = next;
        tcp_peer_uids(loopback->diag, descriptors, count, uids);
        pthread_mutex_lock(&loopback->lock);
        for (size_t i = 0; i < count; i++) {
            Slot *slot = &loopback->slots[descriptors[i]];
            slot->uid = uids[i];
            slot->evict_at = admits(context, uids[i]) ? 0 : clock_seconds() + REFUSED_SECONDS;
            loopback->refused += slot->evict_at > 0;
        }
        pthread_mutex_unlock(&loopback->lock);
    }
    loopback->first_new = INT_MAX;
    loopback->last_new = -1;
    return loopback->identified = loopback->accepted;
}

bool loopback_has_refused(const Loopback *loopback) { return loopback->refused > 0; }

static bool has_sent_too_much(int descriptor)
{
    struct tcp_info info = {0};
    getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_bytes_received > MAX_REFUSED_BYTES;
}

void loopback_evict(Loopback *loopback, Unadmitted *unadmitted)
{
    const double now = clock_seconds();
    for (int descriptor = 0; loopback->refused > 0 && descriptor < loopback->slot_count; descriptor++) {
        Slot *slot = &loopback->slots[descriptor];
        if (slot->evict_at == 0)
            continue;
        const bool has_closed = !slot->inode || socket_inode(descriptor) != slot->inode;
        if (has_closed || ((now > slot->evict_at || has_sent_too_much(descriptor)) &&
                           unadmitted_shut_down(unadmitted, descriptor, slot->inode))) {
            slot->evict_at = 0;
            loopback->refused--;
        }
    }
}

bool loopback_uid(Loopback *loopback, int descriptor, uint64_t stamp, uid_t *uid)
{
    pthread_mutex_lock(&loopback->lock);
    const Slot *slot = descriptor >= 0 && descriptor < loopback->slot_count ? &loopback->slots[descriptor] : NULL;
    const bool is_reused = slot && slot->number > stamp;
    *uid = slot && slot->number && !is_reused ? slot->uid : UNKNOWN_UID;
    pthread_mutex_unlock(&loopback->lock);
    return !is_reused;
}
