#include "clients/cli/formats/matlab_elements.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

enum { TYPE_INT8 = 1, TYPE_INT32 = 5, TYPE_UINT32 = 6, TYPE_ARRAY = 14, TYPE_COMPRESSED = 15 };
enum { CLASS_STRUCT = 2, CLASS_SPARSE = 5, CLASS_UINT64 = 15, CLASS_OPAQUE = 17, FLAG_COMPLEX = 0x800, TAG_BYTES = 8 };

typedef struct {
    Input *in;
    bool is_big_endian;
    size_t offset;  /* of the variable in the file */
    char name[100]; /* of the variable, once it is known */
} Checker;

/* The data of an element, or what is left of it. */
typedef struct {
    uint32_t type;
    unsigned char *data;
    size_t size;
} Element;

static uint32_t word_at(const Checker *c, const unsigned char *bytes)
{
    uint32_t word = 0;
    for (int i = 0; i < 4; i++)
        word = word << 8 | bytes[c->is_big_endian ? i : 3 - i];
    return word;
}

static void complain(const Checker *c, const char *cause)
{
    input_complain(c->in, "the variable %s%sat byte %zu is damaged: %s", c->name, *c->name ? " " : "", c->offset,
                   cause);
}
#define refuse(c, cause) (complain(c, cause), false)

/* Up to 4 bytes of data may be inside the tag. */
static bool next_element(const Checker *c, Element *parent, Element *child)
{
    if (parent->size < TAG_BYTES)
        return refuse(c, "it ends before one of its parts");
    const uint32_t first = word_at(c, parent->data);
    const bool is_small = first >> 16;
    *child = is_small ? (Element){first & 0xFFFF, parent->data + 4, first >> 16}
                      : (Element){first, parent->data + TAG_BYTES, word_at(c, parent->data + 4)};
    if (child->size > (is_small ? 4 : parent->size - TAG_BYTES))
        return refuse(c, "a part is larger than the whole");
    const size_t taken = MIN(parent->size, TAG_BYTES + (is_small ? 0 : roundup(child->size, 8)));
    parent->data += taken;
    parent->size -= taken;
    return true;
}

/* `count` is negative where any will do. */
static bool check_numbers(const Checker *c, Element *array, double count)
{
    static const int sizes[] = {0, 1, 1, 2, 2, 4, 4, 4, 0, 8, 0, 0, 8, 8};
    Element numbers = {0};
    if (!next_element(c, array, &numbers))
        return false;
    if (numbers.type >= sizeof sizes / sizeof *sizes || !sizes[numbers.type])
        return refuse(c, "its numbers are of no known type");
    return count < 0 || count * sizes[numbers.type] == (double)numbers.size ||
           refuse(c, "its dimensions do not match the size of its data");
}

static bool check_indices(const Checker *c, Element *array)
{
    Element indices = {0};
    return next_element(c, array, &indices) &&
           (((indices.type == TYPE_INT32 || indices.type == TYPE_UINT32) && indices.size % 4 == 0) ||
            refuse(c, "its indices are not 32-bit integers"));
}

static bool check_array(Checker *c, Element array, int depth, bool *is_opaque);

static bool check_fields(Checker *c, Element *array, int depth) /* NOLINT(misc-no-recursion) */
{
    Element length = {0}, names = {0}, field = {0};
    const unsigned char *inside_tag = array->data + 4; /* where libmatio expects the length */
    if (!next_element(c, array, &length) || !next_element(c, array, &names))
        return false;
    const uint32_t name_length = length.size == 4 ? word_at(c, length.data) : 0;
    if (length.type != TYPE_INT32 || length.data != inside_tag || !name_length || names.size % name_length)
        return refuse(c, "the names of its fields are malformed");
    for (size_t i = 0; i < names.size / name_length; i++)
        if (!next_element(c, array, &field) || (field.type != TYPE_ARRAY && !refuse(c, "a field is no array")) ||
            (field.size && !check_array(c, field, depth + 1, &(bool){false})))
            return false;
    return true;
}

