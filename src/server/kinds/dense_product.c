/* The jobs that multiply. The job's matrix is A if the result goes to the client, and otherwise the result. */
#include "kernels/clock.h"
#include "src/server/kinds/dense.h"
#include "src/system/product_copy.h"

#include <float.h>
#include <math.h>

static bool check_scalars(const Kd__Multiply *given, NumberType type, Fault *fault)
{
    const double largest = numbers_are_fp32(type) ? FLT_MAX : DBL_MAX;
    return (fabs(given->alpha) <= largest && fabs(given->beta) <= largest) ||
           refuse(fault, NOT_FINITE, "alpha is %g and beta is %g, but both must be finite in the matrix's precision",
                  given->alpha, given->beta);
}

static bool declare_product(Job *job, Command *head, const MatrixRecord *a, const Kd__Multiply *given,
                            const Kd__DenseArray *c, Fault *fault)
{
    DenseCommand *command = DETAILS(DenseCommand, &head->details);
    const DenseShape *shape = &command->a.shape;
    if (!declare_dense_job(job, head, a, fault) || !check_scalars(given, shape->type, fault))
        return false;
    const bool plain = command->form == FORM_PLAIN;
    if (!plain && a->type != OBJECT_DENSE)
        return refuse(fault, INPUT,
                      "a sparse matrix's products take no option transpose; upload the transposed matrix");
    command->alpha = given->alpha;
    command->beta = given->beta;
    const Expectation b = {"B", KD__ROLE__RIGHT_HAND_SIDE, plain ? shape->columns : shape->rows, .like_a = !plain,
                           .may_be_resident = true};
    if (!declare_dense_argument(job, head, a, given->b, b, fault))
        return false;
    const Expectation result = {
        "C",   KD__ROLE__SOLUTION, plain ? shape->rows : shape->columns, command->in.shape.columns,
        plain, job->kind->changes};
    if (!declare_dense_argument(job, head, a, c, result, fault))
        return false;
    if (given->beta != 0)
        head->arrays[KD__ROLE__GUESS] = head->arrays[KD__ROLE__SOLUTION];
    need_dense_memory(job, shape, job->kind->changes ? 0 : dense_bytes(&command->out.shape));
    return true;
}

static Status multiply(Work *work, DenseWork *w, DenseMatrix *a)
{
    const DenseCommand *command = dense_command(work);
    DenseProduct product = {.alpha = command->alpha, .beta = command->beta, .form = command->form};
    const double start = clock_seconds();
    Status rc;
    const System *system = work->resident ? work->resident->system : NULL;
    if (system) {
        TRY(system_product_copy(system, w, &command->a.shape, &a));
        set_dense_object(work, a);
    }
    product.b = find_dense_operand(work, KD__ROLE__RIGHT_HAND_SIDE);
    product.c = find_dense_operand(work, KD__ROLE__GUESS);
    product.result = find_dense_operand(work, KD__ROLE__SOLUTION);
    TRY(system ? system_multiply(system, w, a, &product) : dense_multiply(w, a, &product));
    work->task->report->solve_seconds = clock_seconds() - start;
    report_dense_job(work, w, team_total(w->team, a->sparse != NULL) ? "sparse product" : "product", a->shape.ranks);
done:
    return rc;
}

static Status run_multiply(Work *work) { return run_dense(work, multiply); }

static bool declare_multiply(Registry *registry, Job *job, Command *head, Fault *fault)
{
    (void)registry;
    const Kd__Multiply *given = member_job(job, 0)->multiply;
    return declare_product(job, head, job->record, given, given->c, fault);
}

const JobKind kind_multiply = {.objects = OBJECT_DENSE | OBJECT_RECTANGULAR | OBJECT_SPARSE,
                               .declare = declare_multiply,
                               .lay_out = lay_out_dense,
                               .fetch_operand = fetch_dense_operand,
                               .run = run_multiply};

static bool declare_multiply_into(Registry *registry, Job *job, Command *head, Fault *fault)
{
    const Kd__Multiply *given = member_job(job, 0)->multiply_into;
    const MatrixRecord *a = declare_operand(job, given->a, "multiply with", fault);
    Kd__DenseArray c = KD__DENSE_ARRAY__INIT;
    c.matrix = job->record->id;
    if (a && !(a->type & (OBJECT_DENSE | OBJECT_RECTANGULAR)))
        return refuse(fault, INPUT, "a resident product needs a dense matrix or a sparse matrix for products, not a %s",
                      object_type_name(a->type));
    if (!a || !declare_product(job, head, a, given, &c, fault) || !declare_on_operands(registry, job, fault))
        return false;
    DenseCommand *command = DETAILS(DenseCommand, &head->details);
    const int shift = job->record->first_rank - job->operand_ranks.first;
    command->a.shape.home += shift;
    command->in.shape.home += shift;
    command->out.shape.home += shift;
    job->need.first_rank += shift;
    return true;
}

const JobKind kind_multiply_into = {.objects = OBJECT_DENSE,
                                    .changes = true,
                                    .declare = declare_multiply_into,
                                    .lay_out = lay_out_dense,
                                    .run = run_multiply};
