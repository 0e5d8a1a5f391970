/* How a solve ended. Not converging is a result, not an error. A report travels between ranks, so each pointer in it
 * needs a line in src/server/rank/link.c. */
#ifndef SYSTEM_REPORT_H
#define SYSTEM_REPORT_H

#include "src/krylov/options.h"

#include <stdbool.h>
#include <stdint.h>

/* "converged", "max_iterations" and so on. */
const char *stop_reason_name(StopReason reason);

/* No other method or preconditioner would improve on x. */
static inline bool is_final(StopReason reason)
{
    return reason == REASON_CONVERGED || reason == REASON_INCONSISTENT || reason == REASON_ROUNDING;
}

enum { MAX_RECORDED_FALLBACKS = 32 };

/* After how many iterations `auto` went on with which solver. The names are static strings. */
typedef struct {
    int count;
    int64_t iterations[MAX_RECORDED_FALLBACKS];
    const char *methods[MAX_RECORDED_FALLBACKS], *pcs[MAX_RECORDED_FALLBACKS];
} FallbackHistory;

/* One right-hand side. The norms are recomputed from the operator. */
typedef struct {
    StopReason reason;
    bool succeeded;
    int64_t iterations;
    double residual_norm, relative_residual;
    double *history; /* with history=true: the method's relative residual at the start and after each iteration */
    int64_t history_length, history_bytes; /* the bytes are metered until the solve ends */
    FallbackHistory *fallbacks;            /* with history=true, once there has been one */
} ColumnResult;

/* At the present iteration. Without memory for it, the notes alone tell of it. */
void result_record_fallback(ColumnResult *result, const char *method, const char *pc);

/* Sets the reason, and whether it counts as a success. */
void result_conclude(ColumnResult *result, StopReason reason, const Tolerance *tolerance);

enum { MAX_NOTES = 20, MAX_NOTE = 320, MAX_VIEW = 2048 };

typedef struct {
    const char *method, *pc, *device, *kernels; /* static strings: what really ran, never "auto" */
    int ranks;
    bool pc_reused;           /* no set-up ran for this solve */
    bool pc_stale;            /* the preconditioner comes from earlier values */
    int64_t synchronisations; /* the most that a rank made */
    int64_t analyses;         /* how often this matrix's preconditioners have had their pattern analysed, in all */
    double analysis_seconds, setup_seconds, solve_seconds; /* setup includes analysis */
    int64_t device_bytes;                                  /* the most that a rank's back end held, for all matrices */
    int64_t halo_rows, halo_neighbours;                    /* the most of any rank */
    int amg_levels;                                        /* 0 without multigrid */
    double amg_operator_complexity;
    int cpr_pressure_index; /* with multigrid: -1 without CPR */

    char notes[MAX_NOTES][MAX_NOTE]; /* each fallback */
    bool is_standing[MAX_NOTES];
    int note_count;
    char view[MAX_VIEW]; /* with view=true: the tree of the last solver that ran */

    ColumnResult *columns;
    int column_count;
} SolveReport;

void report_note(SolveReport *report, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a note that may hold from one solve to the next, and says nothing about x. */
void report_standing_note(SolveReport *report, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Hashes of the notes that held for a matrix's last solve. */
typedef struct {
    int count;
    uint64_t hashes[MAX_NOTES];
} LastNotes;

/* Removes the standing notes that are among those, unless a column has failed. Then it remembers this solve's. */
void report_drop_repeated_notes(SolveReport *report, LastNotes *last);

/* The note for a result that rounding has decided, if it is one. */
void report_rounding(SolveReport *report, const ColumnResult *result, bool is_singular, bool in_fp32);

/* Frees what the report points to. Accepts a zeroed report. */
void report_clear(SolveReport *report);

#endif
