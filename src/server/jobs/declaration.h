/* Checks what a job's members declare, before any of their data is taken, and lays it out over the ranks. */
#ifndef SERVER_JOBS_DECLARATION_H
#define SERVER_JOBS_DECLARATION_H

#include "src/server/jobs/kind.h"

/* Sets job->task.order, job->new_record for a new matrix, and which calls owe a commit. */
bool declaration_to_command(Registry *registry, Job *job, Fault *fault);

/* ---- For the kinds ---- */

/* Past anything that a machine holds, yet low enough that no size computed from it overflows. */
#define MAX_BYTES 0x1p60

static inline bool is_valid_width(int bytes) { return bytes == 4 || bytes == 8; }
static inline ValueType value_type_of(int bytes) { return bytes == sizeof(float) ? VALUES_FP32 : VALUES_FP64; }

/* Whether a status is STATUS_OK; if not, `err` becomes the fault. */
bool status_to_fault(Status status, const Error *err, Fault *fault);

const Kd__Array *find_array(const Kd__Job *given, Kd__Role role);

/* Vectors are real or complex as the job's matrix is. */
bool declaration_check_vectors(const Job *job, bool is_complex, Fault *fault);

/* Sets job->new_record: a square object, with its entries and rows in even shares, which the kind may then change. */
bool declare_object(Registry *registry, Job *job, ObjectType type, const MatrixShape *shape, const SystemPlan *plan,
                    Fault *fault);

/* Another matrix that the job reads, which every member must hold; or NULL. The ranks know it by the record's id, which
 * need not be the handle. */
const MatrixRecord *declare_operand(Job *job, uint64_t matrix, const char *purpose, Fault *fault);

void share_evenly(int64_t items, int ranks, int64_t *offsets);

/* An item for each of the matrix's entries, or rows. */
void lay_out_by_entries(const Job *job, Kd__Role role);
void lay_out_by_rows(const Job *job, Kd__Role role);

/* The members' items follow each other, and the ranks take even shares. A kind may then change command_rank_offsets. */
void lay_out_list(const Job *job, Kd__Role role, int64_t (*items)(const Job *job, int member, Kd__Role role));

#endif
