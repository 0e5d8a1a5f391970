/* Matrices that are kept under a name, and the list of a user's matrices. */
#include "clients/c/catalog.h"
#include "clients/c/describe.h"
#include "clients/c/matrix.h"
#include "clients/c/request.h"
#include "clients/c/send.h"
#include "clients/c/thread.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    const kd_matrix_desc *desc;
} Named;

static bool describe_named(const void *given, kd_request *request, Fault *fault)
{
    const Named *named = given;
    return describe_matrix(named->desc, request, fault) &&
           request_set_name(request, named->name ? named->name : "", fault);
}

kd_status kd_matrix_keep(kd_client *client, const char *name, const kd_matrix_desc *desc, const char *options,
                         kd_matrix **matrix)
{
    kd_matrix *own = NULL;
    const Creation creation = {KD__JOB__KIND_CREATE, describe_named, &(Named){name, desc}};
    const kd_status status = create_and_wait(client, creation, options, matrix ? matrix : &own);
    kd_matrix_release(&own);
    return status;
}

static bool is_open(const Kd__Listing *listing) { return listing->handle != 0; }

static kd_status take_handle(kd_client *client, const Kd__Listing *listing, kd_matrix **matrix)
{
    Fault fault;
    if (!listing->handle || listing->n_matrices != 1)
        return kd_set_last_error(KD_ERR_TIMEOUT, "the matrix has not been loaded within the call's timeout");
    if (!client_lock(client, &fault))
        return publish(&fault);
    const Kd__MatrixInfo *info = listing->matrices[0];
    const int64_t entry_values = info->entry_size > 0 ? (int64_t)info->entry_size * info->entry_size : 1;
    if ((*matrix = malloc(sizeof **matrix))) {
        **matrix = (kd_matrix){.client = client,
                               .id = listing->handle,
                               .rows = info->rows,
                               .value_count = info->entries * entry_values,
                               .entry_values = entry_values,
                               .value_bytes = value_size(info->value_bytes, info->is_complex),
                               .block_size = info->block_size,
                               .index_base = info->index_base,
                               .is_dense = strcmp(info->type, "dense") == 0};
        matrix_init_lists(*matrix);
        LIST_INSERT_HEAD(&client->matrices, *matrix, in_client);
    } else {
        client_send_release(client, listing->handle);
    }
    client_unlock(client);
    return *matrix ? KD_OK : kd_set_last_error(KD_ERR_MEMORY, "out of memory for a matrix");
}

/* After a failed upload that is not yet reported, the name may still refer to an older matrix. */
static bool check_uploads(kd_client *client, const char *name, Fault *fault)
{
    if (!client_lock(client, fault))
        return false;
    const kd_request *upload = HASH_FIND(&client->failed_uploads, hash_text(0, name), kd_request, by_name);
    while (upload && strcmp(upload->name, name) != 0)
        upload = HASH_OWNER(hash_find_next(&upload->by_name), kd_request, by_name);
    if (upload)
        fault_set(fault, KD__STATUS__INPUT,
                  "'%s' is not opened, because its upload that was queued before it failed: %s", name,
                  upload->fault.message);
    client_unlock(client);
    return !upload;
}

kd_status kd_matrix_open(kd_client *client, const char *name, kd_matrix **matrix)
{
    Fault fault;
    if (matrix)
        *matrix = NULL;
    if (!client || !name || !matrix)
        return refuse_null(!client ? "client" : name ? "place for the matrix" : "name");
    kd_status status = catalog_flush(client);
    if (status != KD_OK)
        return status;
    if (!check_uploads(client, name, &fault))
        return publish(&fault);
    Kd__Reply *reply =
        catalog_poll(client, KD__REQUEST__KIND_OPEN, subject_of(name, 0, 0), is_open, client->settings.timeout, &fault);
    if (!reply)
        return publish(&fault);
    status = take_handle(client, reply->listing, matrix);
    kd__reply__free_unpacked(reply, NULL);
    return status;
}

kd_status kd_matrix_remove(kd_client *client, const char *name)
{
    Fault fault;
    const kd_status status = name ? catalog_flush(client) : refuse_null("name");
    if (status != KD_OK)
        return status;
    return catalog_status(catalog_query(client, KD__REQUEST__KIND_REMOVE, subject_of(name, 0, 0), &fault), &fault);
}

static kd_matrix_info describe_listed(const Kd__MatrixInfo *info)
{
    return (kd_matrix_info){.name = info->name,
                            .id = (int64_t)info->id,
                            .type = info->type,
                            .rows = info->rows,
                            .columns = info->columns,
                            .entries = info->entries * info->entry_size * info->entry_size,
                            .block_size = info->block_size,
                            .value_type = value_type_from(info->value_bytes, info->is_complex),
                            .ranks = info->ranks,
                            .device = info->on_gpu ? "gpu" : "cpu",
                            .options = info->options,
                            .kept_time = info->kept_time};
}

/* Lists one matrix, or all if `matrix` is NULL. */
static kd_status list(kd_client *client, const kd_matrix *matrix, OwnedList **out)
{
    Fault fault;
    kd_status status = catalog_flush(client);
    if (status != KD_OK)
        return status;
    if (matrix && !matrix->id)
        return kd_set_last_error(KD_ERR_INPUT, "the matrix does not exist, because its creation failed");
    Kd__Reply *reply =
        catalog_query(client, KD__REQUEST__KIND_LIST_MATRICES, subject_of(NULL, 0, matrix ? matrix->id : 0), &fault);
    if (!reply)
        return publish(&fault);
    const size_t count = reply->listing->n_matrices;
    if ((status = owned_list_new(reply, count, sizeof(kd_matrix_info), out)) != KD_OK)
        return status;
    kd_matrix_info *items = (kd_matrix_info *)(*out)->items;
    const kd_matrix_info **pointers = (*out)->pointers;
    for (size_t i = 0; i < count; i++) {
        items[i] = describe_listed(reply->listing->matrices[i]);
        pointers[i] = &items[i];
    }
    (*out)->matrices = (kd_matrix_list){(int64_t)count, pointers, reply->listing->damaged_files};
    return KD_OK;
}

kd_status kd_list_matrices(kd_client *client, kd_matrix_list **matrices)
{
    OwnedList *owned = NULL;
    if (!matrices)
        return refuse_null("place for the list");
    const kd_status status = list(client, NULL, &owned);
    *matrices = owned ? &owned->matrices : NULL;
    return status;
}

void kd_matrix_list_free(kd_matrix_list **matrices)
{
    if (!matrices)
        return;
    owned_list_free(*matrices);
    *matrices = NULL;
}

kd_status kd_matrix_get_info(kd_matrix *matrix, kd_matrix_info **info)
{
    OwnedList *owned = NULL;
    if (info)
        *info = NULL;
    if (!matrix || !info)
        return refuse_null(matrix ? "place for the description" : "matrix");
    const kd_status status = list(matrix->client, matrix, &owned);
    *info = owned ? (kd_matrix_info *)owned->items : NULL;
    return status;
}

void kd_matrix_info_free(kd_matrix_info **info)
{
    if (!info)
        return;
    owned_item_free(*info);
    *info = NULL;
}
