/* Failures, exit statuses and the progress line. A failure is recorded where it is found; main prints it. */
#ifndef CLI_CONSOLE_H
#define CLI_CONSOLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef enum { EXIT_UNSOLVED = 1, EXIT_BAD_INPUT = 2, EXIT_SERVER = 3, EXIT_INTERRUPTED = 130 } ExitStatus;

typedef struct {
    ExitStatus status;
    const char *kind; /* as kd_status_name */
    char message[2048];
} Failure;

/* The message becomes one printable line. */
void failure_set(ExitStatus status, const char *kind, const char *format, ...) __attribute__((format(printf, 3, 4)));
void failure_add_line(const char *line, size_t length);
const Failure *last_failure(void);

/* Records bad input or usage, and has the value false. */
#define fail(...) (failure_set(EXIT_BAD_INPUT, "input", __VA_ARGS__), false)

/* As realloc, or for NULL as calloc. A failure is recorded and leaves the array as it was. */
bool array_resize(void *pointer_to_array, int64_t count, size_t item_size);
#define RESIZE(array, count) array_resize(&(array), count, sizeof *(array))

/* Refuses a dense matrix that this host cannot hold. */
bool check_dense_memory(const char *name, int64_t rows, int64_t columns, size_t number_bytes);

double seconds_now(void);

/* As fprintf, but makes the result printable and ends it with a newline. */
void print_line(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* One line on standard error that rewrites itself, if that is a terminal. */
void progress_show(const char *format, ...) __attribute__((format(printf, 1, 2)));
void progress_clear(void);

#endif
