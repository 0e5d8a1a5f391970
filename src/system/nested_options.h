/* The options of child solvers. A key such as cpr.second_stage.ilu.sweeps is a path of slots, and then a row of
 * option_table. A child inherits its parent's options, but for `pc` and those of the Krylov method. */
#ifndef SYSTEM_NESTED_OPTIONS_H
#define SYSTEM_NESTED_OPTIONS_H

#include "src/system/option_list.h"

/* Sets any option, of the root or nested. `options` is an Options. */
Status options_set_nested(void *options, const char *key, const char *text, Error *err);

/* With each child's inherited options filled in. */
SolverTree options_tree(const Options *options);

/* Whether they describe the preconditioner that was built from `tree`. The root's Krylov options do not count. */
bool options_same_preconditioner(const Options *options, const SolverTree *tree);

/* Whether options were given for a child of a root of this kind; and whether they give one a Krylov method. */
bool options_name_child(const Options *options, int kind);
bool options_name_inner_method(const Options *options, int kind);

#endif
