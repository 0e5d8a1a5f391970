#include "src/system/nested_options.h"

#include <string.h>

static bool lies_within(const Option *row, size_t first, size_t size)
{
    return row->offset >= first && row->offset < first + size;
}

/* An inner solve works on scaled vectors, so an absolute tolerance would mean nothing to it. */
static bool is_for_children(const Option *row)
{
    return lies_within(row, offsetof(Options, solver), sizeof(SolverOptions)) &&
           row->offset != offsetof(Options, solver.krylov.tolerance.atol);
}

static bool is_of_preconditioner(const Option *row)
{
    return lies_within(row, offsetof(Options, solver.pc), sizeof(PrecondOptions));
}

static char *field_of(const SolverOptions *solver, const Option *row)
{
    return (char *)solver + (row->offset - offsetof(Options, solver));
}

static OptionSet bit_of(const Option *row) { return (OptionSet)1 << (row - option_table); }

/* The slot with whose prefix the key begins, or NO_SLOT. */
static int slot_of(const char *key)
{
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        const size_t length = strlen(child_slots[slot].prefix);
        if (strncmp(key, child_slots[slot].prefix, length) == 0 && (!key[length] || key[length] == '.'))
            return slot;
    }
    return NO_SLOT;
}

typedef struct {
    const char *typed;
    char name[OPTION_NAME_CAPACITY];
    int distance;
} Suggestion;

static void consider(Suggestion *best, const char *slot, const char *row)
{
    char name[OPTION_NAME_CAPACITY];
    snprintf(name, sizeof name, "%s%s%s", slot, *slot && *row ? "." : "", row);
    const int distance = edit_distance(name, best->typed);
    if (*best->name && distance >= best->distance)
        return;
    memcpy(best->name, name, sizeof name);
    best->distance = distance;
}

/* `rest` follows the valid prefixes. It may be a misspelt option, or begin with a misspelt prefix. */
static Status refuse_key(const char *key, const char *rest, Error *err)
{
    Suggestion best = {.typed = rest};
    for (const Option *row = option_table; row->name; row++)
        if (rest == key || is_for_children(row))
            consider(&best, "", row->name);
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        consider(&best, child_slots[slot].prefix, "");
        for (const Option *row = option_table; row->name; row++)
            if (is_for_children(row))
                consider(&best, child_slots[slot].prefix, row->name);
    }
    const int known = (int)(rest - key);
    return fail(err, STATUS_BAD_INPUT, "unknown option '%.*s%.63s'; the closest is '%.*s%s'", known, key, rest, known,
                key, best.name);
}

/* Moves `*node` to its child in that slot, which is created if it is new. */
static Status descend(SolverTree *tree, int *node, int slot, const char *key, Error *err)
{
    int child = solver_tree_child(tree, *node, slot);
    if (child < 0 && tree->count == MAX_SOLVER_NODES)
        return fail(err, STATUS_BAD_INPUT, "option '%.120s' makes more than %d solvers", key, MAX_SOLVER_NODES);
    if (child < 0) {
        Options defaults = {0};
        options_set_defaults(option_table, &defaults);
        child = tree->count++;
        tree->nodes[child] = (SolverNode){*node, slot, defaults.solver};
    }
    *node = child;
    return STATUS_OK;
}

Status options_set_nested(void *all, const char *key, const char *text, Error *err)
{
    Options *options = all;
    NestedOptions *nested = &options->nested;
    const char *rest = key;
    int node = 0;
    Status rc = STATUS_OK;
    for (int slot, depth = 1; (slot = slot_of(rest)) != NO_SLOT; depth++) {
        if (depth > MAX_SOLVER_DEPTH)
            return fail(err, STATUS_BAD_INPUT, "option '%.120s' nests solvers more than %d deep", key,
                        MAX_SOLVER_DEPTH);
        TRY(descend(&nested->tree, &node, slot, key, err));
        rest += strlen(child_slots[slot].prefix);
        rest = *rest ? rest + 1 : "pc"; /* a slot alone names its preconditioner */
    }
    const Option *row = option_find(option_table, rest);
    if (!row || (node && !is_for_children(row)))
        return refuse_key(key, rest, err);
    if (!node)
        return option_store(row, key, text, (char *)options + row->offset, err);
    TRY(option_store(row, key, text, field_of(&nested->tree.nodes[node].options, row), err));
    nested->given[node] |= bit_of(row);
done:
    return rc;
}

