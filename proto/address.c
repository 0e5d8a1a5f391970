#include "proto/address.h"

#include "proto/wire.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

static bool parse_path(const char *path, Address *address, Fault *fault)
{
    const size_t max_length = sizeof((struct sockaddr_un){0}.sun_path) - 1;
    if (!*path || strcmp(path, "@") == 0 || *path == '*')
        return refuse(fault, INPUT, "the address ipc://%s names no socket", path);
    if (strlen(path) > max_length)
        return refuse(fault, INPUT, "the path of ipc://%.200s is longer than a socket's %zu bytes", path, max_length);
    address->is_ipc = true;
    snprintf(address->host, sizeof address->host, "%s", path);
    return true;
}

static bool parse_port(const char *text, int *port)
{
    const size_t digits = strspn(text, "0123456789");
    *port = digits <= 5 ? (int)strtol(text, NULL, 10) : -1;
    return strcmp(text, "*") == 0 || (digits > 0 && !text[digits] && *port >= 0 && *port <= UINT16_MAX);
}

bool address_parse(const char *text, Address *address, Fault *fault)
{
    *address = (Address){0};
    if (strncmp(text, "ipc://", 6) == 0)
        return parse_path(text + 6, address, fault);
    const char *host = strncmp(text, "tcp://", 6) == 0 ? text + 6 : text;
    const char *colon = strrchr(host, ':');
    const size_t length = colon ? (size_t)(colon - host) : 0;
    if (length == 0 || length >= sizeof address->host || strpbrk(host, "/; \t\r\n") ||
        (memchr(host, ':', length) && (host[0] != '[' || host[length - 1] != ']')) ||
        !parse_port(colon + 1, &address->port))
        return refuse(fault, INPUT, "'%.200s' is not an address: write tcp://HOST:PORT, HOST:PORT or ipc://PATH", text);
    memcpy(address->host, host, length);
    address->is_localhost = strcmp(address->host, "localhost") == 0;
    if (address->is_localhost) /* which ZeroMQ cannot bind */
        snprintf(address->host, sizeof address->host, "127.0.0.1");
    return true;
}

void address_format(const Address *address, char text[ADDRESS_BYTES])
{
    if (address->is_ipc)
        snprintf(text, ADDRESS_BYTES, "ipc://%s", address->host);
    else
        snprintf(text, ADDRESS_BYTES, "tcp://%s:%d", address->host, address->port);
}

bool address_attach(const Address *address, void *socket, int (*attach)(void *socket, const char *endpoint))
{
    char text[ADDRESS_BYTES];
    address_format(address, text);
    wire_set_option(socket, ZMQ_IPV6, address->host[0] == '[' || address->prefers_ipv6);
    return attach(socket, text) == 0;
}
