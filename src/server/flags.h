/* The daemon's command line. */
#ifndef SERVER_FLAGS_H
#define SERVER_FLAGS_H

#include "proto/address.h"
#include "src/matrix/platform.h"

#include <stdio.h>

enum { MOST_ADDRESSES = 16, MOST_GPU_IDS = 256, MOST_STREAMS = 16, STREAMS_AUTO = -1 };

typedef enum { ACTION_SERVE, ACTION_HELP, ACTION_VERSION, ACTION_LIST_OPTIONS } Action;

typedef struct {
    Action action;
    Address addresses[MOST_ADDRESSES];
    int address_count;
    bool trusted_network, stop_on_eof;
    int streams;
    PlatformOptions platform;
    int gpu_ids[MOST_GPU_IDS];
} Flags;

Status flags_parse(int argc, char **argv, Flags *flags, Error *err);
void flags_print_help(FILE *out);

#endif
