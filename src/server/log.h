#ifndef SERVER_LOG_H
#define SERVER_LOG_H

/* One line on standard error. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
