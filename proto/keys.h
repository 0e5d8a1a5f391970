/* CURVE keys, user names, key files and connection files. docs/security.md shows the formats. */
#ifndef PROTO_KEYS_H
#define PROTO_KEYS_H

#include "proto/address.h"
#include "proto/text_file.h"

enum { KEY_BYTES = 32, KEY_TEXT_BYTES = 2 * KEY_BYTES + 1, USER_NAME_BYTES = 64 };

typedef struct {
    uint8_t bytes[KEY_BYTES];
} Key;

typedef struct {
    Key public, secret;
} KeyPair;

/* Keys are shown in hexadecimal: ZeroMQ's Z85 has characters that are special in shells and configuration files. */
bool key_parse(const char *text, Key *key);
void key_format(const Key *key, char text[KEY_TEXT_BYTES]);

bool key_pair_generate(KeyPair *pair, Fault *fault);

/* Refuses a file that group or others can access. Error messages never quote its contents. */
bool key_pair_read(const char *path, KeyPair *pair, Fault *fault);
/* Never replaces a file. */
bool key_pair_write(const char *path, const KeyPair *pair, Fault *fault);

/* Makes the socket a CURVE client of the server with this public key, for later connections. */
bool key_pair_apply(const KeyPair *own, const Key *server, void *socket);

/* A valid name is safe in a path, a log and a command line. */
bool user_name_is_valid(const char *name);
#define USER_NAME_RULE "1 to 63 letters, digits and ._-@, of which the first is a letter, a digit or _"

/* The login name, or else "uid-" and the number. */
void user_name_of(uid_t uid, char name[USER_NAME_BYTES]);

/* What a client needs to connect to a daemon. */
typedef struct {
    Address address;
    bool has_key;
    Key key;
} Contact;

enum { CONTACT_BYTES = ADDRESS_BYTES + KEY_TEXT_BYTES };

/* An address, which for TCP may end in a slash and the daemon's public key. */
bool contact_parse(const char *text, Contact *contact, Fault *fault);
void contact_format(const Contact *contact, char text[CONTACT_BYTES]);

/* Read and write a connection file. */
bool contact_read(const char *path, Contact *contact, Fault *fault);
bool contact_write(const char *path, const Contact *contact, Fault *fault);

#endif
