/* Changes an input that is a series of messages with payloads. A change of bytes mostly leaves one that does not
 * unpack, and so spends a run through the whole daemon on its first check; this mostly changes one field. */
#ifndef FUZZ_MESSAGES_H
#define FUZZ_MESSAGES_H

#include "tests/fuzz/fuzz.h"

#include <protobuf-c/protobuf-c.h>

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

size_t mutate_messages(const ProtobufCMessageDescriptor *type, uint8_t *data, size_t size, size_t room, unsigned seed);

#endif
