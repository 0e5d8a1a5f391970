#include "src/server/monitor/log.h"

#include "proto/text.h"
#include "src/server/monitor/metrics.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BACKLOG_BYTES = 1 << 20, MAX_TEXT = 1200, LAST_LINES_SECONDS = 2 };

static char buffers[2][BACKLOG_BYTES]; /* one fills while the other is written */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    pthread_t thread;
    bool running;
    _Atomic LogFormat format;
    int filling;
    size_t size;
} backlog = {.lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER};

static void write_out(const char *bytes, size_t size)
{
    while (size > 0) {
        const ssize_t written = write(STDERR_FILENO, bytes, size);
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return;
        if (written < 0)
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, -1);
        bytes += written > 0 ? written : 0;
        size -= written > 0 ? (size_t)written : 0;
    }
}

static void *write_backlog(void *unused)
{
    pthread_mutex_lock(&backlog.lock);
    while (backlog.running || backlog.size > 0) {
        if (backlog.size == 0) {
            pthread_cond_wait(&backlog.filled, &backlog.lock);
            continue;
        }
        const char *lines = buffers[backlog.filling];
        const size_t size = backlog.size;
        backlog.filling ^= 1;
        backlog.size = 0;
        pthread_mutex_unlock(&backlog.lock);
        write_out(lines, size);
        pthread_mutex_lock(&backlog.lock);
    }
    pthread_mutex_unlock(&backlog.lock);
    return unused;
}

static void submit(const char *line, size_t size)
{
    pthread_mutex_lock(&backlog.lock);
    const bool queues = backlog.running, fits = size <= BACKLOG_BYTES - backlog.size;
    if (queues && fits) {
        memcpy(buffers[backlog.filling] + backlog.size, line, size);
        backlog.size += size;
    }
    pthread_mutex_unlock(&backlog.lock);
    if (!queues)
        write_out(line, size);
    else if (fits)
        pthread_cond_signal(&backlog.filled);
    else
        metric_add(METRIC_LOST_LOG_LINES, NULL, 1);
}

void log_start(LogFormat format)
{
    pthread_mutex_lock(&backlog.lock);
    backlog.format = format;
    backlog.running = pthread_create(&backlog.thread, NULL, write_backlog, NULL) == 0;
    pthread_mutex_unlock(&backlog.lock);
}

void log_stop(void)
{
    struct timespec deadline;
    pthread_mutex_lock(&backlog.lock);
    const bool was_running = backlog.running;
    backlog.running = false;
    backlog.format = LOG_TEXT;
    pthread_mutex_unlock(&backlog.lock);
    pthread_cond_signal(&backlog.filled);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LAST_LINES_SECONDS;
    if (was_running)
        pthread_timedjoin_np(backlog.thread, NULL, &deadline);
}

void log_put_text(json_t *record, const char *key, const char *text)
{
    char copy[MAX_TEXT];
    if (!text || !*text)
        return;
    snprintf(copy, sizeof copy, "%s", text);
    text_sanitize(copy, "\t\n\r\x1b"); /* JSON escapes these */
    json_object_set_new(record, key, json_string(copy));
}

void log_put_integer(json_t *record, const char *key, int64_t value)
{
    json_object_set_new(record, key, json_integer(value));
}

void log_put_real(json_t *record, const char *key, double value)
{
    json_object_set_new(record, key, isfinite(value) ? json_real(value) : json_null());
}

void log_put_number(json_t *record, const char *key, uint64_t number)
{
    if (number)
        log_put_integer(record, key, (int64_t)number);
}

json_t *log_record(void)
{
    struct timespec now;
    struct tm parts;
    char text[64];
    clock_gettime(CLOCK_REALTIME, &now);
    const size_t length = strftime(text, sizeof text, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    snprintf(text + length, sizeof text - length, ".%03ldZ", now.tv_nsec / 1000000);
    return json_pack("{ss}", "time", text);
}

static const size_t STYLE = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(6);

static bool is_plain_word(const char *text)
{
    return text && !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-@:")];
}

static void print_pairs(FILE *out, json_t *record)
{
    const char *key;
    json_t *value;
    fputs("krylovd:", out);
    json_object_foreach(record, key, value)
    {
        fprintf(out, " %s=", key);
        if (is_plain_word(json_string_value(value)))
            fputs(json_string_value(value), out);
        else
            json_dumpf(value, out, STYLE);
    }
}

void log_write(json_t *record)
{
    char *line = NULL;
    size_t size;
    FILE *out = record ? open_memstream(&line, &size) : NULL;
    if (out) {
        if (backlog.format == LOG_JSON)
            json_dumpf(record, out, STYLE);
        else
            print_pairs(out, record);
        fputc('\n', out);
        if (fclose(out) == 0 && line)
            submit(line, size);
    }
    free(line);
    json_decref(record);
}

void log_line(const char *format, ...)
{
    char text[MAX_TEXT], line[MAX_TEXT + sizeof "krylovd: \n"];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (backlog.format == LOG_JSON) {
        json_t *record = log_record();
        log_put_text(record, "message", text);
        log_write(record);
        return;
    }
    text_sanitize(text, "");
    submit(line, (size_t)sprintf(line, "krylovd: %s\n", text));
}
