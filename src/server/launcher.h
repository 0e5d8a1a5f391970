/* MPI's launcher: starting the ranks through it, and what it tells them. */
#ifndef SERVER_LAUNCHER_H
#define SERVER_LAUNCHER_H

#include "src/server/settings/flags.h"

/* Whether --ranks asks this process to start the ranks, and not to be one. */
bool launcher_is_wanted(const Flags *flags);

/* Runs the command `argv` as the ranks of a daemon on this host, and passes signals on to rank 0 until they end. */
Status launcher_run(const Flags *flags, char **argv, int *exit_status, Error *err);

/* For rank 0, once it handles signals. */
void launcher_report_ready(void);

bool launcher_is_present(void);

/* What a launcher says before MPI has started, or -1. */
int launcher_world_size(void);
int launcher_local_rank(void);

#endif
