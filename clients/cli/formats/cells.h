/* The cells in a line of a table, and the numbers in them. */
#ifndef CLI_FORMATS_CELLS_H
#define CLI_FORMATS_CELLS_H

#include "clients/cli/console.h"

typedef struct {
    char **items;
    int64_t count, capacity;
} Cells;

/* % or #, but not a spreadsheet's error such as #N/A or #DIV/0!. */
bool starts_comment(const char *text);

/* A semicolon, a comma, or ' ' for any blanks. */
char cells_separator(const char *line);

/* Cuts the line, up to a comment, into cells without their blanks and quotes. Empty ones at its end do not count. */
bool cells_split(char *line, char separator, Cells *cells);

/* What the numbers so far have shown. */
typedef struct {
    bool is_complex, has_point, has_comma, has_capital_exponent;
    bool has_decimal_comma; /* one that cannot mark thousands */
} NumberStyle;

/* A real number, or a complex one as 1+2i, (1+2j) or (1,2). */
bool cell_parse(const char *cell, NumberStyle *style, double value[2]);

#endif
