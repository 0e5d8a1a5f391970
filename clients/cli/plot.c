#include "clients/cli/plot.h"

#include "clients/cli/outcome.h"
#include "clients/cli/output.h"
#include "clients/cli/svg.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

enum { WIDTH = 800, LEFT = 80, RIGHT = 770, TOP = 100, BOTTOM = 420, KEY_TOP = BOTTOM + 66, LINE = 20, PHASES = 6 };
enum { MAX_TITLE_BYTES = 70, MAX_LISTED_FALLBACKS = 12, MARK_SPACING = 40, MARKS = (RIGHT - LEFT) / MARK_SPACING + 1 };

/* Told apart with any colour vision. Further columns share the last. */
static const char *const COLOURS[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
                                      "#56b4e9", "#000000", "#882255", "#999999"};
enum { COLOUR_COUNT = sizeof COLOURS / sizeof *COLOURS };
static const char GRID[] = "#e5e5e5", DASHED[] = "stroke-dasharray='5 3'", THICK[] = "stroke-width='2'";

typedef struct {
    FILE *out;
    const kd_report *outcome;
    int64_t last;  /* iteration */
    int low, high; /* exponents of ten */
    bool has_zero; /* which the lower edge then stands for */
    int64_t listed_columns, listed_fallbacks;
} Plot;

static const char *colour_of(int64_t column) { return COLOURS[MIN(column, COLOUR_COUNT - 1)]; }
static double x_of(const Plot *p, int64_t iteration)
{
    return LEFT + (RIGHT - LEFT) * (double)iteration / (double)p->last;
}
static double y_of_exponent(const Plot *p, double e)
{
    return TOP + (BOTTOM - TOP) * (p->high - e) / (p->high - p->low);
}

/* Zero lies on the lower edge, and infinity and NaN on the upper one. */
static double y_of(const Plot *p, double residual)
{
    return y_of_exponent(p, fmax(p->low, fmin(p->high, log10(residual))));
}

static Plot lay_out(FILE *out, const kd_report *outcome)
{
    Plot p = {out, outcome, .last = MAX(outcome->iterations, 1)};
    double least = 1, most = 1;
    for (int64_t c = 0; c < outcome->result_count; c++) {
        const kd_result *result = outcome->results[c];
        for (int64_t k = 0; k <= result->history_length; k++) {
            const double residual = k < result->history_length ? result->history[k] : result->relative_residual;
            p.has_zero |= residual == 0;
            least = residual > 0 ? fmin(least, residual) : least;
            most = isfinite(residual) ? fmax(most, residual) : most;
        }
        p.listed_fallbacks = MIN(p.listed_fallbacks + result->fallback_count, MAX_LISTED_FALLBACKS);
    }
    p.low = (int)floor(log10(least) - 0.05) - p.has_zero;
    p.high = (int)ceil(log10(most) + 0.05);
    p.listed_columns = outcome->result_count > 1 ? MIN(outcome->result_count, COLOUR_COUNT) : 0;
    return p;
}

static void draw_heading(const Plot *p, const char *title)
{
    const kd_report *outcome = p->outcome;
    const char *shown = title + (strlen(title) > MAX_TITLE_BYTES ? strlen(title) - MAX_TITLE_BYTES : 0);
    while (shown > title && (*shown & 0xC0) == 0x80) /* inside a character */
        shown++;
    svg_text(p->out, WIDTH / 2.0, 24, "middle", "%s%s", shown > title ? "..." : "", shown);
    char ending[MAX_ENDING], worst[64] = "";
    describe_ending(ending, outcome->converged, outcome->reason, outcome->iterations, outcome->relative_residual);
    if (outcome->result_count > 1)
        snprintf(worst, sizeof worst, " (the worst of %" PRId64 " columns)", outcome->result_count);
    svg_text(p->out, WIDTH / 2.0, 24 + LINE, "middle", "%s%s", ending, worst);
    svg_text(p->out, WIDTH / 2.0, 24 + 2 * LINE, "middle", "%s with %s on %d %s rank%s", outcome->method, outcome->pc,
             outcome->ranks, outcome->device, outcome->ranks == 1 ? "" : "s");
}

