/* Queries to the daemon's catalog of kept matrices and detached jobs. */
#ifndef CLIENT_CATALOG_H
#define CLIENT_CATALOG_H

#include "clients/c/types.h"

/* Waits for the client's asynchronous calls, on which a query may depend. The progress callback may
 * end the wait, without cancelling them. */
kd_status catalog_flush(kd_client *client);

/* The daemon's listing, in a reply that the caller frees; or NULL. */
Kd__Reply *catalog_query(kd_client *client, Kd__Request__KindCase kind, Kd__Subject subject, Fault *fault);

/* Repeats the query until `is_final` holds or the time is up, and returns the last reply. The progress callback
 * may end the wait. */
Kd__Reply *catalog_poll(kd_client *client, Kd__Request__KindCase kind, Kd__Subject subject,
                        bool (*is_final)(const Kd__Listing *), double seconds, Fault *fault);

/* Frees the reply and returns KD_OK; without one, returns the fault's status. */
kd_status catalog_status(Kd__Reply *reply, const Fault *fault);

/* A list in one block, whose strings lie in the reply. The caller holds the list, or its only item. */
typedef struct {
    union {
        kd_matrix_list matrices;
        kd_job_list jobs;
    };
    Kd__Reply *reply;
    void *pointers; /* one for each item */
    max_align_t items[];
} OwnedList;

/* Takes over the reply. The other two accept NULL. */
kd_status owned_list_new(Kd__Reply *reply, size_t count, size_t item_bytes, OwnedList **out);
void owned_list_free(void *list);
void owned_item_free(void *first_item);

static inline Kd__Subject subject_of(const char *name, int64_t job, uint64_t handle)
{
    return (Kd__Subject){PROTOBUF_C_MESSAGE_INIT(&kd__subject__descriptor), .name = (char *)(name ? name : ""),
                         .job = (uint64_t)job, .handle = handle};
}

static inline kd_value_type value_type_from(int value_bytes, bool is_complex)
{
    if (value_bytes == sizeof(float))
        return is_complex ? KD_COMPLEX_FP32 : KD_FP32;
    return is_complex ? KD_COMPLEX_FP64 : KD_FP64;
}

#endif
