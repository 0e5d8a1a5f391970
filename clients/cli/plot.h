/* A picture of a solve in SVG: the residual history with its fallbacks, and the times. Python's Result.plot draws the
 * same. */
#ifndef CLI_PLOT_H
#define CLI_PLOT_H

#include <krylovd.h>
#include <stdbool.h>

/* The tool's own times. The total includes the others, and those of the report. */
typedef struct {
    double read, connect, total;
} ToolSeconds;

bool plot_write(const char *path, const char *title, const kd_report *outcome, ToolSeconds seconds);

#endif
