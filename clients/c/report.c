#include "clients/c/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    kd_report report; /* first, so that the caller's pointer is this struct's */
    Kd__Reply *reply;
    kd_result results[]; /* followed by the pointers to them */
} OwnedReport;

typedef struct {
    kd_measurements list;
    Kd__Reply *reply;
    kd_measurement items[];
} OwnedMeasurements;

static void add_results(const Kd__Report *given, OwnedReport *owned)
{
    kd_report *report = &owned->report;
    const kd_result **pointers = (const kd_result **)(owned->results + given->n_results);
    report->results = pointers;
    for (size_t i = 0; i < given->n_results; i++) {
        const Kd__Result *result = given->results[i];
        const size_t fallbacks = result->n_fallback_iterations;
        const bool fallbacks_agree = result->n_fallback_methods == fallbacks && result->n_fallback_pcs == fallbacks;
        owned->results[i] = (kd_result){result->converged,
                                        result->reason,
                                        result->iterations,
                                        result->residual_norm,
                                        result->relative_residual,
                                        (int64_t)result->n_history,
                                        result->history,
                                        fallbacks_agree ? (int64_t)fallbacks : 0,
                                        result->fallback_iterations,
                                        (const char *const *)result->fallback_methods,
                                        (const char *const *)result->fallback_pcs};
        pointers[i] = &owned->results[i];
        if (report->converged && strcmp(result->reason, "converged") != 0) {
            report->converged = result->converged;
            report->reason = result->reason;
        }
        if (result->iterations > report->iterations)
            report->iterations = result->iterations;
        if (!(result->relative_residual <= report->relative_residual) && !isnan(report->relative_residual))
            report->relative_residual = result->relative_residual;
    }
}

static kd_status convergence_status(const Kd__Report *given)
{
    for (size_t i = 0; i < given->n_results; i++) {
        const Kd__Result *result = given->results[i];
        Fault fault;
        if (result->converged)
            continue;
        fault_set(&fault, KD__STATUS__NOT_CONVERGED,
                  "the solve did not converge: %s after %" PRId64 " iterations, at a relative residual of %.3g",
                  result->reason, result->iterations, result->relative_residual);
        return publish(&fault);
    }
    return KD_OK;
}

kd_status report_new(kd_request *request, kd_report **report)
{
    const Kd__Report *given = request->done->done->report;
    if (!report)
        return convergence_status(given);
    OwnedReport *owned = malloc(sizeof *owned + given->n_results * (sizeof(kd_result) + sizeof(void *)));
    if (!owned)
        return kd_set_last_error(KD_ERR_MEMORY, "out of memory for the report");
    owned->report = (kd_report){.converged = true,
                                .reason = "converged",
                                .result_count = (int64_t)given->n_results,
                                .method = given->method,
                                .pc = given->pc,
                                .device = given->device,
                                .kernels = given->kernels,
                                .ranks = given->ranks,
                                .pc_reused = given->pc_reused,
                                .pc_stale = given->pc_stale,
                                .analyses = given->analyses,
                                .synchronisations = given->synchronisations,
                                .device_bytes = given->device_bytes,
                                .halo_rows = given->halo_rows,
                                .halo_neighbours = given->halo_neighbours,
                                .amg_levels = given->multigrid ? given->multigrid->levels : 0,
                                .amg_operator_complexity = given->multigrid ? given->multigrid->operator_complexity : 0,
                                .cpr_pressure_index = given->multigrid ? given->multigrid->pressure_index : -1,
                                .upload_seconds = request->upload_seconds,
                                .assembly_seconds = request->assembly_seconds,
                                .analysis_seconds = given->analysis_seconds,
                                .setup_seconds = given->setup_seconds,
                                .solve_seconds = given->solve_seconds,
                                .total_seconds = request->seconds,
                                .view = given->view,
                                .note_count = (int64_t)given->n_notes,
                                .notes = (const char *const *)given->notes};
    add_results(given, owned);
    owned->reply = request->done;
    request->done = NULL;
    *report = &owned->report;
    return convergence_status(given);
}

void kd_report_free(kd_report **report)
{
    if (!report || !*report)
        return;
    kd__reply__free_unpacked(((OwnedReport *)*report)->reply, NULL);
    free(*report);
    *report = NULL;
}

kd_status measurements_new(kd_request *request, kd_measurements **measurements)
{
    const Kd__Done *done = request->done->done;
    OwnedMeasurements *owned = malloc(sizeof *owned + done->n_measurements * (sizeof(kd_measurement) + sizeof(void *)));
    if (!owned)
        return kd_set_last_error(KD_ERR_MEMORY, "out of memory for the measurements");
    const kd_measurement **pointers = (const kd_measurement **)(owned->items + done->n_measurements);
    for (size_t i = 0; i < done->n_measurements; i++) {
        const Kd__Measurement *given = done->measurements[i];
        owned->items[i] = (kd_measurement){given->name, given->seconds, given->bytes, given->error};
        pointers[i] = &owned->items[i];
    }
    owned->list = (kd_measurements){(int64_t)done->n_measurements, pointers};
    owned->reply = request->done;
    request->done = NULL;
    *measurements = &owned->list;
    return KD_OK;
}

void kd_measurements_free(kd_measurements **measurements)
{
    if (!measurements || !*measurements)
        return;
    kd__reply__free_unpacked(((OwnedMeasurements *)*measurements)->reply, NULL);
    free(*measurements);
    *measurements = NULL;
}
