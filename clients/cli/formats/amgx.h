/* What AmgX adds to Matrix Market: a line such as "%%AMGX 4 4 diagonal rhs solution base0", and after the entries the
 * numbers that it announces. */
#ifndef CLI_FORMATS_AMGX_H
#define CLI_FORMATS_AMGX_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/input.h"

typedef struct {
    bool has_diagonal, has_rhs, has_solution;
    Entries tail; /* one real column */
} AmgxExtras;

bool amgx_is_header(const char *comment);

/* Sets the block size and the index base too. */
bool amgx_parse_header(Input *in, char *comment, AmgxExtras *extras, Entries *matrix);

static inline bool amgx_has_tail(const AmgxExtras *e) { return e->has_diagonal || e->has_rhs || e->has_solution; }

/* Adds the diagonal blocks to the matrix, and fills `rhs` if there is one. */
bool amgx_take_tail(Input *in, const AmgxExtras *extras, Entries *matrix, Entries *rhs);

#endif
