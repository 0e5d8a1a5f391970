#include "src/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void error_set(Error *err, Status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->status = status;
}

void *array_new(int64_t count, size_t item_size, Error *err)
{
    void *array = calloc(count ? (size_t)count : 1, item_size);
    if (!array)
        error_set(err, STATUS_NO_MEMORY, "out of host memory: %.0f bytes more are needed",
                  (double)count * (double)item_size);
    return array;
}
