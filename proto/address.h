/* Addresses as users write them: tcp://HOST:PORT, HOST:PORT, ipc://PATH or ipc://@NAME. */
#ifndef PROTO_ADDRESS_H
#define PROTO_ADDRESS_H

#include "proto/fault.h"

/* Prefix of a private daemon's socket name. */
#define PRIVATE_DAEMON_PREFIX "@krylovd-private-"

enum { ADDRESS_BYTES = 288 };

typedef struct {
    bool is_ipc;
    char host[256];    /* or the path; an IPv6 address keeps its brackets */
    int port;          /* 0: any free port */
    bool prefers_ipv6; /* for a host name, or for * */
    bool is_localhost; /* `host` is then 127.0.0.1 */
} Address;

bool address_parse(const char *text, Address *address, Fault *fault);

/* Formats it as a ZeroMQ endpoint. */
void address_format(const Address *address, char text[ADDRESS_BYTES]);

/* zmq_bind or zmq_connect, with IPv6 where the address needs it. */
bool address_attach(const Address *address, void *socket, int (*attach)(void *socket, const char *endpoint));

#endif
