/* From a client's job to a durable item. A detached job is acknowledged without the ranks; a matrix only after they
 * have assembled it, so that none is kept which they would refuse. */
#ifndef SERVER_SHELF_INTAKE_H
#define SERVER_SHELF_INTAKE_H

#include "src/server/jobs/registry.h"

extern const Intake shelf_intake;

#endif
