/* A job's beginning: from its members' requests until all have come. */
#ifndef SERVER_JOBS_RENDEZVOUS_H
#define SERVER_JOBS_RENDEZVOUS_H

#include "src/server/jobs/job.h"

/* Takes over the request and its payload. */
bool job_submit(Registry *registry, Session *session, Inbound *inbound, Fault *fault);

/* A member lets go of its matrix, after which the others can only do the same. */
void jobs_release(Registry *registry, Session *session, MatrixHandle *handle);

/* Ends the jobs whose members have not all come in time. */
void jobs_expire_rendezvous(Registry *registry);

#endif
