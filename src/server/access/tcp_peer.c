#include "src/server/access/tcp_peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Reading the table is not atomic, and may skip a line while other sockets open and close. */
enum { MAX_PASSES = 3 };

/* An IPv4 address is mapped into IPv6, since the two ends may be of different families. */
typedef struct {
    uint32_t address[4], port;
} Endpoint;

/* As the peer sees it. */
typedef struct {
    Endpoint local, remote;
} EndpointPair;

typedef struct {
    EndpointPair connection; /* first, for sorting and searching */
    size_t index;
} Query;

static int compare_connections(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(EndpointPair));
}

static Endpoint ipv4_endpoint(uint32_t address, uint32_t port)
{
    return (Endpoint){{0, 0, htonl(0xFFFF), address}, port};
}

static bool get_endpoint(int descriptor, bool of_peer, Endpoint *endpoint)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } name = {.v6 = {0}};
    socklen_t size = sizeof name;
    if ((of_peer ? getpeername(descriptor, &name.any, &size) : getsockname(descriptor, &name.any, &size)) != 0)
        return false;
    if (name.any.sa_family == AF_INET) {
        *endpoint = ipv4_endpoint(name.v4.sin_addr.s_addr, ntohs(name.v4.sin_port));
        return true;
    }
    memcpy(endpoint->address, &name.v6.sin6_addr, sizeof endpoint->address);
    endpoint->port = ntohs(name.v6.sin6_port);
    return name.any.sa_family == AF_INET6;
}

static bool get_connection(int descriptor, EndpointPair *connection)
{
    return get_endpoint(descriptor, true, &connection->local) && get_endpoint(descriptor, false, &connection->remote);
}

/* ---- sock_diag ---- */

int tcp_peer_open(void) { return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG); }

/* One lookup in the kernel's hash table, which takes mapped addresses for IPv4 ones. The answer is queued before `send`
 * returns. It is a listener on the local port, if there is no such connection. */
static bool look_up(int diag, const EndpointPair *connection, uid_t *uid)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
                 {.sdiag_family = AF_INET6,
                  .sdiag_protocol = IPPROTO_TCP,
                  .id = {.idiag_sport = htons((uint16_t)connection->local.port),
                         .idiag_dport = htons((uint16_t)connection->remote.port),
                         .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    struct sockaddr_nl sender = {.nl_pid = 1}; /* the kernel's is 0 */
    memcpy(request.body.id.idiag_src, connection->local.address, sizeof connection->local.address);
    memcpy(request.body.id.idiag_dst, connection->remote.address, sizeof connection->remote.address);
    while (recv(diag, &answer, sizeof answer, 0) >= 0) /* so that no earlier message is taken for the answer */
        continue;
    const bool found = send(diag, &request, sizeof request, 0) == sizeof request &&
                       recvfrom(diag, &answer, sizeof answer, 0, (struct sockaddr *)&sender,
                                &(socklen_t){sizeof sender}) == sizeof answer &&
                       sender.nl_pid == 0 && answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    if (found && answer.body.idiag_state == TCP_ESTABLISHED && answer.body.idiag_inode != 0)
        *uid = answer.body.idiag_uid;
    return found;
}

/* ---- /proc/net/tcp ---- */

/* ADDRESS:PORT in hexadecimal; the address is one or four 32-bit words in host byte order. */
static Endpoint parse_endpoint(const char *text)
{
    enum { WORD_DIGITS = 8 };
    const size_t digits = strcspn(text, ":");
    Endpoint endpoint = {.port = text[digits] ? (uint32_t)strtoul(text + digits + 1, NULL, 16) : 0};
    for (size_t word = 0; word < 4 && (word + 1) * WORD_DIGITS <= digits; word++) {
        char part[WORD_DIGITS + 1] = "";
        endpoint.address[word] = (uint32_t)strtoul(memcpy(part, text + word * WORD_DIGITS, WORD_DIGITS), NULL, 16);
    }
    return digits == WORD_DIGITS ? ipv4_endpoint(endpoint.address[0], endpoint.port) : endpoint;
}

/* A socket that its process has closed has no inode, and may be listed with uid 0. */
static bool parse_line(char *line, EndpointPair *connection, uid_t *uid)
{
    enum { LOCAL = 1, REMOTE, STATE, UID = 7, INODE = 9, FIELDS };
    char *fields[FIELDS], *rest;
    for (int i = 0; i < FIELDS; i++)
        if (!(fields[i] = strtok_r(i == 0 ? line : NULL, " \n", &rest)))
            return false;
    if (strtoul(fields[STATE], NULL, 16) != TCP_ESTABLISHED || strtoull(fields[INODE], NULL, 10) == 0)
        return false;
    *connection = (EndpointPair){parse_endpoint(fields[LOCAL]), parse_endpoint(fields[REMOTE])};
    *uid = (uid_t)strtoul(fields[UID], NULL, 10);
    return true;
}

/* Returns how many of the `missing` uids are still missing. */
static size_t scan_table(const char *path, const Query *queries, size_t count, size_t missing, uid_t *uids)
{
    FILE *table = missing > 0 ? fopen(path, "re") : NULL;
    if (!table)
        return missing;
    for (char line[256]; missing > 0 && fgets(line, sizeof line, table);) {
        EndpointPair connection;
        uid_t uid;
        const Query *query = parse_line(line, &connection, &uid)
                                 ? bsearch(&connection, queries, count, sizeof *queries, compare_connections)
                                 : NULL;
        if (query && uids[query->index] == UNKNOWN_UID) {
            uids[query->index] = uid;
            missing--;
        }
    }
    (void)fclose(table);
    return missing;
}

/* ---- Both ---- */

void tcp_peer_uids(int diag, const int *descriptors, size_t count, uid_t *uids)
{
    Query *queries = calloc(count + 1, sizeof *queries);
    size_t asked = 0, missing = 0;
    for (size_t i = 0; i < count; i++) {
        uids[i] = UNKNOWN_UID;
        if (!queries || !get_connection(descriptors[i], &queries[asked].connection))
            continue;
        missing += !look_up(diag, &queries[asked].connection, &uids[i]);
        queries[asked++].index = i;
    }
    if (!queries)
        return;
    qsort(queries, asked, sizeof *queries, compare_connections);
    for (size_t pass = 0; pass < MAX_PASSES; pass++) {
        missing = scan_table("/proc/net/tcp", queries, asked, missing, uids);
        missing = scan_table("/proc/net/tcp6", queries, asked, missing, uids);
    }
    /* While our end is still connected, no other connection can have had its addresses and ports. */
    for (const Query *query = queries; query < queries + asked; query++) {
        EndpointPair now;
        if (!get_connection(descriptors[query->index], &now) || compare_connections(&now, query) != 0)
            uids[query->index] = UNKNOWN_UID;
    }
    free(queries);
}
