#include "src/system/options.h"

#include "src/system/nested_options.h"

static Status pair_with_lu(Options *options, Error *err)
{
    if (options->solver.krylov.method != METHOD_INDEX(method_lu) ||
        options->solver.pc.kind == PRECOND_INDEX(precond_direct))
        return STATUS_OK;
    if (options->solver.pc.kind != PRECOND_AUTO && options->solver.pc.kind != PRECOND_INDEX(precond_lu))
        return fail(err, STATUS_BAD_INPUT, "method=lu takes no pc=%s; give pc=direct or pc=auto",
                    precond_name(options->solver.pc.kind));
    options->solver.pc.kind = PRECOND_INDEX(precond_lu);
    return STATUS_OK;
}

/* A tolerance counts as named even if it is given its default value, so NaN marks those that `text` leaves alone. */
static Status parse(const char *text, Options *options, Error *err)
{
    const Tolerance before = options->solver.krylov.tolerance;
    Tolerance *now = &options->solver.krylov.tolerance;
    now->rtol = now->atol = NAN;
    const Status rc = options_parse(text, options_set_nested, options, err);
    *now = (Tolerance){.rtol = isnan(now->rtol) ? before.rtol : now->rtol,
                       .atol = isnan(now->atol) ? before.atol : now->atol,
                       .is_named = before.is_named || !isnan(now->rtol) || !isnan(now->atol)};
    return rc;
}

Status options_for_matrix(const char *text, Options *options, Error *err)
{
    *options = (Options){.nested.tree.count = 1};
    options_set_defaults(option_table, options);
    return parse(text, options, err);
}

Status options_for_solve(const Options *of_matrix, const char *text, Options *options, Error *err)
{
    *options = *of_matrix;
    const Status rc = parse(text, options, err);
    options->solver.pc.transposed = options->transpose;
    const char *changed = NULL;
    if (options->ranks != of_matrix->ranks)
        changed = "ranks";
    if (options->partition != of_matrix->partition)
        changed = "partition";
    if (options->device != of_matrix->device)
        changed = "device";
    if (rc == STATUS_OK && changed)
        return fail(err, STATUS_BAD_INPUT, "option %s is fixed when the matrix is created; give it there", changed);
    return rc == STATUS_OK ? pair_with_lu(options, err) : rc;
}

void options_print_all(FILE *out)
{
    options_print(option_table, out);
    for (const ChildSlot *slot = child_slots; slot < child_slots + SLOT_COUNT; slot++) {
        fprintf(out, "| `%s` | auto | those of pc | %s; `auto` ", slot->prefix, slot->role);
        if (slot->default_kind == PRECOND_AUTO)
            fputs("chooses from its matrix", out);
        else
            fprintf(out, "is `%s`", precond_name(slot->default_kind));
        fputs(". It is also the prefix of that solver's own options. |\n", out);
    }
}
