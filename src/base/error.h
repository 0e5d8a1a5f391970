/* The code that finds a problem writes the message, in the client's numbering; callers pass the status up. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    STATUS_OK,
    STATUS_BAD_INPUT,      /* sizes, indices or options */
    STATUS_NOT_FINITE,     /* the values hold NaN or infinity, or overflow */
    STATUS_PRECONDITIONER, /* it cannot be built from these values */
    STATUS_NO_MEMORY,      /* on the host or the device, or past a limit of size */
    STATUS_DEVICE,         /* there is no GPU, or it failed */
    STATUS_CANCELLED,
    STATUS_INTERNAL,
} Status;

typedef struct {
    Status status;
    char message[508];
} Error;

void error_set(Error *err, Status status, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Records the message and has the value of `status`. */
#define fail(err, status, ...) (error_set(err, status, __VA_ARGS__), status)

/* For functions with a local `Status rc` and one exit, `done`. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        if ((rc = (call)) != STATUS_OK)                                                                                \
            goto done;                                                                                                 \
    } while (0)

/* A zeroed array, which is never NULL for a count of zero; or NULL, with the size in `err`. */
void *array_new(int64_t count, size_t item_size, Error *err);

/* Points `pointer` at a new zeroed array, and has the value of a Status. */
#define NEW_ARRAY(pointer, count, err)                                                                                 \
    (((pointer) = array_new(count, sizeof *(pointer), err)) ? STATUS_OK : STATUS_NO_MEMORY)

#endif
