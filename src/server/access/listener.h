/* Binding sockets without exposing or destroying anything by accident. */
#ifndef SERVER_ACCESS_LISTENER_H
#define SERVER_ACCESS_LISTENER_H

#include "src/server/access/admission.h"

/* Port 0 is replaced by the real one. */
Status listener_bind(void *socket, const Admission *admission, Address *address, Error *err);

/* Deletes the socket file that listener_bind created. */
void listener_unlink(const Address *address);

#endif
