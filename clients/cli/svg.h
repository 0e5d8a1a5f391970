/* Elements of an SVG picture. Positions are in pixels from the top left. */
#ifndef CLI_SVG_H
#define CLI_SVG_H

#include <stdio.h>

void svg_begin(FILE *out, double width, double height);
void svg_end(FILE *out);

/* `anchor` is "start", "middle" or "end". Whatever the text holds, it stays text. */
void svg_text(FILE *out, double x, double y, const char *anchor, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* `style` is further attributes. */
void svg_line(FILE *out, double x1, double y1, double x2, double y2, const char *colour, const char *style);
void svg_rectangle(FILE *out, double x, double y, double width, double height, const char *fill, const char *stroke);

#endif
