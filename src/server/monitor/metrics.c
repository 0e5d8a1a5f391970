#include "src/server/monitor/metrics.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LABELS = 3, LABEL_TEXT_BYTES = 512 };

typedef struct {
    const char *name, *type, *labels[MAX_LABELS + 1], *help;
} Family;

#define UNWRAP(...) __VA_ARGS__
#define FAMILY(constant, name, type, labels, help) {"krylovd_" name, #type, {UNWRAP labels}, help},
static const Family families[] = {METRICS(FAMILY)};

static const double DURATION_BOUNDS[] = {0.001, 0.01, 0.1, 1, 10, 100, 1000, INFINITY};
enum { BUCKETS = sizeof DURATION_BOUNDS / sizeof *DURATION_BOUNDS };

typedef struct TimeSeries TimeSeries;
struct TimeSeries {
    TimeSeries *next;
    double value;
    char labels[]; /* as they are printed */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool on;
static TimeSeries *lists[METRIC_COUNT];
static double duration_counts[BUCKETS], duration_sum;

/* Labels come from this program or its host, so characters that would need escaping are simply replaced. */
static void format_labels(const Family *family, const char *const *values, char text[LABEL_TEXT_BYTES])
{
    char *end = text;
    for (int i = 0; family->labels[i]; i++) {
        end += sprintf(end, "%c%s=\"", i ? ',' : '{', family->labels[i]);
        for (char *last = end + sprintf(end, "%.100s", values[i]); end < last; end++)
            if (*end < ' ' || *end > '~' || *end == '"' || *end == '\\')
                *end = '?';
        *end++ = '"';
    }
    stpcpy(end, end == text ? "" : "}");
}

static TimeSeries *find_or_add(Metric metric, const char *labels)
{
    TimeSeries **link = &lists[metric];
    while (*link && strcmp((*link)->labels, labels) != 0)
        link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof(TimeSeries) + strlen(labels) + 1)))
        stpcpy((*link)->labels, labels);
    return *link;
}

static void update(Metric metric, const char *const *labels, bool adds, double value)
{
    char text[LABEL_TEXT_BYTES];
    if (!on)
        return;
    format_labels(&families[metric], labels, text);
    pthread_mutex_lock(&lock);
    TimeSeries *series = on ? find_or_add(metric, text) : NULL;
    if (series)
        series->value = adds ? series->value + value : value;
    pthread_mutex_unlock(&lock);
}

void metric_add(Metric metric, const char *const *labels, double amount) { update(metric, labels, true, amount); }
void metric_set(Metric metric, const char *const *labels, double value) { update(metric, labels, false, value); }

void metric_observe_duration(double seconds)
{
    pthread_mutex_lock(&lock);
    duration_sum += seconds;
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        duration_counts[bucket] += seconds <= DURATION_BOUNDS[bucket];
    pthread_mutex_unlock(&lock);
}

void metrics_start(void)
{
    on = true;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (!families[metric].labels[0] && strcmp(families[metric].type, "counter") == 0)
            metric_add(metric, NULL, 0);
}

void metrics_stop(void)
{
    pthread_mutex_lock(&lock);
    on = false;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        for (TimeSeries *series; (series = lists[metric]); free(series))
            lists[metric] = series->next;
    pthread_mutex_unlock(&lock);
}

static void print_durations(FILE *out, const char *name)
{
    for (int bucket = 0; bucket < BUCKETS - 1; bucket++)
        fprintf(out, "%s_bucket{le=\"%g\"} %.0f\n", name, DURATION_BOUNDS[bucket], duration_counts[bucket]);
    const double count = duration_counts[BUCKETS - 1];
    fprintf(out, "%s_bucket{le=\"+Inf\"} %.0f\n%s_sum %.15g\n%s_count %.0f\n", name, count, name, duration_sum, name,
            count);
}

void metrics_print(FILE *out)
{
    pthread_mutex_lock(&lock);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        const Family *family = &families[metric];
        fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help, family->name, family->type);
        for (const TimeSeries *series = lists[metric]; series; series = series->next)
            fprintf(out, "%s%s %.15g\n", family->name, series->labels, series->value);
        if (metric == METRIC_DURATION)
            print_durations(out, family->name);
    }
    pthread_mutex_unlock(&lock);
}
