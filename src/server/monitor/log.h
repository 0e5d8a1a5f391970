/* The daemon's log, on standard error. */
#ifndef SERVER_MONITOR_LOG_H
#define SERVER_MONITOR_LOG_H

#include <jansson.h>
#include <stdint.h>

typedef enum { LOG_TEXT, LOG_JSON } LogFormat;

/* From here to log_stop a thread does the writing, so that a reader who has stalled costs lines and nothing else. */
void log_start(LogFormat format);

/* Waits a moment for the last lines. Later ones are written at once, as text. */
void log_stop(void);

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A line is an object that starts with the time. log_write takes it over. */
json_t *log_record(void);
void log_write(json_t *record);

/* Takes any bytes, and cuts them short. Leaves out NULL and empty text. */
void log_put_text(json_t *record, const char *key, const char *text);
void log_put_integer(json_t *record, const char *key, int64_t value);
void log_put_real(json_t *record, const char *key, double value);
/* The number of a job or a matrix. Leaves out 0. */
void log_put_number(json_t *record, const char *key, uint64_t number);

#endif
