/* The addresses that the daemon listens on, and how exposed they are. */
#ifndef SERVER_SETTINGS_ADDRESSES_H
#define SERVER_SETTINGS_ADDRESSES_H

#include "proto/address.h"

enum { MAX_ADDRESSES = 16 };

typedef struct {
    Address items[MAX_ADDRESSES];
    int count;
} AddressList;

/* Whether only this host can connect to it. */
bool address_is_local(const Address *address);

/* The one that most clients can reach: a network address, else loopback, else ipc. */
const Address *addresses_widest(const AddressList *list);
bool addresses_have_ipc(const AddressList *list);

#endif
