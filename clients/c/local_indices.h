/* A matrix's local indices, with their list of ghosts, become the global ones that the daemon takes. */
#ifndef CLIENT_LOCAL_INDICES_H
#define CLIENT_LOCAL_INDICES_H

#include "clients/c/types.h"
#include "proto/span.h"

/* For a request whose index arrays have been described: points them at copies that it owns. `rows` are this member's
 * scalar rows. */
bool make_indices_global(const kd_matrix_desc *desc, Range rows, kd_request *request, Fault *fault);

#endif
