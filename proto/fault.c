#include "proto/fault.h"

#include "proto/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *const names[] = {"ok",      "not_converged", "preconditioner", "input",     "memory",
                                    "device",  "unreachable",   "lost",           "timeout",   "cancelled",
                                    "refused", "protocol",      "internal",       "not_finite"};

static bool is_known(Kd__Status status) { return (size_t)status < sizeof names / sizeof *names; }

void fault_set(Fault *fault, Kd__Status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
    text_sanitize(fault->message, "");
    fault->status = status;
}

void fault_add_lines(Fault *fault, const char *lines)
{
    const size_t used = strlen(fault->message);
    snprintf(fault->message + used, sizeof fault->message - used, "%s", lines);
    text_sanitize(fault->message + used, "\n");
}

Kd__Failure fault_to_wire(const Fault *fault)
{
    Kd__Failure failure = KD__FAILURE__INIT;
    failure.status = fault->status;
    failure.message = (char *)fault->message;
    return failure;
}

void fault_from_wire(Fault *fault, const Kd__Failure *failure)
{
    const bool is_error = is_known(failure->status) && failure->status > KD__STATUS__NOT_CONVERGED;
    fault_set(fault, is_error ? failure->status : KD__STATUS__REFUSED, "%s", failure->message);
}

const char *fault_status_name(Kd__Status status) { return is_known(status) ? names[status] : "unknown"; }
