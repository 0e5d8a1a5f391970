/* The jobs that give a sparse matrix's rows their fields or coordinates. These, or a near null space, may also come
 * with the matrix, so that a kept one has them: the calls below serve its creation. */
#ifndef SERVER_KINDS_ROW_ATTRIBUTES_H
#define SERVER_KINDS_ROW_ATTRIBUTES_H

#include "src/server/jobs/declaration.h"

/* Sets shape->node_size, if there are coordinates. */
bool declare_row_attributes(const Job *job, MatrixShape *shape, Command *head, Fault *fault);

/* False for any other role. */
bool lay_out_row_attribute(const Job *job, Kd__Role role);

Status set_row_attributes(Work *work);

#endif
