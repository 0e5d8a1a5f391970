/* Binding sockets without exposing or destroying anything by accident. */
#ifndef SERVER_ACCESS_LISTENER_H
#define SERVER_ACCESS_LISTENER_H

#include "src/server/access/admission.h"

/* Port 0 is replaced by the real one. */
Status listener_bind(void *socket, const Admission *admission, Address *address, Error *err);

/* Removes what listener_bind left in the file system. */
void listener_unlink(const Address *address);

#endif
