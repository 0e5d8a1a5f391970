/* What the calls on kept matrices and detached jobs share. */
#ifndef CLIENT_SHELF_H
#define CLIENT_SHELF_H

#include "clients/c/client.h"

/* The daemon's listing, in a reply that the caller frees; or NULL. */
Kd__Reply *shelf_ask(kd_client *client, Kd__Request__KindCase kind, Kd__Subject subject, Fault *fault);

/* Asks again and again, until `is_final` says so or the time is up, and gives the last reply. The progress callback
 * may end the wait. */
Kd__Reply *shelf_await(kd_client *client, Kd__Request__KindCase kind, Kd__Subject subject,
                       bool (*is_final)(const Kd__Listing *), double seconds, Fault *fault);

/* For an answer that says nothing but that it worked. */
kd_status shelf_conclude(Kd__Reply *reply, const Fault *fault);

static inline Kd__Subject subject_of(const char *name, int64_t job, uint64_t handle)
{
    return (Kd__Subject){PROTOBUF_C_MESSAGE_INIT(&kd__subject__descriptor), (char *)(name ? name : ""), (uint64_t)job,
                         handle, false};
}

static inline kd_value_type value_type_from(int value_bytes, bool is_complex)
{
    if (value_bytes == sizeof(float))
        return is_complex ? KD_COMPLEX_FP32 : KD_FP32;
    return is_complex ? KD_COMPLEX_FP64 : KD_FP64;
}

#endif