static bool check_array(Checker *c, Element array, int depth, bool *is_opaque) /* NOLINT(misc-no-recursion) */
{
    Element flags, dimensions, name;
    if (!next_element(c, &array, &flags))
        return false;
    if (flags.type != TYPE_UINT32 || flags.size != 8)
        return refuse(c, "its flags are malformed");
    const uint32_t bits = word_at(c, flags.data), kind = bits & 0xFF;
    double count = 1;
    *is_opaque = kind != CLASS_STRUCT && (kind < CLASS_SPARSE || kind > CLASS_UINT64);
    if (!*is_opaque) {
        if (!next_element(c, &array, &dimensions) || !next_element(c, &array, &name))
            return false;
        if (dimensions.type != TYPE_INT32 || dimensions.size < 8 || dimensions.size % 4 || name.type != TYPE_INT8 ||
            (depth && name.size))
            return refuse(c, "its dimensions or its name are malformed");
        if (!depth)
            snprintf(c->name, sizeof c->name, "%.*s", (int)MIN(name.size, sizeof c->name), name.data);
        for (size_t i = 0; i < dimensions.size; i += 4)
            count *= word_at(c, dimensions.data + i);
        *is_opaque = dimensions.size > 8 || (kind == CLASS_STRUCT && (count != 1 || depth == MATLAB_MAX_DEPTH)) ||
                     (!depth && !name.size); /* the last is MATLAB's store for objects */
    }
    if (*is_opaque) {
        flags.data[c->is_big_endian ? 3 : 0] = CLASS_OPAQUE;
        return true;
    }
    if (kind == CLASS_STRUCT)
        return check_fields(c, &array, depth);
    for (int i = 0; kind == CLASS_SPARSE && i < 2; i++)
        if (!check_indices(c, &array))
            return false;
    count = kind == CLASS_SPARSE ? -1 : count;
    return check_numbers(c, &array, count) && (!(bits & FLAG_COMPLEX) || check_numbers(c, &array, count));
}

/* Replaces the data by what it unpacks to. */
static bool inflate_element(const Checker *c, Element *element)
{
    z_stream stream = {.next_in = element->data, .avail_in = (uInt)element->size};
    unsigned char *bytes = NULL;
    bool has_memory = true;
    int status = inflateInit(&stream);
    while (status == Z_OK && stream.total_out <= UINT32_MAX) {
        stream.avail_out = (uInt)MIN(stream.total_out + element->size + 256, 1U << 30);
        if (!(has_memory = RESIZE(bytes, (int64_t)(stream.total_out + stream.avail_out))))
            break;
        stream.next_out = bytes + stream.total_out;
        status = inflate(&stream, Z_NO_FLUSH);
    }
    free(element->data);
    *element = (Element){.data = bytes, .size = stream.total_out};
    inflateEnd(&stream);
    return has_memory && (status == Z_STREAM_END || refuse(c, "its compressed data is invalid or cut short"));
}

static bool write_array(const Checker *c, const Element *array, FILE *copy)
{
    const uint32_t tag[] = {TYPE_ARRAY, (uint32_t)roundup(array->size, 8)};
    for (int i = 0; i < TAG_BYTES; i++)
        fputc((int)(tag[i / 4] >> 8 * (c->is_big_endian ? 3 - i % 4 : i % 4) & 0xFF), copy);
    fwrite(array->data, 1, array->size, copy);
    fwrite((char[8]){0}, 1, -array->size % 8, copy);
    return !fflush(copy) || input_fail(c->in, "it cannot be unpacked: %s", strerror(errno));
}

static bool copy_variable(Checker *c, FILE *copy)
{
    const unsigned char *tag = input_peek(c->in, TAG_BYTES);
    if (!tag)
        return refuse(c, "the file ends inside its tag");
    const uint32_t type = word_at(c, tag), size = word_at(c, tag + 4);
    if (type != TYPE_ARRAY && type != TYPE_COMPRESSED)
        return refuse(c, "it is no array");
    input_skip(c->in, TAG_BYTES);
    Element whole = {type, NULL, 0};
    whole.size = input_take(c->in, size, &whole.data);
    bool ok = (whole.size == size && !c->in->failed) ||
              input_fail(c->in, "the file ends after %zu of the %" PRIu32 " bytes of the variable at byte %zu",
                         whole.size, size, c->offset);
    Element array = whole;
    if (ok && type == TYPE_COMPRESSED) {
        ok = inflate_element(c, &whole);
        ok = ok && next_element(c, &(Element){0, whole.data, whole.size}, &array) &&
             (array.type == TYPE_ARRAY || refuse(c, "it is no array"));
    }
    bool is_opaque = true;
    ok = ok && (!array.size || check_array(c, array, 0, &is_opaque)) && (is_opaque || write_array(c, &array, copy));
    free(whole.data);
    c->offset += TAG_BYTES + size;
    *c->name = '\0';
    return ok;
}

bool matlab_copy_checked(Input *in, FILE *copy)
{
    const unsigned char *header = input_peek(in, MATLAB_HEADER_BYTES);
    Checker c = {.in = in, .is_big_endian = header[MATLAB_HEADER_BYTES - 2] == 'M', .offset = MATLAB_HEADER_BYTES};
    fwrite(header, 1, MATLAB_HEADER_BYTES, copy);
    fflush(copy);
    input_skip(in, MATLAB_HEADER_BYTES);
    while (input_peek(in, 1))
        if (!copy_variable(&c, copy))
            return false;
    return !in->failed;
}
