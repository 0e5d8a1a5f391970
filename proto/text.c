#include "proto/text.h"

#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { MAX_CODE_POINT = 0x10FFFF };

static locale_t utf8;

static void load_locale(void) { utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0); }

static bool reorders_text(wchar_t letter)
{
    return (letter >= 0x202A && letter <= 0x202E) || (letter >= 0x2066 && letter <= 0x2069);
}

void text_sanitize(char *text, const char *kept)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int error = errno;
    pthread_once(&once, load_locale);
    locale_t callers = uselocale(utf8);
    for (const char *end = text + strlen(text); text < end;) {
        wchar_t letter;
        const size_t left = (size_t)(end - text), bytes = mbrtowc(&letter, text, left, &(mbstate_t){0});
        if (bytes <= left && letter <= MAX_CODE_POINT && !reorders_text(letter) &&
            (!iswcntrl((wint_t)letter) || strchr(kept, *text)))
            text += bytes;
        else
            *text++ = '?';
    }
    uselocale(callers);
    errno = error;
}
