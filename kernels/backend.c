#include "kernels/backend.h"

#include <stdarg.h>
#include <stdio.h>

void backend_fail(Backend *backend, BackendFailure failure, const char *format, ...)
{
    if (backend->failure != BACKEND_OK)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(backend->message, sizeof backend->message, format, arguments);
    va_end(arguments);
    backend->failure = failure;
}