SolverTree options_tree(const Options *options)
{
    SolverTree tree = options->nested.tree;
    tree.nodes[0] = (SolverNode){-1, NO_SLOT, options->solver};
    for (int node = 1; node < tree.count; node++) {
        SolverOptions *own = &tree.nodes[node].options;
        SolverOptions resolved = {own->krylov, tree.nodes[tree.nodes[node].parent].options.pc};
        resolved.pc.kind = own->pc.kind;
        for (const Option *row = option_table; row->name; row++)
            if (options->nested.given[node] & bit_of(row))
                memcpy(field_of(&resolved, row), field_of(own, row), option_size(row));
        if (resolved.krylov.method == METHOD_INDEX(method_lu) && resolved.pc.kind == PRECOND_AUTO)
            resolved.pc.kind = PRECOND_INDEX(precond_lu);
        *own = resolved;
    }
    return tree;
}

static bool same_node(const SolverNode *a, const SolverNode *b)
{
    bool same =
        a->parent == b->parent && a->slot == b->slot && a->options.pc.lu_tolerance == b->options.pc.lu_tolerance;
    for (const Option *row = option_table; same && row->name; row++)
        if (a->parent < 0 ? is_of_preconditioner(row) : is_for_children(row))
            same = memcmp(field_of(&a->options, row), field_of(&b->options, row), option_size(row)) == 0;
    return same;
}

bool options_same_preconditioner(const Options *options, const SolverTree *tree)
{
    const SolverTree wanted = options_tree(options);
    bool same = wanted.count == tree->count;
    for (int node = 0; same && node < wanted.count; node++)
        same = same_node(&wanted.nodes[node], &tree->nodes[node]);
    return same;
}

/* CPR runs multigrid itself, and not as a child. */
static bool has_slot(int kind, int slot)
{
    const int owner = child_slots[slot].owner;
    return owner == kind || (owner == PRECOND_INDEX(precond_amg) && kind == PRECOND_INDEX(precond_cpr));
}

/* Whether a preconditioner of that kind at the root would lead to this node. */
static bool is_reached(const SolverTree *tree, int node, int root_kind)
{
    const SolverNode *own = &tree->nodes[node], *parent = &tree->nodes[own->parent];
    if (!own->parent)
        return has_slot(root_kind, own->slot);
    const int kind =
        parent->options.pc.kind == PRECOND_AUTO ? child_slots[parent->slot].default_kind : parent->options.pc.kind;
    return has_slot(kind, own->slot) && is_reached(tree, own->parent, root_kind);
}

bool options_name_child(const Options *options, int kind)
{
    const NestedOptions *nested = &options->nested;
    const OptionSet choices = bit_of(option_find(option_table, "pc")) | bit_of(option_find(option_table, "method"));
    bool named = options_name_inner_method(options, kind);
    for (int node = 1; node < nested->tree.count; node++)
        named |= is_reached(&nested->tree, node, kind) &&
                 (nested->given[node] & ~choices || nested->tree.nodes[node].options.pc.kind != PRECOND_AUTO);
    return named;
}

bool options_name_inner_method(const Options *options, int kind)
{
    const SolverTree *tree = &options->nested.tree;
    bool named = false;
    for (int node = 1; node < tree->count; node++)
        named |= is_reached(tree, node, kind) && tree->nodes[node].options.krylov.method != METHOD_AUTO;
    return named;
}
