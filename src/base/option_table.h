/* An option is declared once: the parser, the help text and the manual read the same row. */
#ifndef BASE_OPTION_TABLE_H
#define BASE_OPTION_TABLE_H

#include "src/base/error.h"

#include <stdbool.h>
#include <stdio.h>

typedef enum {
    OPTION_INT,    /* int, from `low` to `high`; or one of `choices`, stored as -1 - its position */
    OPTION_REAL,   /* double, from `low` to `high` */
    OPTION_BOOL,   /* bool */
    OPTION_CHOICE, /* int or enum: the position in `choices` */
} OptionType;

typedef struct {
    const char *name; /* NULL ends a table */
    OptionType type;
    size_t offset;
    const char *default_text;
    double low, high;
    const char *choices; /* such as "auto|gpu|cpu" */
    const char *help;
} Option;

void options_set_defaults(const Option *table, void *values);

/* Calls `set` for each key=value of `text`, in order. White space or commas separate them. `text` may be NULL. */
Status options_parse(const char *text, Status (*set)(void *values, const char *key, const char *value, Error *),
                     void *values, Error *err);

/* NULL for an unknown name. */
const Option *option_find(const Option *table, const char *name);
size_t option_size(const Option *option);

/* Parses `text` into `field`. The error for a bad value names `key` and the allowed values. */
Status option_store(const Option *option, const char *key, const char *text, void *field, Error *err);

enum { OPTION_NAME_CAPACITY = 64 };

/* The Levenshtein distance, for suggesting a name. `typed` is truncated to OPTION_NAME_CAPACITY - 1 bytes. */
int edit_distance(const char *known, const char *typed);

/* Whether any option whose name begins with `prefix` differs from its default. */
bool options_changed(const Option *table, const char *prefix, const void *values);

/* Prints the table as Markdown. */
void options_print(const Option *table, FILE *out);

#endif
