/* From a client's text to the options of a matrix or a solve. */
#ifndef SYSTEM_OPTIONS_H
#define SYSTEM_OPTIONS_H

#include "src/system/option_list.h"

/* The defaults, with `text` over them. */
Status options_for_matrix(const char *text, Options *options, Error *err);

/* A matrix's options, with `text` over them. */
Status options_for_solve(const Options *of_matrix, const char *text, Options *options, Error *err);

void options_print_all(FILE *out);

#endif
