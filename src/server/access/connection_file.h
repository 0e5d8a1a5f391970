/* The file that tells clients where the daemon is. It exists only while the daemon accepts requests. */
#ifndef SERVER_ACCESS_CONNECTION_FILE_H
#define SERVER_ACCESS_CONNECTION_FILE_H

#include "src/server/access/admission.h"

typedef struct {
    const char *path; /* NULL while there is none */
    struct stat written;
} ConnectionFile;

/* With --connection-file, writes the most exposed of the bound addresses to it. */
Status connection_file_publish(ConnectionFile *file, const Flags *flags, const AddressList *bound,
                               const Admission *admission, Error *err);

/* Deletes the file, unless another daemon has replaced it. */
void connection_file_withdraw(ConnectionFile *file);

#endif
