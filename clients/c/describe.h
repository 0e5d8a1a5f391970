/* Turns a kd_matrix_desc into a job, checking all that the daemon cannot see. */
#ifndef CLIENT_DESCRIBE_H
#define CLIENT_DESCRIBE_H

#include "clients/c/types.h"

/* Fills in the request and its matrix. */
bool describe_matrix(const kd_matrix_desc *given, kd_request *request, Fault *fault);
bool describe_member(const kd_member *given, kd_request *request, Fault *fault);

/* `bytes` are those of a real number, or of each part of a complex one. */
bool describe_value_type(kd_value_type type, int32_t *bytes, protobuf_c_boolean *is_complex, Fault *fault);
static inline int value_size(int32_t bytes, bool is_complex) { return is_complex ? 2 * bytes : bytes; }

bool describe_index_type(kd_index_type type, int32_t *bytes, Fault *fault);
bool check_block_layout(kd_block_layout layout, Fault *fault);

/* `data` may be NULL only where there are no items. */
bool describe_array(Array *array, const char *name, const void *data, int64_t items, int64_t item_bytes,
                    int64_t columns, Fault *fault);

/* For a matrix, or a member, of `rows` rows. */
bool describe_coordinates(const double *coordinates, int64_t points, int32_t dimension, kd_request *request,
                          Fault *fault);
bool describe_field_labels(const int32_t *labels, int64_t count, int64_t rows, kd_request *request, Fault *fault);

#endif
