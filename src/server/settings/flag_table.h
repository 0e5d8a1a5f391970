/* One table serves the command line, its help and the configuration file. */
#ifndef SERVER_SETTINGS_FLAG_TABLE_H
#define SERVER_SETTINGS_FLAG_TABLE_H

#include "src/server/settings/flags.h"

#define DEFAULT_ADDRESS "tcp://127.0.0.1:5795"

enum { MAX_FLAGS = 64 };

/* The offsets are into Flags. A row without a name ends the table. */
extern const Flag flag_table[MAX_FLAGS + 1];

/* Stores the row's `low` as the Action. Not allowed in a configuration file. */
FlagReader flag_action;

#endif
