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
    const char *choices; /* words between bars: "auto|gpu|cpu" */
    const char *help;
} Option;

void options_set_defaults(const Option *table, void *values);

/* Sets each key=value of `text`, where white space or commas separate them; a later one wins. `text` may be NULL.
 * An unknown name is an error that offers the closest one. */
Status options_parse(const Option *table, const char *text, void *values, Error *err);

/* Whether any option whose name begins with `prefix` has another value than its default. */
bool options_changed(const Option *table, const char *prefix, const void *values);

/* Prints the table as Markdown. */
void options_print(const Option *table, FILE *out);

#endif
