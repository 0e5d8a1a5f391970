#include "proto/keys.h"

#include "proto/wire.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

enum { Z85_BYTES = 41 };

bool key_parse(const char *text, Key *key)
{
    if (strspn(text, "0123456789abcdefABCDEF") != 2 * KEY_BYTES || text[2 * KEY_BYTES])
        return false;
    for (int i = 0; i < KEY_BYTES; i++)
        key->bytes[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    return true;
}

void key_format(const Key *key, char text[KEY_TEXT_BYTES])
{
    for (int i = 0; i < KEY_BYTES; i++)
        sprintf(text + 2 * i, "%02x", key->bytes[i]);
}

static bool refuse_without_curve(Fault *fault)
{
    return refuse(fault, INTERNAL, "this libzmq was built without CURVE");
}

bool key_pair_generate(KeyPair *pair, Fault *fault)
{
    char public[Z85_BYTES], secret[Z85_BYTES];
    return (zmq_curve_keypair(public, secret) == 0 && zmq_z85_decode(pair->public.bytes, public) &&
            zmq_z85_decode(pair->secret.bytes, secret)) ||
           refuse_without_curve(fault);
}

static bool derive_public_key(KeyPair *pair, Fault *fault)
{
    char public[Z85_BYTES], secret[Z85_BYTES];
    return (zmq_z85_encode(secret, pair->secret.bytes, KEY_BYTES) && zmq_curve_public(public, secret) == 0 &&
            zmq_z85_decode(pair->public.bytes, public)) ||
           refuse_without_curve(fault);
}

static bool read_secret_key(TextFile *file, Key *secret, Fault *fault)
{
    char *line = text_line(file);
    const char *value = line ? text_split(line) : NULL;
    if (!value || strcmp(line, "secret-key") != 0 || !key_parse(value, secret) || text_line(file))
        return refuse(fault, INPUT, "%.300s is not a secret key as krylovctl keygen writes it", file->path);
    return !(file->mode & (S_IRWXG | S_IRWXO)) ||
           refuse(fault, INPUT, "the secret key %.300s is open to other users (mode %03o): chmod it to 600", file->path,
                  file->mode & ACCESSPERMS);
}

bool key_pair_read(const char *path, KeyPair *pair, Fault *fault)
{
    TextFile file;
    const bool ok =
        text_open(&file, path, fault) && read_secret_key(&file, &pair->secret, fault) && derive_public_key(pair, fault);
    text_close(&file);
    return ok;
}

bool key_pair_write(const char *path, const KeyPair *pair, Fault *fault)
{
    char secret[KEY_TEXT_BYTES], text[256];
    key_format(&pair->secret, secret);
    snprintf(text, sizeof text, "# A secret key for krylovd. Give it to nobody.\nsecret-key = %s\n", secret);
    return text_write(path, text, S_IRUSR | S_IWUSR, TEXT_MUST_BE_NEW, fault);
}

bool key_pair_apply(const KeyPair *own, const Key *server, void *socket)
{
    return zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, server->bytes, KEY_BYTES) == 0 &&
           zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, own->public.bytes, KEY_BYTES) == 0 &&
           zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, own->secret.bytes, KEY_BYTES) == 0;
}

bool user_name_is_valid(const char *name)
{
    const size_t length = strspn(name, LETTERS_AND_DIGITS "._-@");
    return !name[length] && length < USER_NAME_BYTES && strspn(name, LETTERS_AND_DIGITS "_") > 0;
}

void user_name_of(uid_t uid, char name[USER_NAME_BYTES])
{
    char scratch[4096];
    struct passwd entry, *found;
    if (getpwuid_r(uid, &entry, scratch, sizeof scratch, &found) == 0 && found && user_name_is_valid(found->pw_name))
        snprintf(name, USER_NAME_BYTES, "%s", found->pw_name);
    else
        snprintf(name, USER_NAME_BYTES, "uid-%u", uid);
}

bool contact_parse(const char *text, Contact *contact, Fault *fault)
{
    char address[ADDRESS_BYTES];
    const char *slash = strrchr(text, '/');
    contact->has_key =
        strncmp(text, "ipc://", 6) != 0 && slash && slash - text < ADDRESS_BYTES && key_parse(slash + 1, &contact->key);
    if (contact->has_key)
        snprintf(address, sizeof address, "%.*s", (int)(slash - text), text);
    return address_parse(contact->has_key ? address : text, &contact->address, fault);
}

void contact_format(const Contact *contact, char text[CONTACT_BYTES])
{
    address_format(&contact->address, text);
    if (contact->has_key)
        key_format(&contact->key, stpcpy(text + strlen(text), "/"));
}

static bool read_contact(TextFile *file, Contact *contact, Fault *fault)
{
    bool has_address = false;
    *contact = (Contact){0};
    for (char *name; (name = text_line(file));) {
        const char *value = text_split(name);
        Fault cause;
        if (value && strcmp(name, "address") == 0 && !has_address) {
            if (!(has_address = address_parse(value, &contact->address, &cause)))
                return text_refuse(file, fault, "%s", cause.message);
        } else if (value && strcmp(name, "server-key") == 0 && !contact->has_key) {
            if (!(contact->has_key = key_parse(value, &contact->key)))
                return text_refuse(file, fault, "a key has %d hexadecimal digits", 2 * KEY_BYTES);
        } else {
            return text_refuse(file, fault,
                               "a connection file has one 'address = ...' and one 'server-key = ...' at most");
        }
    }
    if (!has_address)
        return refuse(fault, INPUT, "%.300s is not a connection file: it has no address", file->path);
    return !(contact->has_key && contact->address.is_ipc) ||
           refuse(fault, INPUT, "%.300s has a key for an ipc address, which admits by user id", file->path);
}

bool contact_read(const char *path, Contact *contact, Fault *fault)
{
    TextFile file;
    const bool ok = text_open(&file, path, fault) && read_contact(&file, contact, fault);
    text_close(&file);
    return ok;
}

bool contact_write(const char *path, const Contact *contact, Fault *fault)
{
    char address[ADDRESS_BYTES], key[KEY_TEXT_BYTES], text[2 * CONTACT_BYTES];
    address_format(&contact->address, address);
    key_format(&contact->key, key);
    const char *quote = strpbrk(address, " \t") ? "\"" : "";
    const int length = sprintf(text,
                               "# A krylovd daemon. Name this file in KRYLOVD_SERVER; it holds no secret.\n"
                               "address = %s%s%s\n",
                               quote, address, quote);
    if (contact->has_key)
        sprintf(text + length, "server-key = %s\n", key);
    return text_write(path, text, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH, TEXT_REPLACES, fault);
}
