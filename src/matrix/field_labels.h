/* The field, such as velocity or pressure, that each row belongs to. */
#ifndef MATRIX_FIELD_LABELS_H
#define MATRIX_FIELD_LABELS_H

#include "src/matrix/distribution.h"

enum { MAX_FIELDS = 8 };

typedef struct {
    int count;             /* 0 for none; the same on every rank */
    const uint8_t *of_row; /* on the host, from 0, for each of this rank's rows; a complex row has one */
} FieldLabels;

static inline int64_t labelled_rows(const Distribution *d) { return scalar_rows(d) / d->parts; }

/* Collective. Checks the client's labels, and sends them to their owners, into `arena`. */
Status field_labels_import(const Distribution *d, const FieldsInput *given, Arena *arena, FieldLabels *out, Error *err);

#endif
