/* The authorised keys, reloaded when their file changes. Thread-safe. */
#ifndef SERVER_ACCESS_KEYRING_H
#define SERVER_ACCESS_KEYRING_H

#include "src/server/access/user.h"

typedef struct Keyring Keyring;

/* Fails on any error in the file. Later errors are logged, and with `logs_changes` every reload. */
bool keyring_open(const char *path, bool logs_changes, Keyring **out, Fault *fault);
void keyring_close(Keyring **keyring);

bool keyring_find(Keyring *keyring, const Key *key, User *user);
bool keyring_has_user(Keyring *keyring, const char *name);

/* Reloads the file if it has changed. Invalid lines are skipped and the others apply, so that a typo never keeps a
 * revoked key valid. An unreadable file leaves the list unchanged. */
void keyring_refresh(Keyring *keyring);

typedef struct {
    size_t keys;
    bool faulty; /* the file, when it was last read */
} KeyringState;

KeyringState keyring_state(Keyring *keyring);

#endif
