/* The index arrays of a new sparse matrix, square or rectangular: their declaration, their layout over the ranks, and
 * each rank's view of them. A member gives either a row for each entry, or row pointers. */
#ifndef SERVER_KINDS_SPARSE_INDICES_H
#define SERVER_KINDS_SPARSE_INDICES_H

#include "src/server/jobs/declaration.h"

/* The scalar row at which a rank's share should start. */
typedef int64_t FirstRow(const Job *job, int rank);

/* After declare_object. With row pointers it moves the record's entry_offsets to the cuts that lie nearest to
 * `first_row`, so that each rank gets whole rows. */
bool declare_indices(const Job *job, Command *head, FirstRow *first_row, Fault *fault);

/* For the indices and the values. */
void lay_out_entries(const Job *job, Kd__Role role, FirstRow *first_row);

/* Not collective. This rank's entries, which may point into `scratch`. */
Status find_entries(const Work *work, Arena *scratch, MatrixEntries *entries);

#endif
