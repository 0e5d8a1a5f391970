#include "src/server/access/connection_file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void name_for_clients(Address *address, const char *advertised)
{
    char path[PATH_MAX];
    const char *host = address->host;
    if (address->is_ipc) {
        if (*host != '@' && realpath(host, path) && strlen(path) < sizeof address->host)
            memcpy(address->host, path, strlen(path) + 1);
    } else if (*advertised) {
        snprintf(address->host, sizeof address->host, "%s", advertised);
    } else if (!strcmp(host, "*") || !strcmp(host, "0.0.0.0") || !strcmp(host, "[::]")) {
        gethostname(address->host, sizeof address->host - 1);
    }
}

Status connection_file_publish(ConnectionFile *file, const Flags *flags, const AddressList *bound,
                               const Admission *admission, Error *err)
{
    const char *path = flags->connection_file.text;
    struct stat existing;
    Contact contact;
    Fault fault;
    if (!*path)
        return STATUS_OK;
    if (stat(path, &existing) == 0 && !(S_ISREG(existing.st_mode) && existing.st_size == 0) &&
        !contact_read(path, &contact, &fault))
        return fail(err, STATUS_BAD_INPUT, "--connection-file would replace another kind of file: %.400s",
                    fault.message);
    contact = (Contact){*addresses_widest(bound), .key = admission->own.public};
    contact.has_key = admission->keyring && !contact.address.is_ipc;
    name_for_clients(&contact.address, flags->advertise.host);
    if (!contact_write(path, &contact, &fault))
        return fail(err, STATUS_BAD_INPUT, "--connection-file: %.400s", fault.message);
    file->path = stat(path, &file->written) == 0 ? path : NULL;
    return STATUS_OK;
}

void connection_file_withdraw(ConnectionFile *file)
{
    struct stat now;
    if (file->path && stat(file->path, &now) == 0 && now.st_ino == file->written.st_ino)
        unlink(file->path);
    file->path = NULL;
}
