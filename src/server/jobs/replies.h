/* The front end's messages to a client. */
#ifndef SERVER_JOBS_REPLIES_H
#define SERVER_JOBS_REPLIES_H

#include "src/server/jobs/job.h"

void reply_failure(Registry *registry, Session *session, uint64_t id, const Fault *fault);
void reply_welcome(Registry *registry, Session *session, const Kd__Request *hello);
void reply_status(Registry *registry, Session *session, uint64_t id);
void reply_progress(Registry *registry, Session *session, uint64_t id);
void reply_stopping(Registry *registry, Session *session, uint64_t id);
void reply_listing(Registry *registry, Session *session, uint64_t id, Kd__Listing *listing);
void reply_with_done(Registry *registry, Session *session, uint64_t id, Kd__Done *done, zmq_msg_t *payload);
void reply_ready(Registry *registry, const Job *job, int member);
void reply_done(Registry *registry, const Job *job, int member);

/* Sends an empty message, to detect a closed connection. */
void send_probe(Registry *registry, Session *session);

#endif
