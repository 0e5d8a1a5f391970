/* Shared by the jobs on dense and rectangular sparse matrices. Ranks in a shape count from the first rank of the job's
 * matrix, so those of an operand may be negative. */
#ifndef SERVER_KINDS_DENSE_H
#define SERVER_KINDS_DENSE_H

#include "src/matrix/dense/dense.h"
#include "src/server/jobs/declaration.h"
#include "src/server/jobs/group.h"
#include "src/system/options.h"

/* Stored in MatrixRecord.details. */
typedef struct {
    DenseShape shape;
    bool wanted_gpu;
} DenseRecord;

/* A further operand: a resident matrix, or one of the job's arrays. */
typedef struct {
    uint64_t matrix;
    DenseShape shape; /* for an array: the ranks that get its rows */
    bool row_major;
} DenseArgument;

/* Stored in Command.details. */
typedef struct {
    DenseRecord a;
    uint64_t a_matrix;
    DenseArgument in, out;
    Form form;
    double alpha, beta, singular_tolerance;
    Tolerance tolerance;
} DenseCommand;

static inline const DenseRecord *dense_record(const MatrixRecord *record)
{
    return DETAILS(DenseRecord, &record->details);
}
static inline const DenseCommand *dense_command(const Work *work)
{
    return DETAILS(DenseCommand, &work->command->details);
}

static inline double dense_bytes(const DenseShape *shape)
{
    return (double)shape->rows * shape->columns * (double)number_bytes(shape->type);
}

/* ---- On the front-end thread ---- */

bool read_number_type(int value_bytes, bool is_complex, NumberType *type, Fault *fault);
bool check_dense_sizes(int64_t rows, int64_t columns, Fault *fault);

/* Chooses the device and the ranks, and sets job->new_record. `given` has the index base, and the entries if any. */
bool declare_dense_object(Registry *registry, Job *job, Command *head, ObjectType type, DenseShape shape,
                          const MatrixShape *given, Fault *fault);

/* Fills in the command's details from A and the options. */
bool declare_dense_job(Job *job, Command *head, const MatrixRecord *a, Fault *fault);

/* Sets job->need to `bytes`, split evenly over the shape's ranks. */
void need_dense_memory(Job *job, const DenseShape *shape, double bytes);

/* What declare_dense_argument checks, besides A's type and device. 0 columns means any number. An array is sent in this
 * role: distributed like A's rows if `like_a`, and otherwise to A's first rank. */
typedef struct {
    const char *name;
    Kd__Role role;
    int64_t rows, columns;
    bool like_a, may_be_resident;
} Expectation;

bool declare_dense_argument(Job *job, Command *head, const MatrixRecord *a, const Kd__DenseArray *given,
                            Expectation expected, Fault *fault);
void lay_out_dense(const Job *job, Kd__Role role);

/* ---- On the ranks ---- */

/* Runs `body` on the command's device. `a` is NULL if it has not been created yet. */
Status run_dense(Work *work, Status (*body)(Work *, DenseWork *, DenseMatrix *a));

/* A JobKind.fetch_operand, which copies a resident input to A's ranks. */
Status fetch_dense_operand(Work *work);

DenseOperand find_dense_operand(const Work *work, Kd__Role role);

/* The job's resident matrix takes ownership of `a`. */
void set_dense_object(Work *work, DenseMatrix *a);

/* Fills in the report's common fields. */
void report_dense_job(Work *work, const DenseWork *w, const char *method, int ranks);

/* For the kinds that also serve square sparse matrices. */
Status update_rectangular(Work *work);
bool declare_dense_measure(Job *job, Command *head, Fault *fault);
Status measure_dense(Work *work);

#endif
