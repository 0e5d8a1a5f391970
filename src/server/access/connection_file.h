/* The file that tells clients where the daemon is. It exists only while the daemon takes requests. */
#ifndef SERVER_ACCESS_CONNECTION_FILE_H
#define SERVER_ACCESS_CONNECTION_FILE_H

#include "src/server/access/admission.h"

typedef struct {
    const char *path; /* NULL while there is none */
    struct stat written;
} ConnectionFile;

/* Names the most exposed of the bound addresses, if the flags ask for the file. */
Status connection_file_publish(ConnectionFile *file, const Flags *flags, const AddressList *bound,
                               const Admission *admission, Error *err);

/* Leaves the file if another daemon has replaced it. */
void connection_file_withdraw(ConnectionFile *file);

#endif
