/* The options of kd_connect. */
#ifndef CLIENT_SETTINGS_H
#define CLIENT_SETTINGS_H

#include "proto/fault.h"

#include <limits.h>

typedef struct {
    double connect_timeout; /* 0: the default, which is longer for a private daemon */
    double timeout, silence_timeout, group_timeout;
    int ranks, streams, copy_threads;
    const char *device; /* NULL for auto */
    char key[PATH_MAX]; /* empty for the default */
} Settings;

bool settings_parse(const char *options, Settings *settings, Fault *fault);

#endif
