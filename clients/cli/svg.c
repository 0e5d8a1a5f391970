#include "clients/cli/svg.h"

#include "proto/text.h"

#include <stdarg.h>
#include <string.h>

void svg_begin(FILE *out, double width, double height)
{
    fprintf(out,
            "<?xml version='1.0' encoding='UTF-8'?>\n<svg xmlns='http://www.w3.org/2000/svg' width='%g' height='%g' "
            "viewBox='0 0 %g %g' font-family='sans-serif' font-size='13'>\n",
            width, height, width, height);
    svg_rectangle(out, 0, 0, width, height, "white", "none");
}

void svg_end(FILE *out) { fputs("</svg>\n", out); }

void svg_text(FILE *out, double x, double y, const char *anchor, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_sanitize(text, "");
    fprintf(out, "<text x='%.1f' y='%.1f' text-anchor='%s'>", x, y, anchor);
    for (const char *at = text; *at; at++) {
        if (!strncmp(at, "\xEF\xBF\xBE", 3) || !strncmp(at, "\xEF\xBF\xBF", 3)) { /* XML has no U+FFFE or U+FFFF */
            fputc('?', out);
            at += 2;
        } else if (strchr("<>&", *at)) {
            fprintf(out, "&#%d;", *at);
        } else {
            fputc(*at, out);
        }
    }
    fputs("</text>\n", out);
}

void svg_line(FILE *out, double x1, double y1, double x2, double y2, const char *colour, const char *style)
{
    fprintf(out, "<line x1='%.1f' y1='%.1f' x2='%.1f' y2='%.1f' stroke='%s' %s/>\n", x1, y1, x2, y2, colour, style);
}

void svg_rectangle(FILE *out, double x, double y, double width, double height, const char *fill, const char *stroke)
{
    fprintf(out, "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s' stroke='%s'/>\n", x, y, width, height,
            fill, stroke);
}
