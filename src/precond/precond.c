#include "src/precond/precond.h"

#include "kernels/clock.h"
#include "src/matrix/nodes.h"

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

bool precond_kind_has(int kind, unsigned flag) { return registry[kind].ops->flags & flag; }

#define SLOT_ENTRY(prefix, slot, owner, usual, role) {prefix, role, PRECOND_INDEX(owner), PRECOND_INDEX(usual)},
const ChildSlot child_slots[SLOT_COUNT] = {CHILD_SLOTS(SLOT_ENTRY)};

int solver_tree_child(const SolverTree *tree, int parent, int slot)
{
    for (int node = 1; node < tree->count; node++)
        if (tree->nodes[node].parent == parent && tree->nodes[node].slot == slot)
            return node;
    return -1;
}

#define FOR_CHILDREN(child, pc) for (Precond * (child) = (pc)->first_child; (child); (child) = (child)->next_sibling)

static Status analyse(Precond *pc, Error *err)
{
    const double start = clock_seconds();
    Status rc = pc->ops->analyse(pc, err);
    if (rc == STATUS_OK)
        rc = team_check(pc->a->team, pc->a->backend, err);
    pc->times.analysis_seconds = clock_seconds() - start;
    return rc;
}

void precond_drop_children_on(Precond *parent, const Matrix *a)
{
    for (Precond **link = &parent->first_child; *link;) {
        Precond *child = *link;
        if (a && (child->scalar ? child->scalar : child->a) != a) {
            link = &child->next_sibling;
            continue;
        }
        *link = child->next_sibling;
        precond_destroy(&child);
    }
}

/* Undoes the analysis. */
static void release(Precond *pc)
{
    precond_drop_children(pc);
    if (pc->state)
        pc->ops->release(pc);
    pc->state = NULL;
}

static Status group_nodes(Precond *pc, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = pc->a;
    int size;
    TRY(find_node_size(a, &size, err));
    if (size > 1)
        TRY(distribution_of_nodes(a->rows, size, &pc->nodes, err));
    if (!pc->nodes)
        return STATUS_OK;
    TRY(matrix_copy(a, a->backend, pc->nodes, false, &pc->approximation, err));
    pc->scalar = a;
    pc->a = pc->approximation;
done:
    return rc;
}

/* `draft` has the matrix, the options and the place in the tree; and `ops`, unless the options name them. */
static Status create(Precond draft, Precond **out, Error *err)
{
    Status rc = STATUS_OK;
    const Matrix *a = draft.a;
    Precond *pc = NULL;
    TRY(team_agree(a->team, NEW_ARRAY(pc, 1, err), err));
    *pc = draft;
    pc->fp32 = pc->options.precision == PRECISION_FP32;
    if (!pc->ops) {
        pc->ops = registry[pc->options.kind].ops;
        pc->name = registry[pc->options.kind].name;
    }
    if (!pc->parent) {
        pc->tree = NULL;
        TRY(team_agree(a->team, NEW_ARRAY(pc->tree, 1, err), err));
        *pc->tree = *draft.tree;
    }
    if (a->matrix_free && !(pc->ops->flags & PC_DIAGONAL_SUFFICES)) {
        TRY(a->matrix_free->approximate(a, &pc->approximation, err));
        pc->matrix_free = a;
        pc->a = pc->approximation;
    }
    if (!a->matrix_free && pc->ops->flags & PC_GROUPS_NODES)
        TRY(group_nodes(pc, err));
    TRY(analyse(pc, err));
    *out = pc;
    pc = NULL;
done:
    precond_destroy(&pc);
    return rc;
}

Status precond_create(const Matrix *a, const SolverTree *tree, Precond **out, Error *err)
{
    return create((Precond){.options = tree->nodes[0].options.pc, .a = a, .tree = (SolverTree *)tree, .slot = NO_SLOT},
                  out, err);
}

static Status add_child(Precond *parent, Precond draft, Precond **child, Error *err)
{
    Precond **last = &parent->first_child;
    while (*last)
        last = &(*last)->next_sibling;
    draft.parent = parent;
    draft.tree = parent->tree;
    draft.is_timed = parent->is_timed;
    const Status rc = create(draft, last, err);
    *child = *last;
    return rc;
}

bool precond_names_child(const Precond *parent, int slot)
{
    const int node = solver_tree_child(parent->tree, parent->node, slot);
    const SolverOptions *child = node < 0 ? NULL : &parent->tree->nodes[node].options;
    return child && (child->pc.kind != PRECOND_AUTO || child->krylov.method != METHOD_AUTO);
}

Status precond_add_child(Precond *parent, int slot, const Matrix *a, Precond **child, Error *err)
{
    return precond_add_child_or(parent, slot, child_slots[slot].default_kind, a, child, err);
}

