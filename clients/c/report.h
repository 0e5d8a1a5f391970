/* Builds the public reports. Their strings and histories point into the daemon's reply, which they own. */
#ifndef CLIENT_REPORT_H
#define CLIENT_REPORT_H

#include "clients/c/types.h"

/* Both take over the request's last reply. */
kd_status report_new(kd_request *request, kd_report **report);
kd_status measurements_new(kd_request *request, kd_measurements **measurements);

#endif
