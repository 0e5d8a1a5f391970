/* Whether a rank on another host still runs, as its port shows. The kernel accepts a connection even for a frozen
 * process, but only one that runs sends ZeroMQ's greeting. That comes before any keys, and nothing is sent back. */
#ifndef SERVER_RANK_DOOR_H
#define SERVER_RANK_DOOR_H

#include <netinet/in.h>

typedef struct {
    struct sockaddr_in address; /* port 0: there is no way to it */
    int connection;
} Door;

/* Unknown is also a port that cannot be reached, which says nothing of its rank. */
typedef enum { ANSWER_UNKNOWN, ANSWER_GREETING, ANSWER_SILENCE } Answer;

/* From a port's address as clients are told it. May wait for the name service. */
Door door_of(const char *port);
void door_leave(Door *door);

/* Gives the answer to the last knock and, unless that is still awaited, knocks again. Never waits. */
Answer door_knock(Door *door);

#endif
