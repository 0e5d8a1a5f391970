#include "clients/cli/console.h"

#include "proto/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static Failure failure;
static bool progress_visible;

void failure_set(ExitStatus status, const char *kind, const char *format, ...)
{
    Failure next = {.status = status, .kind = kind}; /* the arguments may quote the last message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    text_sanitize(next.message, "");
    failure = next;
}

void failure_add_line(const char *line, size_t length)
{
    const size_t used = strlen(failure.message);
    if (used + 2 >= sizeof failure.message)
        return;
    snprintf(failure.message + used, sizeof failure.message - used, "\n%.*s", (int)length, line);
    text_sanitize(failure.message + used + 1, "");
}

const Failure *last_failure(void) { return &failure; }

bool array_resize(void *pointer_to_array, int64_t count, size_t item_size)
{
    void *array;
    memcpy(&array, pointer_to_array, sizeof array);
    const size_t items = count ? (size_t)count : 1;
    array = array ? reallocarray(array, items, item_size) : calloc(items, item_size);
    if (!array) {
        failure_set(EXIT_BAD_INPUT, "memory", "out of memory: %.0f bytes are needed",
                    (double)items * (double)item_size);
        return false;
    }
    memcpy(pointer_to_array, &array, sizeof array);
    return true;
}

bool check_dense_memory(const char *name, int64_t rows, int64_t columns, size_t number_bytes)
{
    const double bytes = (double)rows * (double)columns * (double)number_bytes;
    const double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return bytes <= memory ||
           fail("%s: as a dense matrix, %" PRId64 " x %" PRId64 " takes %.1f GB of memory, and this host has %.1f GB",
                name, rows, columns, bytes / 1e9, memory / 1e9);
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void progress_show(const char *format, ...)
{
    static double last_shown;
    const double now = seconds_now();
    if (now - last_shown < 0.08)
        return;
    last_shown = now;
    if (!isatty(STDERR_FILENO))
        return;
    char line[80];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_sanitize(line, "");
    fprintf(stderr, "\r%s\033[K", line);
    progress_visible = true;
}

void progress_clear(void)
{
    if (progress_visible)
        fputs("\r\033[K", stderr);
    progress_visible = false;
}

void print_line(FILE *out, const char *format, ...)
{
    char *line;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    text_sanitize(line, "");
    fprintf(out, "%s\n", line);
    free(line);
}
