#include "src/precond/direct/mumps.h"

#include "kernels/meter.h"

#include <dmumps_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <zmumps_c.h>

#include <scotch.h>

_Static_assert(sizeof(MUMPS_INT) == sizeof(int32_t), "MUMPS has 32-bit indices");
_Static_assert(sizeof(DMUMPS_STRUC_C) == sizeof(ZMUMPS_STRUC_C), "the structs differ only in what they point to");

/* As numbered in MUMPS's manual. */
#define ICNTL(k) icntl[(k)-1]
#define CNTL(k) cntl[(k)-1]
#define KEEP(k) keep[(k)-1]
#define INFO(k) info[(k)-1]
#define INFOG(k) infog[(k)-1]
#define RINFOG(k) rinfog[(k)-1]

enum { JOB_END = -2, JOB_BEGIN = -1, JOB_ANALYSE = 1, JOB_FACTOR, JOB_SOLVE };
enum { ORDERING_AMF = 2, ORDERING_SCOTCH = 3, ORDERING_QAMD = 6 };
enum { MATCHING_NONE = 0, MATCHING_PRODUCT = 5, MATCHING_AUTO = 7 };
enum { STRUCTURALLY_SINGULAR = -6 };

/* The workspace beyond the estimate, in percent. */
enum { FIRST_RELAXATION = 35, MAX_RELAXATION = 100000000 };

/* Each instance holds two communicators, and MPI aborts when it runs out of them. */
#ifdef OPEN_MPI
enum { MAX_INSTANCES = 16000 };
#else
enum { MAX_INSTANCES = 900 };
#endif
static int instances;

/* In the equilibrated matrix, whose largest entries are near 1. */
static const double NULL_PIVOT = 1e-14;

/* Rank 0's, on every rank. */
typedef struct {
    int error, detail, null_pivots;
    DirectCost cost;
} Outcome;

struct Mumps {
    union {
        DMUMPS_STRUC_C id;
        ZMUMPS_STRUC_C complex_id;
    };
    const Triplets *triplets;
    const Matrix *a;
    bool takes_part, has_begun;
    Outcome outcome;
    DirectCost cost;
    double own_bytes; /* of that estimate */
    int relaxation;
    int64_t charged;
};

/* Scotch's ordering repeats only on one thread, and MUMPS gives no other way to say so. */
__attribute__((constructor)) static void order_on_one_thread(void) { setenv("SCOTCH_PTHREAD_NUMBER", "1", 1); }

static void call(Mumps *m, int job)
{
    m->id.job = job;
    if (m->takes_part && m->a->rows->parts == 2)
        zmumps_c(&m->complex_id);
    else if (m->takes_part)
        dmumps_c(&m->id);
}

static void call_and_share(Mumps *m, int job)
{
    const DMUMPS_STRUC_C *id = &m->id;
    const int parts = m->a->rows->parts;
    m->id.irn = m->triplets->row;
    m->id.jcn = m->triplets->column;
    m->id.a = m->triplets->values;
    call(m, job);
    const double entries = id->INFOG(20) < 0 ? -1e6 * id->INFOG(20) : id->INFOG(20);
    m->outcome = (Outcome){id->INFOG(1),
                           id->INFOG(2),
                           id->INFOG(28),
                           {id->RINFOG(1) * parts * parts, entries * parts, 1e6 * id->INFOG(17)}};
    MPI_Bcast(&m->outcome, sizeof m->outcome, MPI_BYTE, 0, m->a->team->comm);
}

static Status status_of(const Mumps *m, const char *phase, Error *err)
{
    const int error = m->outcome.error;
    if (error >= 0)
        return STATUS_OK;
    if (error == -5 || error == -7 || error == -13 || error == -51)
        return fail(err, STATUS_NO_MEMORY, "direct: out of host memory in the %s (MUMPS's error %d)", phase, error);
    return fail(err, STATUS_PRECONDITIONER, "direct: the %s failed (MUMPS's error %d, %d)", phase, error,
                m->outcome.detail);
}

/* In place of the last charge. `total` is what all ranks ask for. */
static Status charge(Mumps *m, double bytes, double total, const char *phase, Error *err)
{
    Status rc = STATUS_OK;
    const int64_t wanted = (int64_t)sizeof *m + (m->takes_part ? (int64_t)fmin(bytes, 0x1p60) : 0);
    if (wanted <= m->charged)
        meter_give_back(MEMORY_HOST, m->charged - wanted);
    else if (!meter_take(MEMORY_HOST, wanted - m->charged))
        rc = fail(err, STATUS_NO_MEMORY, "out of host memory: direct's %s needs %.0f MB, which would pass %s", phase,
                  ceil(total / 1e6), meter_limit(MEMORY_HOST));
    if (rc == STATUS_OK)
        m->charged = wanted;
    return team_agree(m->a->team, rc, err);
}

