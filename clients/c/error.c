#include "config.h"

#include "clients/c/error.h"

#include <string.h>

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

bool read_struct(const void *given, void *copy, size_t size, const char *name, Fault *fault)
{
    memset(copy, 0, size);
    if (!given)
        return refuse(fault, INPUT, "the %s is NULL", name);
    const size_t given_size = *(const size_t *)given;
    if (given_size != size)
        return refuse(fault, INPUT,
                      "the %s has a struct_size of %zu, not %zu: start it with its KD_..._INIT macro, and compile with "
                      "the header of libkrylovd " PACKAGE_VERSION,
                      name, given_size, size);
    memcpy(copy, given, size);
    return true;
}
