#include "clients/c/krylovd_mpi.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

enum { TEXT_BYTES = 1024 };

static int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

/* Gives every process the failure of the lowest one that has any. */
static kd_status agree(MPI_Comm comm, kd_status mine)
{
    struct {
        int rank, status;
    } first = {mine == KD_OK ? INT32_MAX : rank_in(comm), (int)mine};
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_2INT, MPI_MINLOC, comm);
    if (first.rank == INT32_MAX)
        return KD_OK;
    char message[TEXT_BYTES] = "";
    const int prefix = first.rank ? snprintf(message, sizeof message, "process %d: ", first.rank) : 0;
    snprintf(message + prefix, sizeof message - (size_t)prefix, "%s", kd_last_error());
    MPI_Bcast(message, sizeof message, MPI_CHAR, first.rank, comm);
    return kd_set_last_error((kd_status)first.status, message);
}

static kd_status join(const char *address, const char *options, kd_client **client)
{
    char *without_ranks;
    if (asprintf(&without_ranks, "%s ranks=0", options ? options : "") < 0)
        return kd_set_last_error(KD_ERR_MEMORY, "out of memory for the options");
    const kd_status status = kd_connect(address, without_ranks, client);
    free(without_ranks);
    return status;
}

kd_status kd_mpi_connect(MPI_Comm comm, const char *address, const char *options, kd_client **client)
{
    const int rank = rank_in(comm);
    kd_client *self = NULL;
    kd_status status = client ? KD_OK : kd_set_last_error(KD_ERR_INPUT, "kd_mpi_connect needs a place for the client");
    status = agree(comm, status == KD_OK && rank == 0 ? kd_connect(address, options, &self) : status);
    if (status == KD_OK) {
        char found[TEXT_BYTES] = "";
        snprintf(found, sizeof found, "%s", kd_client_address(self));
        MPI_Bcast(found, sizeof found, MPI_CHAR, 0, comm);
        status = agree(comm, rank == 0 ? KD_OK : join(found, options, &self));
    }
    if (status != KD_OK)
        kd_disconnect(&self);
    if (client)
        *client = self;
    return status;
}

static kd_status check_arguments(const kd_client *client, const kd_matrix_desc *local, kd_matrix *const *matrix)
{
    if (!client || !local || !matrix)
        return kd_set_last_error(KD_ERR_INPUT, "the client, the kd_matrix_desc or the place for the matrix is NULL");
    if (local->struct_size != sizeof *local)
        return kd_set_last_error(KD_ERR_INPUT,
                                 "the kd_matrix_desc lacks KD_MATRIX_DESC_INIT, or is from another version's header");
    return local->rows >= 0 ? KD_OK : kd_set_last_error(KD_ERR_INPUT, "the number of rows is negative");
}

kd_status kd_mpi_matrix_create(MPI_Comm comm, kd_client *client, const kd_matrix_desc *local, const char *options,
                               kd_matrix **matrix)
{
    if (matrix)
        *matrix = NULL;
    const kd_status mine = check_arguments(client, local, matrix), status = agree(comm, mine);
    if (mine != KD_OK || status != KD_OK)
        return status;

    uint64_t unique = 0;
    char group[32];
    TEMP_FAILURE_RETRY(getrandom(&unique, sizeof unique, 0));
    MPI_Bcast(&unique, 1, MPI_UINT64_T, 0, comm);
    snprintf(group, sizeof group, "mpi-%016" PRIx64, unique);

    kd_matrix_desc desc = *local;
    kd_member member = {KD_MEMBER_INIT, .group = group, .number = rank_in(comm), .rows = desc.rows};
    MPI_Comm_size(comm, &member.count);
    MPI_Scan(&member.rows, &member.first_row, 1, MPI_INT64_T, MPI_SUM, comm);
    member.first_row -= member.rows;
    MPI_Allreduce(&member.rows, &desc.rows, 1, MPI_INT64_T, MPI_SUM, comm);
    desc.member = &member;
    return kd_matrix_create(client, &desc, options, matrix);
}

void kd_mpi_disconnect(MPI_Comm comm, kd_client **client)
{
    if (rank_in(comm) != 0)
        kd_disconnect(client);
    MPI_Barrier(comm);
    kd_disconnect(client);
}
