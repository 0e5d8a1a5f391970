/* The authorised keys. The list follows its file, and any thread may use it. */
#ifndef SERVER_ACCESS_KEYRING_H
#define SERVER_ACCESS_KEYRING_H

#include "src/server/access/user.h"

typedef struct Keyring Keyring;

/* Refuses a file with any fault. Later faults go to the log, and with `tells` all changes. */
bool keyring_open(const char *path, bool logs_changes, Keyring **out, Fault *fault);
void keyring_close(Keyring **keyring);

bool keyring_find(Keyring *keyring, const Key *key, User *user);
bool keyring_has_user(Keyring *keyring, const char *name);

/* Takes the file anew if it has changed. A faulty line admits nobody, but the others count, so that a slip never keeps
 * a revoked key alive. A file that cannot be read leaves the list as it was. */
void keyring_refresh(Keyring *keyring);

typedef struct {
    size_t keys;
    bool faulty; /* the file, when it was last read */
} KeyringState;

KeyringState keyring_state(Keyring *keyring);

#endif
