#include "src/server/rank/door.h"

#include "src/server/settings/addresses.h"

#include <errno.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

Door door_of(const char *port)
{
    Door door = {.connection = -1};
    Address address;
    Fault ignored;
    struct addrinfo *found;
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    /* A port on this host is published as "*". */
    if (!address_parse(port, &address, &ignored) || address_is_local(&address) || *address.host == '*' ||
        getaddrinfo(address.host, NULL, &hints, &found) != 0)
        return door;
    door.address = *(const struct sockaddr_in *)found->ai_addr;
    door.address.sin_port = htons((uint16_t)address.port);
    freeaddrinfo(found);
    return door;
}

void door_leave(Door *door)
{
    if (door->connection >= 0)
        close(door->connection);
    door->connection = -1;
}

static Answer hear(int connection)
{
    char first;
    struct sockaddr_in peer;
    if (getpeername(connection, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0)
        return ANSWER_UNKNOWN;
    const ssize_t count = recv(connection, &first, 1, 0);
    if (count == 1)
        return ANSWER_GREETING;
    return count < 0 && errno == EAGAIN ? ANSWER_SILENCE : ANSWER_UNKNOWN;
}

Answer door_knock(Door *door)
{
    if (!door->address.sin_port)
        return ANSWER_UNKNOWN;
    const Answer answer = hear(door->connection);
    if (answer == ANSWER_SILENCE) /* more connections would only fill the port's backlog */
        return answer;
    door_leave(door);
    door->connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* It ends with a reset, so that neither host has to remember it. */
    setsockopt(door->connection, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    (void)connect(door->connection, (const struct sockaddr *)&door->address, sizeof door->address);
    return answer;
}
