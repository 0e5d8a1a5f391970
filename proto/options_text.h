/* Option strings: key=value pairs, separated by white space or commas. */
#ifndef PROTO_OPTIONS_TEXT_H
#define PROTO_OPTIONS_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#define OPTION_SEPARATORS " \t\r\n,"

/* Removes every pair with this key, and returns whether there was one. Copies the last one's value to `value`,
 * truncated to `size` bytes, which may be 0. */
bool options_text_take(char *options, const char *key, char *value, size_t size);

#endif
