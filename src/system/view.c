#include "src/system/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define APPEND(report, ...)                                                                                            \
    snprintf((report)->view + strlen((report)->view), sizeof(report)->view - strlen((report)->view), __VA_ARGS__)

static void view_node(SolveReport *report, const Precond *pc, int depth)
{
    const Matrix *a = pc->a;
    const int64_t block_size = client_block_size(a->rows);
    const int64_t nnz = team_total(a->team, a->local.blocks) * block_size * block_size;
    const double analysis = team_max(a->team, pc->times.analysis_seconds);
    const double setup = team_max(a->team, pc->times.setup_seconds);
    const double apply = team_max(a->team, pc->times.apply_seconds);
    APPEND(report, "%*s", 2 * depth, "");
    if (pc->slot != NO_SLOT)
        APPEND(report, "%s: ", child_slots[pc->slot].prefix);
    APPEND(report, "%s=%s, %" PRId64 " rows", pc->ops == &precond_inner_krylov ? "method" : "pc", pc->name,
           all_block_rows(a->rows) * block_size);
    if (!a->matrix_free)
        APPEND(report, ", %" PRId64 " nnz", nnz);
    if (pc->scalar)
        APPEND(report, ", nodes of %" PRId64, block_size);
    if (pc->multigrid.levels)
        APPEND(report, ", %d level%s", pc->multigrid.levels, pc->multigrid.levels == 1 ? "" : "s");
    APPEND(report, "; analysis %.3f ms, set-up %.3f ms, %" PRId64 " applications %.3f ms\n", 1e3 * analysis,
           1e3 * setup, pc->times.applications, 1e3 * apply);
    for (const Precond *child = pc->first_child; child; child = child->next_sibling)
        view_node(report, child, depth + 1);
}

void report_view(SolveReport *report, const Precond *pc, const char *method)
{
    report->view[0] = '\0';
    APPEND(report, "method=%s\n", method);
    view_node(report, pc, 1);
}
