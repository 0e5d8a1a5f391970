#include "proto/options_text.h"

#include <stdio.h>
#include <string.h>

bool options_text_take(char *options, const char *key, char *value, size_t size)
{
    const size_t key_length = strlen(key);
    bool found = false;
    for (char *at = options; *(at += strspn(at, OPTION_SEPARATORS));) {
        char *end = at + strcspn(at, OPTION_SEPARATORS);
        if (strncmp(at, key, key_length) != 0 || at[key_length] != '=') {
            at = end;
            continue;
        }
        const char *given = at + key_length + 1, *rest = end + strspn(end, OPTION_SEPARATORS);
        snprintf(value, size, "%.*s", (int)(end - given), given);
        memmove(at, rest, strlen(rest) + 1);
        found = true;
    }
    return found;
}
