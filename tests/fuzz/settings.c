/* The files that people edit: a configuration, a list of keys, a secret key and a connection file. Each must mean the
 * same when it is saved with a byte-order mark and CRLF. */
#include "src/server/access/keyring.h"
#include "src/server/settings/flag_parser.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Flags flags;
    Error flags_error;
    size_t listed_keys;
    KeyPair pair;
    Contact contact;
    Fault list_fault, pair_fault, contact_fault;
} Meaning;

static void read_in_every_way(const char *path, Meaning *meaning)
{
    static char program[] = "krylovd", flag[] = "--config";
    char *arguments[] = {program, flag, (char *)path, NULL};
    Keyring *keyring;
    memset(meaning, 0, sizeof *meaning);
    if (flags_parse(3, arguments, &meaning->flags, &meaning->flags_error) == STATUS_OK)
        EXPECT(meaning->flags.listen.count > 0 && meaning->flags.action == ACTION_SERVE);
    keyring_open(path, false, &keyring, &meaning->list_fault);
    meaning->listed_keys = keyring_state(keyring).keys;
    keyring_close(&keyring);
    const bool is_key = key_pair_read(path, &meaning->pair, &meaning->pair_fault);
    const bool is_contact = contact_read(path, &meaning->contact, &meaning->contact_fault);
    EXPECT(!is_key || (!is_contact && meaning->listed_keys == 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static Meaning meaning;
    static char before[sizeof meaning];
    read_in_every_way(fuzz_file(data, size), &meaning);
    if (size > 0 && (memchr(data, '\r', size) || data[0] == 0xEF))
        return 0;
    char *other = malloc(3 + 2 * size + 1), *end = stpcpy(other, "\xEF\xBB\xBF");
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n')
            *end++ = '\r';
        *end++ = (char)data[i];
    }
    memcpy(before, &meaning, sizeof meaning);
    read_in_every_way(fuzz_file(other, (size_t)(end - other)), &meaning);
    EXPECT(memcmp(before, (const char *)&meaning, sizeof meaning) == 0);
    free(other);
    return 0;
}
