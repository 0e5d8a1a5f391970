#include "clients/cli/text.h"

#include <locale.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { MAX_CODE_POINT = 0x10FFFF };

void text_use_utf8(void) { setlocale(LC_CTYPE, "C.UTF-8"); }

/* C0, DEL, C1, the line and paragraph separators, and Unicode's Bidi_Control. */
static bool is_control(wchar_t c)
{
    return c < 0x20 || (c >= 0x7F && c <= 0x9F) || c == 0x061C || c == 0x200E || c == 0x200F ||
           (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

static void replace_characters(char *text, bool controls_too)
{
    char *to = text;
    for (const char *from = text, *end = text + strlen(text); from < end;) {
        wchar_t c;
        const size_t left = (size_t)(end - from), length = mbrtowc(&c, from, left, &(mbstate_t){0});
        const bool valid = length <= left && c <= MAX_CODE_POINT;
        if (valid && !(controls_too && is_control(c)))
            to = (char *)memmove(to, from, length) + length;
        else
            *to++ = '?';
        from += valid ? length : 1;
    }
    *to = '\0';
}

void text_make_valid(char *text) { replace_characters(text, false); }
void text_make_printable(char *text) { replace_characters(text, true); }

void print_line(FILE *out, const char *format, ...)
{
    char *line;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    text_make_printable(line);
    fprintf(out, "%s\n", line);
    free(line);
}
