#include "proto/text.h"

#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <wchar.h>

enum { MAX_CODE_POINT = 0x10FFFF };

static locale_t utf8;

static void load_locale(void) { utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0); }

/* C0, DEL, C1, the line and paragraph separators, and Unicode's Bidi_Control. */
static bool is_control(wchar_t c)
{
    return c < 0x20 || (c >= 0x7F && c <= 0x9F) || c == 0x061C || c == 0x200E || c == 0x200F ||
           (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

void text_sanitize(char *text, const char *kept)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int error = errno;
    pthread_once(&once, load_locale);
    locale_t callers = uselocale(utf8);
    char *to = text;
    for (const char *from = text, *end = text + strlen(text); from < end;) {
        wchar_t c;
        const size_t left = (size_t)(end - from), length = mbrtowc(&c, from, left, &(mbstate_t){0});
        const bool valid = length <= left && c <= MAX_CODE_POINT;
        if (valid && (!kept || !is_control(c) || strchr(kept, *from)))
            to = (char *)memmove(to, from, length) + length;
        else
            *to++ = '?';
        from += valid ? length : 1;
    }
    *to = '\0';
    uselocale(callers);
    errno = error;
}

char *text_cut_line(char **rest)
{
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    *rest = end + (*end != '\0') + (*end == '\r' && end[1] == '\n');
    *end = '\0';
    if (!strncmp(line, "\xEF\xBB\xBF", 3))
        line += 3;
    return line + strspn(line, " \t");
}
