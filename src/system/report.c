#include "src/system/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *stop_reason_name(StopReason reason)
{
    static const char *const names[] = {
        [REASON_CONVERGED] = "converged",   [REASON_MAX_ITERATIONS] = "max_iterations",
        [REASON_BREAKDOWN] = "breakdown",   [REASON_STAGNATION] = "stagnation",
        [REASON_DIVERGED] = "diverged",     [REASON_INDEFINITE] = "indefinite",
        [REASON_NOT_FINITE] = "not_finite", [REASON_INCONSISTENT] = "inconsistent",
        [REASON_ROUNDING] = "rounding",
    };
    return names[reason];
}

void result_conclude(ColumnResult *result, StopReason reason, const Tolerance *tolerance)
{
    result->reason = reason;
    result->succeeded = reason == REASON_CONVERGED || (reason == REASON_ROUNDING && !tolerance->is_named);
}

void result_record_fallback(ColumnResult *result, const char *method, const char *pc)
{
    if (!result->fallbacks)
        result->fallbacks = calloc(1, sizeof *result->fallbacks);
    FallbackHistory *fallbacks = result->fallbacks;
    if (!fallbacks || fallbacks->count == MAX_RECORDED_FALLBACKS)
        return;
    fallbacks->iterations[fallbacks->count] = result->iterations;
    fallbacks->methods[fallbacks->count] = method;
    fallbacks->pcs[fallbacks->count++] = pc;
}

__attribute__((format(printf, 3, 0))) static void add_note(SolveReport *report, bool is_standing, const char *format,
                                                           va_list arguments)
{
    if (report->note_count == MAX_NOTES)
        return;
    char *note = report->notes[report->note_count];
    vsnprintf(note, MAX_NOTE, format, arguments);
    report->is_standing[report->note_count] = is_standing;
    for (int k = 0; k < report->note_count; k++)
        if (strcmp(report->notes[k], note) == 0)
            return;
    report->note_count += note[0] != '\0';
}

void report_note(SolveReport *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_note(report, false, format, arguments);
    va_end(arguments);
}

void report_standing_note(SolveReport *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_note(report, true, format, arguments);
    va_end(arguments);
}

static uint64_t hash_of(const char *text)
{
    uint64_t hash = 0;
    for (; *text; text++)
        hash = 257 * hash + (unsigned char)*text;
    return hash;
}

void report_drop_repeated_notes(SolveReport *report, LastNotes *last)
{
    LastNotes now = {.count = report->note_count};
    bool has_failed = false;
    for (int column = 0; column < report->column_count; column++)
        has_failed |= !report->columns[column].succeeded;
    report->note_count = 0;
    for (int k = 0; k < now.count; k++) {
        bool is_repeated = false;
        now.hashes[k] = hash_of(report->notes[k]);
        for (int j = 0; j < last->count; j++)
            is_repeated |= last->hashes[j] == now.hashes[k];
        if (has_failed || !is_repeated || !report->is_standing[k])
            memmove(report->notes[report->note_count++], report->notes[k], MAX_NOTE);
    }
    *last = now;
}

void report_rounding(SolveReport *report, const ColumnResult *result, bool is_singular, bool in_fp32)
{
    const char *precision = in_fp32 ? "fp32" : "fp64";
    const char *advice = in_fp32 ? ": use fp64, raise rtol, or give none" : ": raise rtol, or give none";
    if (is_singular)
        report_note(report,
                    "the matrix is singular to within rounding, or nearly so, and no x in %s solves the "
                    "system: check the matrix and b, or declare a null space",
                    precision);
    else if (result->reason == REASON_ROUNDING)
        report_note(report, "x is as accurate as %s allows, and rounding keeps its residual above the tolerance%s",
                    precision, result->succeeded ? "" : advice);
}

void report_clear(SolveReport *report)
{
    for (int k = 0; k < report->column_count; k++) {
        free(report->columns[k].history);
        free(report->columns[k].fallbacks);
    }
    free(report->columns);
    memset(report, 0, sizeof *report);
}
