/* The data lines of a Matrix Market file, read by several threads. */
#ifndef CLI_FORMATS_DATA_LINES_H
#define CLI_FORMATS_DATA_LINES_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/input.h"

typedef struct {
    int indices, parts; /* the numbers on each line */
    bool is_integer;
    int64_t announced; /* lines */
    Entries *tail;     /* gets the numbers after those lines, as one column; NULL if there must be none */
} LineFormat;

/* Reads to the input's end. Indices count from the entries' index_base. An index that the lines do not give is 0, and a
 * value 1. */
bool data_lines_read(Input *in, const LineFormat *format, Entries *entries);

#endif
