#include "clients/c/contact.h"
#include "clients/c/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    kd_key key; /* first, so that the caller's pointer is this struct's */
    char path[PATH_MAX], public_path[PATH_MAX + sizeof ".pub"], user[USER_NAME_BYTES], public_key[KEY_TEXT_BYTES];
} OwnedKey;

/* Errors are ignored here: writing the file reports them. */
static void make_folders(char *path)
{
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static bool choose_names(OwnedKey *key, const char *path, const char *user, Fault *fault)
{
    if (user && !user_name_is_valid(user))
        return refuse(fault, INPUT, "a user's name has " USER_NAME_RULE ", unlike '%.100s'", user);
    if (user)
        snprintf(key->user, sizeof key->user, "%s", user);
    else
        user_name_of(geteuid(), key->user);
    if (path && (!*path || snprintf(key->path, sizeof key->path, "%s", path) >= PATH_MAX))
        return refuse(fault, INPUT, "the path of a key has 1 to %d bytes", PATH_MAX - 1);
    if (!path && !contact_default_key_path(key->path, fault))
        return false;
    snprintf(key->public_path, sizeof key->public_path, "%s.pub", key->path);
    return access(key->path, F_OK) != 0 ||
           refuse(fault, INPUT, "%.300s exists already, and a key is never replaced; name another file", key->path);
}

static bool write_files(OwnedKey *key, bool is_admin, Fault *fault)
{
    KeyPair pair;
    char line[USER_NAME_BYTES + KEY_TEXT_BYTES + sizeof " admin\n"];
    make_folders(key->path);
    if (!key_pair_generate(&pair, fault) || !key_pair_write(key->path, &pair, fault))
        return false;
    key_format(&pair.public, key->public_key);
    snprintf(line, sizeof line, "%s %s%s\n", key->user, key->public_key, is_admin ? " admin" : "");
    if (text_write(key->public_path, line, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH, TEXT_MUST_BE_NEW, fault))
        return true;
    unlink(key->path);
    return false;
}

kd_status kd_key_create(const char *path, const char *user, int is_admin, kd_key **key)
{
    Fault fault = {KD__STATUS__MEMORY, "out of memory for a key"};
    if (!key)
        return kd_set_last_error(KD_ERR_INPUT, "kd_key_create needs a place for the key");
    *key = NULL;
    OwnedKey *owned = calloc(1, sizeof *owned);
    if (!owned || !choose_names(owned, path, user, &fault) || !write_files(owned, is_admin, &fault)) {
        free(owned);
        return publish(&fault);
    }
    owned->key = (kd_key){owned->path, owned->public_path, owned->user, owned->public_key};
    *key = &owned->key;
    return KD_OK;
}

void kd_key_free(kd_key **key)
{
    if (!key)
        return;
    free(*key);
    *key = NULL;
}
