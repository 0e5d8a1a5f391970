/* The daemon's settings. One table serves the command line, its help and the configuration file. */
#ifndef SERVER_FLAGS_H
#define SERVER_FLAGS_H

#include "proto/address.h"
#include "src/matrix/platform.h"
#include "src/server/flag_values.h"
#include "src/server/limits.h"

#include <stdio.h>

enum { MOST_ADDRESSES = 16, MOST_GPU_IDS = 256, MOST_STREAMS = 16, STREAMS_AUTO = -1 };

typedef enum { ACTION_SERVE, ACTION_HELP, ACTION_VERSION, ACTION_LIST_OPTIONS } Action;

typedef struct {
    Address items[MOST_ADDRESSES];
    int count;
} AddressList;

typedef struct {
    int items[MOST_GPU_IDS];
    int count;
} GpuIds;

typedef struct {
    Action action;
    AddressList listen;
    bool trusted_network, stop_on_eof;
    int streams;
    PlatformOptions platform;
    GpuIds gpu_ids;
    Limits limits;
    FlagPath state_dir;
} Flags;

Status flags_parse(int argc, char **argv, Flags *flags, Error *err);
void flags_print_help(FILE *out);

#endif
