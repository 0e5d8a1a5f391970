/* A flag's row in the table of flag_table.c, and readers for the usual kinds of value. */
#ifndef SERVER_SETTINGS_FLAG_VALUES_H
#define SERVER_SETTINGS_FLAG_VALUES_H

#include "src/base/error.h"

#include <limits.h>
#include <stdbool.h>

typedef struct Flag Flag;

/* Stores `text` in `field`. The caller puts the flag's name before an error: "takes ..., not 'text'". */
typedef Status FlagReader(const Flag *flag, const char *text, void *field, Error *err);

struct Flag {
    const char *name;
    const char *value; /* its value as the help shows it; NULL for a switch */
    FlagReader *read;
    size_t offset;
    const char *help;
    const char *default_text; /* NULL leaves the field zero */
    int64_t low, high;        /* the range of a number; see the readers below */
    size_t list_bytes;        /* the size of the field if it is a list, to which a repeated flag appends; else 0 */
};

typedef struct {
    char text[PATH_MAX];
} FlagPath;

FlagReader flag_switch;  /* bool */
FlagReader flag_choice;  /* an enum: the position among the words of `value`, "a|b|c", plus `low` */
FlagReader flag_int;     /* int, from `low` to `high` */
FlagReader flag_count;   /* int64_t, from `low` to `high` */
FlagReader flag_bytes;   /* int64_t, at least `low`, and at most `high` if that is set: 4096, 512M, 1.5GiB */
FlagReader flag_seconds; /* double: 90, 90s, 15m, 2h, 7d */
FlagReader flag_path;    /* FlagPath; in a configuration file, relative to that file's folder */

/* Reads the digits at `*text`, and moves past them. False if there are none, or on overflow. */
bool read_whole_number(const char **text, int64_t *number);

#endif