/* 1, 2 or 5 times a power of ten, for at most ten steps. */
static int64_t tick_step(int64_t range)
{
    int64_t power = 1;
    while (range / 50 > power)
        power *= 10;
    return range <= 10 * power ? power : range <= 20 * power ? 2 * power : 5 * power;
}

static void draw_axes(const Plot *p)
{
    for (int64_t k = 0; k <= p->last; k += tick_step(p->last)) {
        svg_line(p->out, x_of(p, k), TOP, x_of(p, k), BOTTOM, GRID, "");
        svg_text(p->out, x_of(p, k), BOTTOM + 18, "middle", "%" PRId64, k);
    }
    if (p->has_zero)
        svg_text(p->out, LEFT - 8, BOTTOM + 4, "end", "0");
    for (int e = p->low; e <= p->high; e++) {
        if (e % tick_step(p->high - p->low) || (p->has_zero && y_of_exponent(p, e) > BOTTOM - 14))
            continue;
        svg_line(p->out, LEFT, y_of_exponent(p, e), RIGHT, y_of_exponent(p, e), GRID, "");
        svg_text(p->out, LEFT - 8, y_of_exponent(p, e) + 4, "end", e ? "1e%d" : "%d", e ? e : 1);
    }
    svg_rectangle(p->out, LEFT, TOP, RIGHT - LEFT, BOTTOM - TOP, "none", "black");
    svg_text(p->out, (LEFT + RIGHT) / 2.0, BOTTOM + 38, "middle", "iteration");
    fputs("<g transform='rotate(-90)'>", p->out);
    svg_text(p->out, -(TOP + BOTTOM) / 2.0, 20, "middle", "relative residual");
    fputs("</g>\n", p->out);
}

/* Of the iterations within one pixel, only the extremes show. The dot is the recomputed residual. */
static void draw_column(const Plot *p, int64_t column)
{
    const kd_result *result = p->outcome->results[column];
    fprintf(p->out, "<polyline fill='none' stroke='%s' stroke-width='1.5' stroke-linejoin='round' points='",
            colour_of(column));
    const int64_t span = 1 + p->last / (RIGHT - LEFT);
    for (int64_t first = 0; first < result->history_length; first += span) {
        int64_t least = first, most = first;
        for (int64_t k = first; k < MIN(first + span, result->history_length); k++) {
            least = result->history[k] < result->history[least] ? k : least;
            most = result->history[k] > result->history[most] ? k : most;
        }
        const int64_t shown[] = {MIN(least, most), MAX(least, most)};
        for (int i = 0; i < 1 + (least != most); i++)
            fprintf(p->out, "%.1f,%.1f ", x_of(p, shown[i]), y_of(p, result->history[shown[i]]));
    }
    fprintf(p->out, "'/>\n<circle cx='%.1f' cy='%.1f' r='4' fill='%s'/>\n", x_of(p, result->iterations),
            y_of(p, result->relative_residual), colour_of(column));
}

