#include "clients/cli/commands.h"
#include "clients/cli/remote.h"

bool command_keygen(const Arguments *arguments, json_t *report)
{
    kd_key *key;
    const char *path = arguments->operands.count ? arguments->operands.items[0] : NULL;
    if (!remote_check(kd_key_create(path, arguments->user, arguments->admin, &key)))
        return false;
    put_text(report, "secret_file", key->path);
    put_text(report, "public_file", key->public_path);
    put_text(report, "user", key->user);
    put_text(report, "public_key", key->public_key);
    put_bool(report, "admin", arguments->admin);
    if (!arguments->json) {
        print_line(stderr,
                   "The secret key is in %s. A daemon's --authorized-keys needs this line, which is also in %s:",
                   key->path, key->public_path);
        print_line(stdout, "%s %s%s", key->user, key->public_key, arguments->admin ? " admin" : "");
    }
    kd_key_free(&key);
    return true;
}
