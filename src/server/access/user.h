/* A client's identity. All connections with the same name are one user. */
#ifndef SERVER_ACCESS_USER_H
#define SERVER_ACCESS_USER_H

#include "proto/keys.h"

typedef struct {
    char name[USER_NAME_BYTES]; /* satisfies user_name_is_valid */
    bool is_admin;
} User;

/* Everyone who connects over TCP to a daemon with --trusted-network. */
#define ANONYMOUS_USER ((User){"anonymous", true})

#endif
