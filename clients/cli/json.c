#include "clients/cli/json.h"

#include "clients/cli/console.h"
#include "proto/text.h"

#include <math.h>
#include <string.h>

json_t *json_from_real(double value) { return isfinite(value) ? json_real(value) : json_null(); }

static json_t *json_from_text(const char *text)
{
    if (!text)
        return json_null();
    char *valid = strdup(text);
    if (valid)
        text_sanitize(valid, NULL);
    json_t *string = json_string(valid);
    free(valid);
    return string;
}

static json_t *put(json_t *object, const char *key, json_t *value)
{
    return json_object_set_new(object, key, value) ? NULL : value;
}

void put_real(json_t *object, const char *key, double value) { put(object, key, json_from_real(value)); }
void put_integer(json_t *object, const char *key, int64_t value) { put(object, key, json_integer(value)); }
void put_bool(json_t *object, const char *key, bool value) { put(object, key, json_boolean(value)); }
void put_text(json_t *object, const char *key, const char *text) { put(object, key, json_from_text(text)); }
json_t *put_object(json_t *object, const char *key) { return put(object, key, json_object()); }
json_t *put_array(json_t *object, const char *key) { return put(object, key, json_array()); }

json_t *append_object(json_t *array)
{
    json_t *object = json_object();
    return json_array_append_new(array, object) ? NULL : object;
}

void put_texts(json_t *object, const char *key, const char *const *texts, int64_t count)
{
    json_t *array = put_array(object, key);
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(array, json_from_text(texts[i]));
}

void print_members(json_t *object)
{
    progress_clear();
    for (void *member = json_object_iter(object); member; member = json_object_iter_next(object, member)) {
        const json_t *value = json_object_iter_value(member);
        if (json_is_object(value) || json_is_array(value))
            continue;
        printf("%-24s", json_object_iter_key(member));
        if (json_is_string(value)) {
            print_line(stdout, "%s", json_string_value(value));
            continue;
        }
        json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
        putchar('\n');
    }
}

/* DEL is the one control character that Jansson leaves unescaped. */
static int write_escaping_del(const char *bytes, size_t count, void *out)
{
    for (size_t i = 0; i < count; i++)
        if (bytes[i] == 0x7F)
            fputs("\\u007F", out);
        else
            putc(bytes[i], out);
    return 0;
}

void print_json(const json_t *report)
{
    json_dump_callback(report, write_escaping_del, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}
