/* Files of named arrays, as MATLAB and NumPy save them: which is the matrix, and which its right-hand side. */
#ifndef CLI_FORMATS_VARIABLES_H
#define CLI_FORMATS_VARIABLES_H

#include "clients/cli/entries.h"
#include "clients/cli/formats/input.h"

typedef enum { WANT_MATRIX, WANT_RHS, WANT_VECTORS } Want;

typedef struct {
    Want want;
    const char *name; /* from FILE:NAME, or NULL */
    Entries *entries;
    EmbeddedRhs *rhs; /* NULL unless it is wanted beside the matrix */
} Selection;

enum { MAX_VARIABLE_NAME = 200 };

typedef struct {
    char name[MAX_VARIABLE_NAME]; /* a struct's field is STRUCT.FIELD */
    int64_t rows, columns;
    void *source;
} Variable;

typedef struct {
    Variable *items;
    int64_t count;
    bool (*load)(Input *in, void *context, const Variable *variable, Entries *entries);
    void *context;
} Variables;

bool variables_add(Variables *variables, const char *name, int64_t rows, int64_t columns, void *source);

/* Loads what is wanted, or fails with a list to choose from. */
bool variables_read(Input *in, const Variables *variables, const Selection *selection);

/* Appends to a list for a message, with commas; "..." stands for what does not fit. */
void list_item(char *list, size_t size, const char *item);

#endif
