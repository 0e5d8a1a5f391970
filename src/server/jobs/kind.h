/* A kind of job: what the front end checks and lays out, and what the ranks then do. Each is a file in kinds/ and a
 * line of JOB_KINDS. Ownership, limits, the queue, cancellation, keeping and detaching are the same for all. */
#ifndef SERVER_JOBS_KIND_H
#define SERVER_JOBS_KIND_H

#include "src/server/jobs/job.h"
#include "src/server/rank/work.h"

/* What a creating job says of its new object, before the other members of its group have come. */
typedef struct {
    const Kd__Member *member; /* NULL outside a group */
    int64_t rows, entries;    /* the whole object's rows, and this member's entries */
    int index_base;
} DeclaredSize;

/* Two members of a group, whose requests are compared. */
typedef struct {
    const MemberRequest *first, *other;
    Fault *fault;
} MemberPair;

struct JobKind {
    unsigned objects; /* the ObjectTypes that the job's matrix may have */
    bool changes;     /* it alters its matrix: once begun it is not interrupted, and a kept matrix refuses it */
    bool adds;        /* wells or the like, which a dump leaves out */
    bool solves;      /* it counts among the finished solves */

    /* On the front-end thread, in this order. */

    /* Only for a kind that creates an object. */
    DeclaredSize (*extent)(const Kd__Job *given);
    /* Whether two members of a group ask for the same. NULL refuses groups. */
    bool (*agree)(const MemberPair *pair, const Kd__Job *first, const Kd__Job *other);
    /* Checks every declared number, names the arrays in `head`, and sets job->need. A creating kind calls
     * declare_object. The role SOLUTION is the one output. */
    bool (*declare)(Registry *registry, Job *job, Command *head, Fault *fault);
    /* Which rank and which member holds what of one array. */
    void (*lay_out)(const Job *job, Kd__Role role);

    /* On the order's ranks, which agree on the outcome. */
    Status (*run)(Work *work);

    /* Optional, on the front-end thread: adds the task's `result` to the reply, whose sub-messages may lie in `room`.
     * A report with columns, and measurements, are added anyway. */
    void (*describe)(const Job *job, Kd__Done *done, Details *scratch);
};

/* The field of the schema's Job, and its JobKind. */
#define JOB_KINDS(X)                                                                                                   \
    X(CREATE, kind_create)                                                                                             \
    X(UPDATE, kind_update)                                                                                             \
    X(SOLVE, kind_solve)                                                                                               \
    X(MEASURE, kind_measure)                                                                                           \
    X(DUMP, kind_dump)                                                                                                 \
    X(NULL_SPACE, kind_null_space)                                                                                     \
    X(CPR_WEIGHTS, kind_cpr_weights)                                                                                   \
    X(WELLS, kind_wells)                                                                                               \
    X(CREATE_OPERATOR, kind_create_operator)                                                                           \
    X(COEFFICIENTS, kind_coefficients)                                                                                 \
    X(APPLY_OPERATOR, kind_apply_operator)                                                                             \
    X(APPLY_BASIS, kind_apply_basis)                                                                                   \
    X(CREATE_DENSE, kind_create_dense)                                                                                 \
    X(CREATE_RECTANGULAR, kind_create_rectangular)                                                                     \
    X(UPDATE_DENSE, kind_update_dense)                                                                                 \
    X(DOWNLOAD, kind_download)                                                                                         \
    X(FACTOR, kind_factor)                                                                                             \
    X(SOLVE_DENSE, kind_solve_dense)                                                                                   \
    X(LEAST_SQUARES, kind_least_squares)                                                                               \
    X(MULTIPLY, kind_multiply)                                                                                         \
    X(MULTIPLY_INTO, kind_multiply_into)

#define DECLARE_KIND(field, kind) extern const JobKind kind;
JOB_KINDS(DECLARE_KIND)

/* NULL for one that this daemon does not know. */
static inline const JobKind *job_kind(Kd__Job__KindCase field)
{
#define KIND_CASE(field, kind)                                                                                         \
    case KD__JOB__KIND_##field: return &(kind);
    switch (field) {
        JOB_KINDS(KIND_CASE)
    default: return NULL;
    }
}

static inline bool kind_creates(const JobKind *kind) { return kind->extent != NULL; }

#endif
