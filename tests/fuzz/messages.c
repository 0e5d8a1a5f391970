#include "tests/fuzz/messages.h"

#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

enum { MAX_MESSAGES = 64, MORE_TEXT = 32 };

/* One of a message's values, each as likely as the others. */
typedef struct {
    unsigned *seed;
    int seen;
    const ProtobufCFieldDescriptor *field;
    void *value;
} Choice;

static int below(unsigned *seed, size_t end) { return (int)((size_t)rand_r(seed) % end); }

static size_t size_of(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_ENUM:
    case PROTOBUF_C_TYPE_BOOL: return sizeof(int32_t);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_DOUBLE: return sizeof(int64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE: return sizeof(void *);
    default: return 0; /* left to the changes of bytes */
    }
}

static void choose(ProtobufCMessage *message, Choice *choice)
{
    for (unsigned i = 0; message && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        const void *quantifier = (char *)message + field->quantifier_offset;
        const bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        char *value = (char *)message + field->offset;
        if (!size_of(field->type) ||
            (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(const uint32_t *)quantifier != field->id))
            continue;
        value = is_list ? *(char **)value : value;
        for (size_t left = is_list ? *(const size_t *)quantifier : 1; left > 0; left--, value += size_of(field->type))
            if (field->type == PROTOBUF_C_TYPE_MESSAGE)
                choose(*(ProtobufCMessage **)value, choice);
            else if (below(choice->seed, (size_t)++choice->seen) == 0)
                choice->field = field, choice->value = value;
    }
}

static void change_text(char **text)
{
    const size_t length = strlen(*text);
    char *changed = calloc(length + MORE_TEXT + 1, 1);
    stpcpy(changed, *text);
    changed[LLVMFuzzerMutate((uint8_t *)changed, length, length + MORE_TEXT)] = '\0';
    if (*text != protobuf_c_empty_string)
        free(*text);
    *text = changed;
}

/* Small, near the old one, or near a power of two. */
static uint64_t changed_number(uint64_t old, unsigned *seed)
{
    const uint64_t step = (uint64_t)below(seed, 3) - 1;
    switch (below(seed, 3)) {
    case 0: return (uint64_t)below(seed, 10) - 1;
    case 1: return old + step;
    default: return (UINT64_C(1) << below(seed, 64)) + step;
    }
}

static void change_value(const Choice *choice)
{
    uint64_t number = 0; /* little-endian, so that its start serves a narrower field */
    switch (choice->field->type) {
    case PROTOBUF_C_TYPE_STRING: change_text(choice->value); break;
    case PROTOBUF_C_TYPE_BOOL: *(protobuf_c_boolean *)choice->value ^= 1; break;
    case PROTOBUF_C_TYPE_DOUBLE: LLVMFuzzerMutate(choice->value, sizeof(double), sizeof(double)); break;
    default:
        memcpy(&number, choice->value, size_of(choice->field->type));
        number = changed_number(number, choice->seed);
        memcpy(choice->value, &number, size_of(choice->field->type));
    }
}

typedef struct {
    uint8_t *data;
    size_t size, room;
} Input;

/* `part` lies in the input, and `with` does not. False if there is no room. */
static bool replace(Input *input, Bytes part, Bytes with)
{
    const size_t start = (size_t)(part.data - input->data);
    if (input->size - part.size + with.size > input->room)
        return false;
    memmove(input->data + start + with.size, part.data + part.size, input->size - start - part.size);
    memcpy(input->data + start, with.data, with.size);
    input->size = input->size - part.size + with.size;
    return true;
}

static bool change_field(Input *input, Bytes header, const ProtobufCMessageDescriptor *type, unsigned *seed)
{
    ProtobufCMessage *message = protobuf_c_message_unpack(type, NULL, header.size, header.data);
    Choice choice = {.seed = seed};
    bool changed = false;
    choose(message, &choice);
    if (choice.field) {
        change_value(&choice);
        uint8_t *packed = malloc(protobuf_c_message_get_packed_size(message) + 1);
        changed = replace(input, header, (Bytes){packed, protobuf_c_message_pack(message, packed)});
        free(packed);
    }
    protobuf_c_message_free_unpacked(message, NULL);
    return changed;
}

static bool repeat_before(Input *input, Bytes message, Bytes other)
{
    uint8_t *copy = malloc(message.size + sizeof NEXT_MESSAGE);
    memcpy(mempcpy(copy, message.data, message.size), NEXT_MESSAGE, sizeof NEXT_MESSAGE);
    const bool changed = replace(input, (Bytes){other.data, 0}, (Bytes){copy, message.size + strlen(NEXT_MESSAGE)});
    free(copy);
    return changed;
}

static bool change_a_message(Input *input, const ProtobufCMessageDescriptor *type, unsigned *seed)
{
    Bytes messages[MAX_MESSAGES], rest = {input->data, input->size};
    size_t count = 0;
    while (rest.size > 0 && count < MAX_MESSAGES)
        messages[count++] = fuzz_take(&rest, NEXT_MESSAGE);
    if (count == 0)
        return false;
    const Bytes message = messages[below(seed, count)];
    Bytes payload = message;
    const Bytes header = fuzz_take(&payload, ITS_PAYLOAD);
    switch (below(seed, 8)) {
    case 0: return repeat_before(input, message, messages[below(seed, count)]);
    case 1: return payload.size > 0 && LLVMFuzzerMutate((uint8_t *)payload.data, payload.size, payload.size);
    default: return change_field(input, header, type, seed);
    }
}

size_t mutate_messages(const ProtobufCMessageDescriptor *type, uint8_t *data, size_t size, size_t room, unsigned seed)
{
    Input input = {data, size, room};
    if (below(&seed, 4) > 0 && change_a_message(&input, type, &seed))
        return input.size;
    return LLVMFuzzerMutate(data, size, room);
}
