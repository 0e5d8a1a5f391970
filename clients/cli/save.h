/* Writes a system: as Matrix Market for .mtx and .mm, and else as PETSc binary, with the files that go beside it. */
#ifndef CLI_SAVE_H
#define CLI_SAVE_H

#include "clients/cli/json.h"
#include "clients/cli/linear_system.h"

/* Checks before any work that the files can be written. */
bool save_check(const char *path);

/* Adds the sizes and the files' names to `report`. The right-hand side may be absent. */
bool save_system(const char *path, const LinearSystem *system, json_t *report);

#endif
