/* Binding sockets without exposing or destroying anything by accident. */
#ifndef SERVER_ACCESS_LISTENER_H
#define SERVER_ACCESS_LISTENER_H

#include "src/server/access/admission.h"

/* Whether only this host can connect to it. */
bool listener_is_local(const Address *address);

/* The most exposed of them. */
const Address *listener_widest(const AddressList *list);
bool listener_has_ipc(const AddressList *list);

/* Port 0 is replaced by the real one. */
Status listener_bind(void *socket, const Admission *admission, Address *address, Error *err);

/* Removes what listener_bind left in the file system. */
void listener_unlink(const Address *address);

#endif
