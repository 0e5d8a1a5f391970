#include "src/server/monitor/exporter.h"

#include "kernels/clock.h"
#include "src/server/monitor/metrics.h"

#include <microhttpd.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static const double STUCK_SECONDS = 10;
enum { MAX_CONNECTIONS = 256, IDLE_SECONDS = 10 };

struct Exporter {
    struct MHD_Daemon *server;
    _Atomic Health health;
    _Atomic double reported_at;
};

static unsigned print_health(const Exporter *exporter, FILE *out)
{
    static const char *const words[] = {"starting", "ok", "draining", "stopping", "a rank is frozen"};
    const Health health = exporter->health;
    const bool stuck = clock_seconds() - exporter->reported_at > STUCK_SECONDS;
    fprintf(out, "%s\n", stuck ? "stuck" : words[health]);
    return health == HEALTH_OK && !stuck ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

static unsigned print_page(const Exporter *exporter, const char *method, const char *path, FILE *out)
{
    const bool reads = !strcmp(method, MHD_HTTP_METHOD_GET) || !strcmp(method, MHD_HTTP_METHOD_HEAD);
    if (reads && !strcmp(path, "/healthz"))
        return print_health(exporter, out);
    if (reads && !strcmp(path, "/metrics")) {
        metrics_print(out);
        return MHD_HTTP_OK;
    }
    fputs("krylovd serves GET /metrics and GET /healthz\n", out);
    return reads ? MHD_HTTP_NOT_FOUND : MHD_HTTP_METHOD_NOT_ALLOWED;
}

static enum MHD_Result answer(void *exporter, struct MHD_Connection *connection, const char *path, const char *method,
                              const char *version, const char *upload, size_t *upload_size, void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    char *page = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&page, &size);
    if (!out)
        return MHD_NO;
    const unsigned code = print_page(exporter, method, path, out);
    struct MHD_Response *response =
        fclose(out) == 0 ? MHD_create_response_from_buffer(size, page, MHD_RESPMEM_MUST_COPY) : NULL;
    free(page);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
    const enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

static Status open_listener(const Address *address, int *listener, Error *err)
{
    const bool is_ipv6 = address->host[0] == '[';
    const struct addrinfo hints = {AI_PASSIVE, is_ipv6 ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    char host[sizeof address->host], port[8];
    snprintf(host, sizeof host, "%.*s", (int)strcspn(address->host + is_ipv6, "]"), address->host + is_ipv6);
    snprintf(port, sizeof port, "%d", address->port);
    const int problem = getaddrinfo(strcmp(host, "*") == 0 ? NULL : host, port, &hints, &found);
    if (problem)
        return fail(err, STATUS_BAD_INPUT, "cannot serve metrics on %s: %s", address->host, gai_strerror(problem));
    *listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const bool listens = *listener >= 0 &&
                         setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                         bind(*listener, found->ai_addr, found->ai_addrlen) == 0 && listen(*listener, SOMAXCONN) == 0;
    if (!listens)
        error_set(err, STATUS_BAD_INPUT, "cannot serve metrics on %s:%d: %m", address->host, address->port);
    if (!listens && *listener >= 0)
        close(*listener);
    freeaddrinfo(found);
    return listens ? STATUS_OK : err->status;
}

Status exporter_start(Address *address, Exporter **out, Error *err)
{
    Status rc;
    int listener = -1;
    TRY(NEW_ARRAY(*out, 1, err));
    TRY(open_listener(address, &listener, err));
    Exporter *exporter = *out;
    exporter_report(exporter, HEALTH_STARTING);
    const int connections = MIN(MAX_CONNECTIONS, 1 + getdtablesize() / 16); /* anyone may open them */
    exporter->server = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD, 0, NULL, NULL, answer, exporter,
                                        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, connections,
                                        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    if (!exporter->server)
        TRY(fail(err, STATUS_INTERNAL, "cannot start the metrics server"));
    address->port = MHD_get_daemon_info(exporter->server, MHD_DAEMON_INFO_BIND_PORT)->port;
done:
    return rc;
}

void exporter_stop(Exporter **exporter)
{
    if (*exporter && (*exporter)->server)
        MHD_stop_daemon((*exporter)->server);
    free(*exporter);
    *exporter = NULL;
}

void exporter_report(Exporter *exporter, Health health)
{
    exporter->health = health;
    exporter->reported_at = clock_seconds();
}
