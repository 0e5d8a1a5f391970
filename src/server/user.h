/* Who a client is. All connections with the same name are one user. */
#ifndef SERVER_USER_H
#define SERVER_USER_H

#include <stdbool.h>

enum { USER_NAME_BYTES = 64 };

typedef struct {
    char name[USER_NAME_BYTES]; /* ASCII letters, digits and "._-@"; it starts with a letter, a digit or "_" */
    bool is_admin;
} User;

/* Everyone who connects over TCP to a daemon without keys. */
#define ANONYMOUS_USER ((User){"anonymous", true})

#endif
