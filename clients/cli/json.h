/* Setters that always give valid JSON: NaN, infinity and a missing text become null. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

json_t *json_from_real(double value);

void put_real(json_t *object, const char *key, double value);
void put_integer(json_t *object, const char *key, int64_t value);
void put_bool(json_t *object, const char *key, bool value);
void put_text(json_t *object, const char *key, const char *text);

/* These return the new child, which its parent owns. */
json_t *put_object(json_t *object, const char *key);
json_t *put_array(json_t *object, const char *key);
json_t *append_object(json_t *array);

void put_texts(json_t *object, const char *key, const char *const *texts, int64_t count);

/* One "key  value" line for each member that is neither an object nor an array. */
void print_members(json_t *object);

/* In printable ASCII, with escapes for all else. */
void print_json(const json_t *report);

#endif
