#include "config.h"

#include "clients/c/error.h"

#include <string.h>

enum { MAX_STRUCT = 4096 };

static _Thread_local Fault last_fault;

kd_status publish(const Fault *fault)
{
    last_fault = *fault;
    return (kd_status)fault->status;
}

kd_status refuse_null(const char *name)
{
    Fault fault;
    fault_set(&fault, KD__STATUS__INPUT, "the %s is NULL", name);
    return publish(&fault);
}

kd_status kd_set_last_error(kd_status status, const char *message)
{
    Fault fault = {(Kd__Status)status, ""}; /* `message` may be the last one itself */
    fault_add_lines(&fault, message ? message : "");
    return publish(&fault);
}

const char *kd_last_error(void) { return last_fault.message; }
const char *kd_status_name(kd_status status) { return fault_status_name((Kd__Status)status); }
const char *kd_version(void) { return PACKAGE_VERSION; }

bool read_struct(const void *given, void *ours, size_t our_size, const char *name, Fault *fault)
{
    memset(ours, 0, our_size);
    if (!given)
        return refuse(fault, INPUT, "the %s is NULL", name);
    const size_t size = *(const size_t *)given;
    if (size <= sizeof size || size > MAX_STRUCT)
        return refuse(fault, INPUT, "the %s has a struct_size of %zu: start it with its KD_..._INIT macro", name, size);
    memcpy(ours, given, size < our_size ? size : our_size);
    for (size_t i = our_size; i < size; i++)
        if (((const char *)given)[i])
            return refuse(fault, INPUT, "the %s sets a field that libkrylovd " PACKAGE_VERSION " does not have", name);
    return true;
}
