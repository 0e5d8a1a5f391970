/* The daemon's log, on standard error. */
#ifndef SERVER_MONITOR_LOG_H
#define SERVER_MONITOR_LOG_H

#include <jansson.h>
#include <stdint.h>

typedef enum { LOG_TEXT, LOG_JSON } LogFormat;

/* Until log_stop, a thread writes the log. If the reader stalls, lines are dropped and the daemon does not block. */
void log_start(LogFormat format);

/* Flushes, with a timeout. Later lines are written synchronously, as text. */
void log_stop(void);

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A record is a JSON object that starts with the time. log_write frees it. */
json_t *log_record(void);
void log_write(json_t *record);

/* Sanitises and truncates the text. Skips NULL and "". */
void log_put_text(json_t *record, const char *key, const char *text);
void log_put_integer(json_t *record, const char *key, int64_t value);
void log_put_real(json_t *record, const char *key, double value);
/* The id of a job or a matrix. Skips 0. */
void log_put_number(json_t *record, const char *key, uint64_t number);

#endif
