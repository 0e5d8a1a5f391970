/* Results as the caller reads them. Their strings and histories stay in the daemon's reply, which they keep. */
#ifndef CLIENT_REPORT_H
#define CLIENT_REPORT_H

#include "clients/c/types.h"

/* Both take over the request's last reply. */
kd_status report_new(kd_request *request, kd_report **report);
kd_status measurements_new(kd_request *request, kd_measurements **measurements);

#endif