static Status begin(Mumps *m, bool distributed, Error *err)
{
    Status rc = STATUS_OK;
    if (m->takes_part && instances == MAX_INSTANCES)
        rc = fail(err, STATUS_NO_MEMORY, "direct: a rank holds at most %d factorisations", MAX_INSTANCES);
    TRY(team_agree(m->a->team, rc, err));
    m->id.par = 1;
    m->id.sym = m->triplets->form.symmetric ? 2 : 0;
    m->id.comm_fortran = MPI_Comm_c2f(distributed ? m->a->team->comm : MPI_COMM_SELF);
    call_and_share(m, JOB_BEGIN);
    TRY(status_of(m, "start", err));
    m->has_begun = true;
    instances += m->takes_part;
done:
    return rc;
}

static void set_controls(Mumps *m, MumpsPlan plan)
{
    DMUMPS_STRUC_C *id = &m->id;
    const TripletForm *form = &m->triplets->form;
    id->n = m->triplets->n;
    id->nnz = form->count;
    id->ICNTL(1) = id->ICNTL(2) = id->ICNTL(3) = id->ICNTL(4) = 0; /* no output */
    id->ICNTL(6) = plan.matches ? MATCHING_PRODUCT : MATCHING_AUTO;
    id->ICNTL(12) = plan.matches ? 2 : 0; /* matched pairs become 2 x 2 pivots */
    /* MUMPS's own choice may be PORD, which exits on some graphs. AMF is quadratic in the length of a row. */
    id->ICNTL(7) = plan.dissects ? ORDERING_SCOTCH : form->has_dense_rows ? ORDERING_QAMD : ORDERING_AMF;
    id->ICNTL(8) = 7;  /* equilibrate each set of values, and not once in the analysis */
    id->ICNTL(13) = 1; /* ScaLAPACK would miss the null pivots of the root */
    id->ICNTL(14) = m->relaxation;
    id->ICNTL(15) = plan.node_size > 1 ? -plan.node_size : 0;
    id->ICNTL(24) = 1;
    id->CNTL(3) = -NULL_PIVOT;
    id->ICNTL(28) = 1; /* a sequential analysis, which alone can match */
    id->KEEP(197) = 1; /* amalgamate tiny fronts, which halves the time of 2-D problems */
}

Status mumps_analyse(const Triplets *a, MumpsPlan plan, Mumps **out, Error *err)
{
    Status rc = STATUS_OK;
    const Team *team = a->a->team;
    const double kept_bytes = 64.0 * a->n, passing_bytes = 128.0 * a->n + 32.0 * (double)a->form.count;
    Mumps *m = NULL;
    rc = NEW_ARRAY(m, 1, err);
    if (m)
        *m = (Mumps){
            .triplets = a, .a = a->a, .takes_part = plan.distributed || !team->rank, .relaxation = FIRST_RELAXATION};
    TRY(team_agree(team, rc, err));
    TRY(charge(m, kept_bytes + (team->rank ? 0 : passing_bytes), kept_bytes + passing_bytes, "analysis", err));
    TRY(begin(m, plan.distributed, err));
    set_controls(m, plan);
    SCOTCH_randomReset();
    call_and_share(m, JOB_ANALYSE);
    if (m->outcome.error == STRUCTURALLY_SINGULAR) {
        m->id.ICNTL(6) = MATCHING_NONE;
        m->id.ICNTL(12) = 1;
        call_and_share(m, JOB_ANALYSE);
    }
    TRY(status_of(m, "analysis", err));
    TRY(charge(m, kept_bytes, kept_bytes, "analysis", err));
    m->cost = m->outcome.cost;
    m->own_bytes = 1e6 * m->id.INFO(15);
    *out = m;
    m = NULL;
done:
    mumps_destroy(&m);
    return rc;
}

void mumps_destroy(Mumps **mumps)
{
    Mumps *m = *mumps;
    if (!m)
        return;
    if (m->has_begun) {
        call(m, JOB_END);
        instances -= m->takes_part;
    }
    meter_give_back(MEMORY_HOST, m->charged);
    free(m);
    *mumps = NULL;
}

DirectCost mumps_cost(const Mumps *m) { return m->cost; }

static bool is_short_of_workspace(int error)
{
    return error == -8 || error == -9 || error == -14 || error == -17 || error == -20;
}

Status mumps_factor(Mumps *m, bool *is_short, Error *err)
{
    Status rc = STATUS_OK;
    const double growth = (100.0 + m->relaxation) / (100 + FIRST_RELAXATION);
    TRY(charge(m, growth * m->own_bytes, growth * m->cost.bytes, "factorisation", err));
    m->id.ICNTL(14) = m->relaxation;
    call_and_share(m, JOB_FACTOR);
    *is_short = is_short_of_workspace(m->outcome.error) && m->relaxation < MAX_RELAXATION;
    if (*is_short)
        m->relaxation = 2 * m->relaxation + 100;
    else
        TRY(status_of(m, "factorisation", err));
done:
    return rc;
}

int mumps_null_pivots(const Mumps *m) { return m->outcome.null_pivots; }

void mumps_solve(Mumps *m, double *x)
{
    m->id.rhs = x;
    call(m, JOB_SOLVE);
    if (m->takes_part && m->id.INFOG(1) < 0)
        backend_fail(m->a->backend, BACKEND_NO_MEMORY, "direct: out of host memory in a solve (MUMPS's error %d, %d)",
                     m->id.INFOG(1), m->id.INFOG(2));
}
