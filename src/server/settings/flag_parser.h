/* Reads the flags from the command line and the configuration file. */
#ifndef SERVER_SETTINGS_FLAG_PARSER_H
#define SERVER_SETTINGS_FLAG_PARSER_H

#include "src/server/settings/flags.h"

Status flags_parse(int argc, char **argv, Flags *flags, Error *err);
void flags_print_help(FILE *out);

#endif
