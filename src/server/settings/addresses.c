#include "src/server/settings/addresses.h"

#include <arpa/inet.h>
#include <string.h>

bool address_is_local(const Address *address)
{
    struct in_addr number;
    return address->is_ipc || strcmp(address->host, "[::1]") == 0 ||
           (inet_pton(AF_INET, address->host, &number) == 1 && ntohl(number.s_addr) >> 24 == IN_LOOPBACKNET);
}

const Address *addresses_widest(const AddressList *list)
{
    const Address *widest = list->items;
    for (const Address *address = widest; address < list->items + list->count; address++)
        if (!address->is_ipc && (widest->is_ipc || (address_is_local(widest) && !address_is_local(address))))
            widest = address;
    return widest;
}

bool addresses_have_ipc(const AddressList *list)
{
    for (int i = 0; i < list->count; i++)
        if (list->items[i].is_ipc)
            return true;
    return false;
}
