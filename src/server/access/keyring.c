#include "src/server/access/keyring.h"

#include "src/server/monitor/log.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An editor may truncate the file before it writes it, which must not revoke every key. */
enum { SETTLING_MICROSECONDS = 250000 };

typedef struct {
    Key key; /* first, for sorting and searching */
    User user;
    int line;
} KeyEntry;

typedef struct {
    KeyEntry *entries;
    size_t count;
    Fault fault; /* the first error in the file */
} KeyList;

struct Keyring {
    const char *path;
    bool logs_changes;
    pthread_mutex_t reading, lock; /* `lock` guards `list`, and is never held during disk I/O */
    KeyList list;
};

static int compare_keys(const void *left, const void *right) { return memcmp(left, right, sizeof(Key)); }

static bool same_user(const User *a, const User *b) { return !strcmp(a->name, b->name) && a->is_admin == b->is_admin; }

static bool read_entry(const TextFile *file, char *line, KeyEntry *entry, Fault *fault)
{
    char *rest;
    const char *name = strtok_r(line, " \t", &rest), *key = strtok_r(NULL, " \t", &rest);
    const char *role = strtok_r(NULL, " \t", &rest);
    *entry = (KeyEntry){.user.is_admin = role, .line = file->line};
    if (strcmp(name, "secret-key") == 0)
        return text_refuse(file, fault, "this is a secret key; list the line of its .pub file instead");
    if (!key || !key_parse(key, &entry->key))
        return text_refuse(file, fault, "a line has a name, and then a public key of %d hexadecimal digits",
                           2 * KEY_BYTES);
    if (!user_name_is_valid(name))
        return text_refuse(file, fault, "a name has " USER_NAME_RULE);
    if (role && (strcmp(role, "admin") != 0 || strtok_r(NULL, " \t", &rest)))
        return text_refuse(file, fault, "only the word 'admin' may follow a key");
    snprintf(entry->user.name, sizeof entry->user.name, "%s", name);
    return true;
}

/* A key that is listed with different names or rights is dropped. */
static void merge_duplicates(KeyList *list, const char *path)
{
    size_t kept = 0;
    for (size_t first = 0, end; first < list->count; first = end) {
        const KeyEntry *entry = &list->entries[first], *conflict = NULL;
        for (end = first + 1; end < list->count && compare_keys(entry, &list->entries[end]) == 0; end++)
            if (!same_user(&entry->user, &list->entries[end].user))
                conflict = &list->entries[end];
        if (!conflict)
            list->entries[kept++] = *entry;
        else if (!list->fault.status)
            fault_set(&list->fault, KD__STATUS__INPUT, "%.300s: lines %d and %d give one key different names or rights",
                      path, entry->line, conflict->line);
    }
    list->count = kept;
}

static void read_entries(TextFile *file, KeyList *list)
{
    Fault later;
    if (file->mode & S_IWOTH) {
        fault_set(&list->fault, KD__STATUS__INPUT, "anyone may write to %.300s: chmod it to 644", file->path);
        return;
    }
    if (!(list->entries = calloc(file->size / KEY_TEXT_BYTES + 1, sizeof(KeyEntry)))) {
        fault_set(&list->fault, KD__STATUS__MEMORY, "out of memory while reading %.300s", file->path);
        return;
    }
    for (char *line; (line = text_line(file));)
        list->count += read_entry(file, line, &list->entries[list->count], list->fault.status ? &later : &list->fault);
    qsort(list->entries, list->count, sizeof(KeyEntry), compare_keys);
    merge_duplicates(list, file->path);
}

/* `entries` is NULL if the whole file is unusable. */
static KeyList read_list(const char *path)
{
    KeyList list = {0};
    TextFile file;
    if (text_open(&file, path, &list.fault))
        read_entries(&file, &list);
    text_close(&file);
    return list;
}

static bool differs(const KeyList *known, const KeyList *read)
{
    if (strcmp(known->fault.message, read->fault.message) != 0)
        return true;
    if (!read->entries)
        return false;
    bool same = known->count == read->count;
    for (size_t i = 0; same && i < read->count; i++)
        same = compare_keys(&known->entries[i], &read->entries[i]) == 0 &&
               same_user(&known->entries[i].user, &read->entries[i].user);
    return !same;
}

/* On return, the caller frees list->entries. */
static void replace_list(Keyring *keyring, KeyList *list)
{
    const bool usable = list->entries;
    pthread_mutex_lock(&keyring->lock);
    const KeyList before = keyring->list;
    keyring->list.fault = list->fault;
    if (usable) {
        keyring->list = *list;
        list->entries = before.entries;
    }
    pthread_mutex_unlock(&keyring->lock);
    if (list->fault.status)
        log_line("warning: %s; %s", list->fault.message, usable ? "that admits nobody" : "the last keys stay in force");
    if (usable && keyring->logs_changes)
        log_line("%s has changed; authorised keys: %zu", keyring->path, list->count);
}

void keyring_refresh(Keyring *keyring)
{
    pthread_mutex_lock(&keyring->reading);
    KeyList list = read_list(keyring->path);
    if (differs(&keyring->list, &list)) {
        usleep(SETTLING_MICROSECONDS);
        KeyList again = read_list(keyring->path);
        if (!differs(&list, &again))
            replace_list(keyring, &list);
        free(again.entries);
    }
    free(list.entries);
    pthread_mutex_unlock(&keyring->reading);
}

bool keyring_open(const char *path, bool logs_changes, Keyring **out, Fault *fault)
{
    if (!(*out = malloc(sizeof **out)))
        return refuse(fault, MEMORY, "out of memory for the keys");
    **out = (Keyring){path, logs_changes, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, read_list(path)};
    *fault = (*out)->list.fault;
    return !fault->status;
}

void keyring_close(Keyring **keyring)
{
    if (*keyring)
        free((*keyring)->list.entries);
    free(*keyring);
    *keyring = NULL;
}

bool keyring_find(Keyring *keyring, const Key *key, User *user)
{
    pthread_mutex_lock(&keyring->lock);
    const KeyEntry *entry = bsearch(key, keyring->list.entries, keyring->list.count, sizeof(KeyEntry), compare_keys);
    if (entry)
        *user = entry->user;
    pthread_mutex_unlock(&keyring->lock);
    return entry;
}

bool keyring_has_user(Keyring *keyring, const char *name)
{
    bool found = false;
    pthread_mutex_lock(&keyring->lock);
    for (size_t i = 0; !found && i < keyring->list.count; i++)
        found = strcmp(keyring->list.entries[i].user.name, name) == 0;
    pthread_mutex_unlock(&keyring->lock);
    return found;
}

KeyringState keyring_state(Keyring *keyring)
{
    pthread_mutex_lock(&keyring->lock);
    const KeyringState state = {keyring->list.count, keyring->list.fault.status != KD__STATUS__OK};
    pthread_mutex_unlock(&keyring->lock);
    return state;
}
