/* Validates a job's declared sizes and options before any data is accepted, and distributes its arrays over the ranks.
 */
#ifndef SERVER_JOBS_DECLARATION_H
#define SERVER_JOBS_DECLARATION_H

#include "src/server/jobs/kind.h"

/* Sets job->task.command, each request's commit_pending, and for a new matrix job->new_record. */
bool declaration_to_command(Registry *registry, Job *job, Fault *fault);

/* ---- Helpers for job kinds ---- */

/* Larger than any machine's memory, yet small enough that no size computed from it overflows. */
#define MAX_BYTES 0x1p60

static inline bool is_valid_width(int bytes) { return bytes == 4 || bytes == 8; }
static inline ValueType value_type_of(int bytes) { return bytes == sizeof(float) ? VALUES_FP32 : VALUES_FP64; }

/* True for STATUS_OK. Otherwise copies `err` to the fault, and is false. */
bool status_to_fault(Status status, const Error *err, Fault *fault);

const Kd__Array *find_array(const Kd__Job *given, Kd__Role role);

/* Checks that the vectors are complex exactly if the job's matrix is. */
bool declaration_check_vectors(const Job *job, bool is_complex, Fault *fault);

/* Sets job->new_record to a square object on the least loaded ranks, with entries and rows split evenly over them. The
 * kind may adjust it. */
bool declare_object(Registry *registry, Job *job, ObjectType type, const MatrixShape *shape, const SystemPlan *plan,
                    Fault *fault);

/* The same, on the plan's ranks from `first` on. Its `bytes` on each rank of `holders` count for later placements. */
bool declare_object_on(Registry *registry, Job *job, ObjectType type, const MatrixShape *shape, const SystemPlan *plan,
                       int first, RankSpan holders, double bytes, Fault *fault);

/* Looks up a further matrix that the job reads, to which every member needs a handle; or NULL. The ranks identify it by
 * the record's id, which may differ from the handle. */
const MatrixRecord *declare_operand(Job *job, uint64_t matrix, const char *purpose, Fault *fault);

/* Makes the job run on the ranks of its matrix and of all its operands, which become job->operand_ranks. */
bool declare_on_operands(Registry *registry, Job *job, Fault *fault);

void share_evenly(int64_t items, int ranks, int64_t *offsets);

/* Distribute an array like the matrix's entries, or like its rows. */
void lay_out_by_entries(const Job *job, Kd__Role role);
void lay_out_by_rows(const Job *job, Kd__Role role);

/* Concatenates the members' items, and splits them evenly over the ranks. A kind may adjust command_rank_offsets. */
void lay_out_list(const Job *job, Kd__Role role, int64_t (*items)(const Job *job, int member, Kd__Role role));

#endif
