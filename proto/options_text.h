/* Options as they travel: key=value pairs between white space or commas. */
#ifndef PROTO_OPTIONS_TEXT_H
#define PROTO_OPTIONS_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#define OPTION_SEPARATORS " \t\r\n,"

/* Cuts out each pair with this key, and tells whether there was one. The last one's value goes to `value`, as far as
 * `room`, which may be 0, allows. */
bool options_text_take(char *options, const char *key, char *value, size_t room);

#endif
