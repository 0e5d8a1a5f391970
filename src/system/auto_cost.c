#include "src/system/auto_cost.h"

#include <math.h>

/* Of one rank: bytes a second, and the latency of an SpMV with its preconditioner and reductions. */
static const double CPU_BANDWIDTH = 1e10, GPU_BANDWIDTH = 1.5e12;
static const double CPU_LATENCY = 2e-6, GPU_LATENCY = 1e-4, MPI_LATENCY = 2e-5;

/* Passes over a vector that go with each SpMV; GMRES reads its basis twice. */
enum { VECTOR_PASSES = 12 };

static double matrix_bytes(const Matrix *a)
{
    const double side = a->rows->block_size;
    return (double)a->local.blocks * (side * side * sizeof(double) + sizeof(int32_t));
}

double iteration_seconds(const Solve *solve, int method, double pc_bytes)
{
    const Matrix *a = solve->state->a;
    const bool has_basis = method != METHOD_INDEX(method_bicgstab) && method != METHOD_INDEX(method_cg);
    const double passes = VECTOR_PASSES + (has_basis ? restart_of(&solve->asked.solver.krylov) : 0);
    const double bytes =
        team_max(a->team, matrix_bytes(a) + pc_bytes + passes * sizeof(double) * (double)scalar_rows(a->rows));
    double seconds = CPU_LATENCY + bytes / CPU_BANDWIDTH;
    /* A small system gets the same choices on either device. */
    if (a->backend->is_gpu)
        seconds = fmin(seconds, GPU_LATENCY + bytes / GPU_BANDWIDTH);
    return (method == METHOD_INDEX(method_bicgstab) ? 2 : 1) * (seconds + (a->team->size > 1 ? MPI_LATENCY : 0));
}

double typical_iteration_seconds(const Solve *solve)
{
    return iteration_seconds(solve, METHOD_INDEX(method_bicgstab), matrix_bytes(solve->state->a));
}

static double seconds_with(const Solve *solve, const DirectCost *cost)
{
    const Matrix *a = solve->source->plain.a;
    const double side = client_block_size(a->rows);
    return direct_seconds((double)all_block_rows(a->rows) * side,
                          (double)team_total(a->team, a->local.blocks) * side * side * a->rows->parts, cost);
}

double least_direct_seconds(const Solve *solve) { return seconds_with(solve, &(DirectCost){0}); }

Status predicted_direct_seconds(Solve *solve, double *seconds, Error *err)
{
    DirectPrediction *known = &solve->state->direct;
    *seconds = INFINITY;
    if (solve->unbuildable[PRECOND_INDEX(precond_direct)] || least_direct_seconds(solve) > MAX_EARLY_DIRECT_SECONDS)
        return STATUS_OK;
    if (known->source_id != solve->source->id) {
        const Status rc = attempt_predict_direct(solve, &known->cost, err);
        if (rc != STATUS_OK) {
            solve->unbuildable[PRECOND_INDEX(precond_direct)] = true;
            if (rc != STATUS_NO_MEMORY && rc != STATUS_PRECONDITIONER)
                return rc;
            report_note(solve->report, "auto goes without pc=direct (%.250s)", err->message);
            return STATUS_OK;
        }
        known->source_id = solve->source->id;
    }
    *seconds = seconds_with(solve, &known->cost);
    return STATUS_OK;
}
