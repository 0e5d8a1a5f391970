/* Collects the requests of a group's members into one job, and starts it once all have arrived. */
#ifndef SERVER_JOBS_RENDEZVOUS_H
#define SERVER_JOBS_RENDEZVOUS_H

#include "src/server/jobs/job.h"

/* Takes ownership of the request and its payload. */
bool job_submit(Registry *registry, Session *session, Inbound *inbound, Fault *fault);

/* Releases a member's handle. The group's other members can then only release theirs. */
void jobs_release(Registry *registry, Session *session, MatrixHandle *handle);

/* Fails the jobs whose members have not all arrived in time. */
void jobs_expire_rendezvous(Registry *registry);

#endif
