/* Requests, from their bytes through the checks of their declarations to the rank that carries them out. An input is a
 * series of messages; each one's `instance` chooses its client, or with 0 has it sent as it is. */
#include "tests/fuzz/messages.h"
#include "tests/fuzz/rig.h"

enum { MAX_MESSAGES = 40 };

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return mutate_messages(&kd__request__descriptor, data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Bytes rest = {data, size};
    rig_begin(NULL);
    for (int count = 0; rest.size > 0 && count < MAX_MESSAGES; count++) {
        Bytes payload = fuzz_take(&rest, NEXT_MESSAGE);
        const Bytes header = fuzz_take(&payload, ITS_PAYLOAD);
        Kd__Request *request = kd__request__unpack(NULL, header.size, header.data);
        if (request && request->instance != 0)
            rig_send((int)(request->instance % RIG_CLIENTS), request, payload);
        else
            rig_send_bytes(0, header, payload);
        kd__request__free_unpacked(request, NULL);
    }
    rig_end();
    return 0;
}