Status precond_add_child_or(Precond *parent, int slot, int default_kind, const Matrix *a, Precond **child, Error *err)
{
    Precond draft = {
        .options = parent->options, .a = a, .node = solver_tree_child(parent->tree, parent->node, slot), .slot = slot};
    draft.options.kind = PRECOND_AUTO;
    if (draft.node >= 0) {
        draft.options = parent->tree->nodes[draft.node].options.pc;
        draft.krylov = parent->tree->nodes[draft.node].options.krylov;
    }
    if (draft.options.kind == PRECOND_AUTO)
        draft.options.kind = default_kind;
    if (draft.krylov.method != METHOD_AUTO) {
        draft.ops = &precond_inner_krylov;
        draft.name = method_name(draft.krylov.method);
    }
    return add_child(parent, draft, child, err);
}

Status precond_add_fixed_child(Precond *parent, int kind, const Matrix *a, Precond **child, Error *err)
{
    /* An inner method and its preconditioner are one node of the options. */
    const int node = parent->ops == &precond_inner_krylov ? parent->node : -1;
    Precond draft = {.options = parent->options, .a = a, .node = node, .slot = NO_SLOT};
    draft.options.kind = kind;
    return add_child(parent, draft, child, err);
}

void precond_destroy(Precond **pc)
{
    if (!*pc)
        return;
    release(*pc);
    matrix_destroy(&(*pc)->approximation);
    distribution_destroy(&(*pc)->nodes);
    if (!(*pc)->parent)
        free((*pc)->tree);
    free(*pc);
    *pc = NULL;
}

static Status run_numeric_phase(Precond *pc, Status (*phase)(Precond *, Error *), Error *err)
{
    const double start = clock_seconds();
    if (pc->scalar) /* a parent that writes its child's values need not count versions */
        pc->approximation->version = -1;
    const Matrix *original = pc->scalar ? pc->scalar : pc->matrix_free;
    if (original && matrix_copy(original, original->backend, pc->a->rows, false, &pc->approximation, err) != STATUS_OK)
        return err->status;
    pc->note[0] = '\0';
    if (pc->options.precision == PRECISION_FP32 && !pc->fp32)
        precond_note(pc, "earlier values were out of fp32's range, so the preconditioner stays in fp64");
    if (pc->parent && (pc->scalar ? pc->scalar : pc->a)->rows == pc->parent->a->rows)
        pc->auxiliary = pc->parent->auxiliary;
    const Status rc = phase(pc, err);
    if (rc == STATUS_OK && pc->parent && pc->note[0])
        precond_note(pc->parent, pc->note);
    pc->times.setup_seconds = clock_seconds() - start;
    return rc;
}

Status precond_setup(Precond *pc, Error *err) { return run_numeric_phase(pc, pc->ops->setup, err); }

Status precond_refresh(Precond *pc, Error *err) { return run_numeric_phase(pc, pc->ops->refresh, err); }

static void apply_to_one(Precond *pc, const double *r, double *z)
{
    if (pc->ops->apply_batch)
        pc->ops->apply_batch(pc, &(Batch){1, {r}, {z}});
    else
        pc->ops->apply(pc, r, z);
}

void precond_apply(Precond *pc, const double *r, double *z)
{
    Backend *backend = pc->a->backend;
    if (!pc->is_timed) {
        apply_to_one(pc, r, z);
        return;
    }
    backend->ops->wait(backend);
    const double start = clock_seconds();
    apply_to_one(pc, r, z);
    backend->ops->wait(backend);
    pc->times.apply_seconds += clock_seconds() - start;
    pc->times.applications++;
}

void precond_reserve_batch(Precond *pc, int capacity)
{
    if (pc->ops->reserve_batch)
        pc->ops->reserve_batch(pc, capacity);
}

void precond_apply_batch(Precond *pc, const Batch *batch)
{
    if (pc->ops->apply_batch && !pc->is_timed)
        pc->ops->apply_batch(pc, batch);
    else
        for (int c = 0; c < batch->count; c++)
            precond_apply(pc, batch->in[c], batch->out[c]);
}

bool precond_stalled(Precond *pc)
{
    bool stalled = pc->ops->stalled && pc->ops->stalled(pc);
    FOR_CHILDREN (child, pc)
        stalled |= precond_stalled(child);
    return stalled;
}

unsigned precond_tree_flags(const Precond *pc)
{
    unsigned flags = pc->ops->flags | pc->flags_on_any_rank;
    FOR_CHILDREN (child, pc)
        flags |= precond_tree_flags(child);
    return flags;
}

/* Not all of the vendor's calls can be captured. */
bool precond_is_capturable(const Precond *pc)
{
    bool capturable = !pc->is_timed && !(pc->ops->flags & PC_SYNCHRONISES) && pc->options.kernels != KERNELS_VENDOR;
    FOR_CHILDREN (child, pc)
        capturable &= precond_is_capturable(child);
    return capturable;
}

void precond_set_timing(Precond *pc, bool on)
{
    pc->is_timed = on;
    pc->times.apply_seconds = 0;
    pc->times.applications = 0;
    FOR_CHILDREN (child, pc)
        precond_set_timing(child, on);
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
    release(pc);
    pc->fp32 = false;
    pc->note[0] = '\0';
    precond_note(pc, "the preconditioner is stored in fp64, because its numbers are out of fp32's range");
    const Status rc = analyse(pc, err);
    return rc == STATUS_OK ? pc->ops->setup(pc, err) : rc;
}
