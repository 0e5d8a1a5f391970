#include "src/precond/precond.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PRECOND_ENTRY(name, ops) {name, &(ops)},

/* In the order of PRECOND_CHOICES. */
static const struct {
    const char *name;
    const PrecondOps *ops;
} registry[] = {{"auto", NULL}, PRECONDITIONERS(PRECOND_ENTRY)};

const char *precond_name(int kind) { return registry[kind].name; }

static Status analyse(Precond *pc, Error *err)
{
    const Status rc = pc->ops->analyse(pc, err);
    return rc == STATUS_OK ? team_check(pc->a->team, pc->a->backend, err) : rc;
}

Status precond_create(const Matrix *a, const PrecondOptions *options, Precond **out, Error *err)
{
    Status rc = STATUS_OK;
    Precond *pc = NULL;
    TRY(team_agree(a->team, NEW_ARRAY(pc, 1, err), err));
    *pc = (Precond){.ops = registry[options->kind].ops,
                    .name = registry[options->kind].name,
                    .options = *options,
                    .a = a,
                    .fp32 = options->precision == PRECISION_FP32};
    if (a->matrix_free && !pc->ops->diagonal_suffices) {
        TRY(a->matrix_free->approximate(a, &pc->approximation, err));
        pc->matrix_free = a;
        pc->a = pc->approximation;
    }
    TRY(analyse(pc, err));
    *out = pc;
    pc = NULL;
done:
    precond_destroy(&pc);
    return rc;
}

void precond_destroy(Precond **pc)
{
    if (*pc && (*pc)->state)
        (*pc)->ops->release(*pc);
    if (*pc)
        matrix_destroy(&(*pc)->approximation);
    free(*pc);
    *pc = NULL;
}

static bool amg_matches(const AmgOptions *a, const AmgOptions *b)
{
    return a->threshold == b->threshold && a->weights == b->weights && a->sweeps == b->sweeps &&
           a->rank_rows == b->rank_rows && a->structure == b->structure;
}

bool precond_matches(const Precond *pc, const PrecondOptions *options)
{
    const PrecondOptions *own = &pc->options;
    return own->kind == options->kind && own->kernels == options->kernels && own->precision == options->precision &&
           own->schedule == options->schedule && own->patience == options->patience && own->sweeps == options->sweeps &&
           own->subdomain_rows == options->subdomain_rows && own->relaxation == options->relaxation &&
           own->overlap == options->overlap && own->degree == options->degree &&
           own->lu_tolerance == options->lu_tolerance && amg_matches(&own->amg, &options->amg) &&
           own->cpr.pressure_index == options->cpr.pressure_index && own->cpr.second_stage == options->cpr.second_stage;
}

Status precond_setup(Precond *pc, Error *err)
{
    const Matrix *a = pc->matrix_free;
    if (a && a->matrix_free->approximate(a, &pc->approximation, err) != STATUS_OK)
        return err->status;
    pc->note[0] = '\0';
    if (pc->options.precision == PRECISION_FP32 && !pc->fp32)
        precond_note(pc, "earlier values were out of fp32's range, so the preconditioner stays in fp64");
    return pc->ops->setup(pc, err);
}

void precond_note(Precond *pc, const char *text)
{
    const size_t used = strlen(pc->note);
    snprintf(pc->note + used, sizeof pc->note - used, "%s%s", used ? "; " : "", text);
}

Status precond_keep_range(Precond *pc, const SetupOutcome *outcome, Error *err)
{
    if (!pc->fp32 || !team_total(pc->a->team, outcome->exceeds_fp32))
        return STATUS_OK;
    pc->ops->release(pc);
    pc->state = NULL;
    pc->fp32 = false;
    pc->note[0] = '\0';
    precond_note(pc, "the preconditioner is stored in fp64, because its numbers are out of fp32's range");
    const Status rc = analyse(pc, err);
    return rc == STATUS_OK ? pc->ops->setup(pc, err) : rc;
}