/* Each has a number, which the key explains. Close ones share a label. */
static void draw_fallbacks(const Plot *p, double key_top)
{
    struct {
        int64_t first, second, count;
        double x;
    } marks[MARKS] = {0};
    int64_t number = 0;
    for (int64_t c = 0; c < p->outcome->result_count; c++) {
        const kd_result *result = p->outcome->results[c];
        for (int64_t k = 0; k < result->fallback_count; k++) {
            const double x = x_of(p, MAX(0, MIN(result->fallback_iterations[k], p->last)));
            const double y = key_top + LINE * (double)number++;
            svg_line(p->out, x, TOP - 4, x, BOTTOM, colour_of(c), DASHED);
            int at = 0;
            while (marks[at].count && fabs(marks[at].x - x) >= MARK_SPACING)
                at++;
            marks[at].x = marks[at].count ? marks[at].x : x;
            *(marks[at].count++ ? &marks[at].second : &marks[at].first) = number;
            if (number > p->listed_fallbacks)
                continue;
            char where[40] = "";
            if (p->listed_columns)
                snprintf(where, sizeof where, "column %" PRId64 ", ", c + 1);
            svg_line(p->out, LEFT, y - 4, LEFT + 24, y - 4, colour_of(c), DASHED);
            svg_text(p->out, LEFT + 30, y, "start", "%" PRId64 ": %sat %" PRId64 ", fallback to %s with %s", number,
                     where, result->fallback_iterations[k], result->fallback_methods[k], result->fallback_pcs[k]);
        }
    }
    for (int at = 0; at < MARKS && marks[at].count; at++)
        if (marks[at].count == 1)
            svg_text(p->out, marks[at].x, TOP - 8, "middle", "%" PRId64, marks[at].first);
        else
            svg_text(p->out, marks[at].x, TOP - 8, "middle", "%" PRId64 "%s%" PRId64, marks[at].first,
                     marks[at].count == 2 ? "," : "..", marks[at].second);
}

static void draw_key(const Plot *p)
{
    for (int64_t c = 0; c < p->listed_columns; c++) {
        const int64_t row = c / 5;
        const double x = LEFT + 138.0 * (double)(c % 5), y = KEY_TOP + LINE * (double)row;
        svg_line(p->out, x, y - 4, x + 24, y - 4, colour_of(c), THICK);
        if (c < COLOUR_COUNT - 1)
            svg_text(p->out, x + 30, y, "start", "column %" PRId64, c + 1);
        else
            svg_text(p->out, x + 30, y, "start", "further columns");
    }
}

static void draw_times(const Plot *p, double top, ToolSeconds tool)
{
    static const char *const names[PHASES] = {"read", "connect", "upload", "set-up", "solve", "other"};
    const kd_report *outcome = p->outcome;
    double seconds[PHASES] = {
        tool.read, tool.connect, outcome->upload_seconds, outcome->setup_seconds, outcome->solve_seconds, tool.total};
    double longest = 1e-9;
    for (int i = 0; i < PHASES; i++) {
        if (i < PHASES - 1)
            seconds[PHASES - 1] = fmax(0, seconds[PHASES - 1] - seconds[i]);
        longest = fmax(longest, seconds[i]);
    }
    for (int i = 0; i < PHASES; i++) {
        const double y = top + LINE * i, length = (RIGHT - LEFT - 70) * fmax(0, seconds[i]) / longest;
        const bool is_short = seconds[i] < 0.9995;
        svg_text(p->out, LEFT - 8, y, "end", "%s", names[i]);
        svg_rectangle(p->out, LEFT, y - 12, length, LINE - 5, COLOURS[0], "none");
        svg_text(p->out, LEFT + length + 6, y, "start", seconds[i] < 999 ? "%.3g %s" : "%.0f %s",
                 seconds[i] * (is_short ? 1e3 : 1), is_short ? "ms" : "s");
    }
}

static void draw(FILE *out, const char *title, const kd_report *outcome, ToolSeconds seconds)
{
    const Plot p = lay_out(out, outcome);
    const int64_t key_lines = howmany(p.listed_columns, 5);
    const double fallbacks_top = KEY_TOP + LINE * (double)key_lines;
    const double times_top = fallbacks_top + LINE * (double)p.listed_fallbacks + 12;
    svg_begin(out, WIDTH, times_top + LINE * PHASES);
    draw_heading(&p, title);
    draw_axes(&p);
    draw_fallbacks(&p, fallbacks_top);
    for (int64_t c = outcome->result_count - 1; c >= 0; c--)
        draw_column(&p, c);
    draw_key(&p);
    draw_times(&p, times_top, seconds);
    svg_end(out);
}

bool plot_write(const char *path, const char *title, const kd_report *outcome, ToolSeconds seconds)
{
    Output output;
    bool ok = output_open(&output, path);
    if (ok)
        draw(output.file, title, outcome, seconds);
    ok = ok && output_close(&output) && output_commit(&output);
    output_discard(&output);
    return ok;
}
