/* Failed changes to a matrix, and the later calls that depend on them. A call that was submitted before the caller
 * learnt that a change had failed expects the new values, so it must not run on the old ones. */
#ifndef CLIENT_CHANGES_H
#define CLIENT_CHANGES_H

#include "clients/c/types.h"

/* One of CHANGES_..., or 0. */
int change_made_by(const kd_request *request);
/* False if the request relies on a change that has failed, or whose outcome is unknown. */
bool changes_check(const kd_request *request, Fault *fault);
void changes_record_end(const kd_request *request);
/* The caller is being told how the request ended. */
void changes_record_reported(const kd_request *request);
/* Before the matrix is freed. */
void changes_forget(kd_matrix *matrix);

#endif
