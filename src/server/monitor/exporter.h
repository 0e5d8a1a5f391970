/* /metrics and /healthz over HTTP, on a thread of their own. */
#ifndef SERVER_MONITOR_EXPORTER_H
#define SERVER_MONITOR_EXPORTER_H

#include "proto/address.h"
#include "src/base/error.h"

typedef struct Exporter Exporter;

typedef enum { HEALTH_STARTING, HEALTH_OK, HEALTH_DRAINING, HEALTH_STOPPING, HEALTH_FROZEN } Health;

/* Port 0 is replaced by the real one. */
Status exporter_start(Address *address, Exporter **out, Error *err);
void exporter_stop(Exporter **exporter);

/* If this is not called for STUCK_SECONDS, /healthz reports "stuck". */
void exporter_report(Exporter *exporter, Health health);

#endif
