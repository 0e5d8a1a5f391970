#include "src/server/access/unadmitted.h"

#include "proto/hash_index.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* The last connection that a descriptor has had. */
typedef struct Connection Connection;
struct Connection {
    HashNode by_descriptor;
    TAILQ_ENTRY(Connection) by_age;
    Connection *next;
    ino_t inode;
    const void *listener; /* NULL unless it is in `waiting` */
};

struct Unadmitted {
    pthread_mutex_t lock;
    Connection *all;
    HashIndex by_descriptor;
    TAILQ_HEAD(, Connection) waiting;
    int waiting_count;
    int placeholder, spare; /* `spare` keeps a descriptor's number free for a duplicate */
};

Unadmitted *unadmitted_new(void)
{
    Unadmitted *set = malloc(sizeof *set);
    if (!set)
        return NULL;
    *set = (Unadmitted){PTHREAD_MUTEX_INITIALIZER, .placeholder = eventfd(0, EFD_CLOEXEC)};
    TAILQ_INIT(&set->waiting);
    if ((set->spare = fcntl(set->placeholder, F_DUPFD_CLOEXEC, 0)) < 0)
        unadmitted_free(&set);
    return set;
}

void unadmitted_free(Unadmitted **set)
{
    Unadmitted *self = *set;
    if (!self)
        return;
    for (Connection *connection = self->all, *next; connection; connection = next) {
        next = connection->next;
        hash_remove(&self->by_descriptor, &connection->by_descriptor);
        free(connection);
    }
    close(self->placeholder);
    close(self->spare);
    free(self);
    *set = NULL;
}

/* The kernel returns the lowest free descriptor, so its number is a count. */
bool descriptors_are_scarce(void)
{
    const int probe = eventfd(0, EFD_CLOEXEC);
    if (probe >= 0)
        close(probe);
    return probe < 0 || probe >= getdtablesize() / 4 * 3;
}

ino_t socket_inode(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

/* Acts on a duplicate, which cannot change between the check and the shutdown. */
static bool shut_down(const Unadmitted *set, int descriptor, ino_t inode)
{
    const bool is_same = dup3(descriptor, set->spare, O_CLOEXEC) >= 0 && socket_inode(set->spare) == inode;
    if (is_same)
        shutdown(set->spare, SHUT_RDWR);
    dup3(set->placeholder, set->spare, O_CLOEXEC);
    return is_same;
}

bool unadmitted_shut_down(Unadmitted *set, int descriptor, ino_t inode)
{
    pthread_mutex_lock(&set->lock);
    const bool was_open = shut_down(set, descriptor, inode);
    pthread_mutex_unlock(&set->lock);
    return was_open;
}

static Connection *find(const Unadmitted *set, int descriptor)
{
    return HASH_FIND(&set->by_descriptor, (uint64_t)descriptor, Connection, by_descriptor);
}

/* NULL if out of memory. */
static Connection *find_or_create(Unadmitted *set, int descriptor)
{
    Connection *connection = find(set, descriptor);
    if (connection || !(connection = calloc(1, sizeof *connection)))
        return connection;
    hash_insert(&set->by_descriptor, &connection->by_descriptor, (uint64_t)descriptor);
    connection->next = set->all;
    return set->all = connection;
}

static void stop_waiting(Unadmitted *set, Connection *connection)
{
    if (!connection->listener)
        return;
    TAILQ_REMOVE(&set->waiting, connection, by_age);
    set->waiting_count--;
    connection->listener = NULL;
}

void unadmitted_add(Unadmitted *set, const void *listener, int descriptor)
{
    const int limit = getdtablesize();
    const ino_t inode = socket_inode(descriptor);
    pthread_mutex_lock(&set->lock);
    Connection *connection = inode ? find_or_create(set, descriptor) : NULL;
    if (connection && connection->inode != inode) {
        stop_waiting(set, connection);
        connection->inode = inode;
        connection->listener = listener;
        TAILQ_INSERT_TAIL(&set->waiting, connection, by_age);
        set->waiting_count++;
    }
    while (descriptor >= limit / 2 && set->waiting_count > limit / 8) {
        Connection *oldest = TAILQ_FIRST(&set->waiting);
        shut_down(set, (int)oldest->by_descriptor.key, oldest->inode);
        stop_waiting(set, oldest);
    }
    pthread_mutex_unlock(&set->lock);
}

/* If the descriptor had been reused when its connection was added, the add for its new one is still to come. */
void unadmitted_forget(Unadmitted *set, const void *listener, int descriptor)
{
    pthread_mutex_lock(&set->lock);
    Connection *connection = find(set, descriptor);
    if (connection && connection->listener == listener) {
        stop_waiting(set, connection);
        connection->inode = 0;
    }
    pthread_mutex_unlock(&set->lock);
}

void unadmitted_note_event(Unadmitted *set, const void *watch, const WireEvent *event)
{
    if (event->kind == ZMQ_EVENT_ACCEPTED)
        unadmitted_add(set, watch, event->descriptor);
    else if (event->kind == ZMQ_EVENT_DISCONNECTED)
        unadmitted_forget(set, watch, event->descriptor);
}

bool unadmitted_admit(Unadmitted *set, int descriptor)
{
    const ino_t inode = socket_inode(descriptor);
    pthread_mutex_lock(&set->lock);
    Connection *connection = inode ? find_or_create(set, descriptor) : NULL;
    const bool is_known = !connection || (connection->inode == inode && !connection->listener);
    const bool has_room = is_known || descriptor < getdtablesize() / 2 || !descriptors_are_scarce();
    if (connection && has_room) {
        stop_waiting(set, connection);
        connection->inode = inode;
    }
    pthread_mutex_unlock(&set->lock);
    return has_room;
}
