/* Checks what a job's members declare, before any of their data is taken, and lays it out over the ranks. */
#ifndef SERVER_DECLARATION_H
#define SERVER_DECLARATION_H

#include "src/server/job.h"

/* Sets job->task.order, job->new_record for a new matrix, and which calls owe a commit. */
bool declaration_to_order(Registry *registry, Job *job, Fault *fault);

/* Vectors are real or complex as the job's matrix is. */
bool declaration_check_vectors(const Job *job, bool is_complex, Fault *fault);

#endif
