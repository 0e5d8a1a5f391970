/* The interface of a job kind: validation and layout on the front end, then the work on the ranks. Each kind is in
 * kinds/, with a line in JOB_KINDS. Ownership, limits, queueing, cancellation and persistence are common to all. */
#ifndef SERVER_JOBS_KIND_H
#define SERVER_JOBS_KIND_H

#include "src/server/jobs/job.h"
#include "src/server/rank/work.h"

/* The size that one request declares for a new object, known before the rest of its group arrives. */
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
    bool changes;     /* modifies its matrix: not cancelled once started, and refused for a kept matrix */
    bool adds;        /* adds wells or a null space, which a dump omits */
    bool solves;      /* counts in finished_solves */

    /* Called on the front-end thread, in this order. */

    /* Only for a kind that creates an object. */
    DeclaredSize (*extent)(const Kd__Job *given);
    /* Whether two members of a group request the same job. NULL if the kind does not support groups. */
    bool (*agree)(const MemberPair *pair, const Kd__Job *first, const Kd__Job *other);
    /* Validates every declared number, sets head->arrays and job->need. A creating kind calls declare_object. The role
     * SOLUTION is the only output. */
    bool (*declare)(Registry *registry, Job *job, Command *head, Fault *fault);
    /* Distributes one array over the ranks and the members. */
    void (*lay_out)(const Job *job, Kd__Role role);

    /* Optional. Called before `run` if the operands lie beyond the command's ranks. Collective over its whole reach,
     * which must agree on the status; work->resident is NULL outside the command's ranks. */
    Status (*fetch_operand)(Work *work);
    /* Collective over the command's ranks, which must agree on the status. */
    Status (*run)(Work *work);

    /* Optional, on the front-end thread: adds the task's `result` to the reply, with `scratch` for sub-messages. A
     * solve report and measurements are always added. */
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
    X(FIELDS, kind_fields)                                                                                             \
    X(COORDINATES, kind_coordinates)                                                                                   \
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
