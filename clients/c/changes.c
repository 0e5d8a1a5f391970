#include "clients/c/changes.h"

#include <stdlib.h>

#define UNREPORTED UINT64_MAX

struct FailedChange {
    FailedChange *next;
    const kd_matrix *matrix;
    int change;
    /* A call at position p fails if position < p <= reported_at. */
    uint64_t position, reported_at;
    Fault cause;
};

int change_made_by(const kd_request *request)
{
    switch (request->job.kind_case) {
    case KD__JOB__KIND_UPDATE:
    case KD__JOB__KIND_COEFFICIENTS:
    case KD__JOB__KIND_UPDATE_DENSE:
    case KD__JOB__KIND_MULTIPLY_INTO: return CHANGES_VALUES;
    case KD__JOB__KIND_WELLS: return CHANGES_WELLS;
    case KD__JOB__KIND_CPR_WEIGHTS: return CHANGES_CPR_WEIGHTS;
    case KD__JOB__KIND_NULL_SPACE:
        return request->null_space.transposed ? CHANGES_TRANSPOSED_NULL_SPACE : CHANGES_NULL_SPACE;
    default: return 0;
    }
}

static const char *change_name(int changes)
{
    return changes & CHANGES_VALUES         ? "update"
           : changes == CHANGES_CPR_WEIGHTS ? "change of CPR's weights"
                                            : "change of wells or null space";
}

void changes_discard(kd_client *client, const kd_matrix *matrix, int changes, uint64_t before)
{
    const uint64_t next_to_run = client->requests ? client->requests->position : client->submitted + 1;
    for (FailedChange **link = &client->failed_changes; *link;) {
        FailedChange *failed = *link;
        const bool picked = failed->matrix == matrix && (failed->change & changes) && failed->position < before;
        if (picked || failed->reported_at < next_to_run) {
            *link = failed->next;
            free(failed);
        } else {
            link = &failed->next;
        }
    }
}

void changes_record_end(const kd_request *request)
{
    kd_client *client = request->client;
    kd_matrix *matrix = request->matrix;
    const int change = change_made_by(request);
    if (!change)
        return;
    if (!request->fault.status) {
        matrix->unconfirmed &= ~change;
        changes_discard(client, matrix, change, request->position);
        return;
    }
    FailedChange *failed = malloc(sizeof *failed);
    if (!failed) {
        matrix->unconfirmed |= change;
        return;
    }
    *failed = (FailedChange){client->failed_changes, matrix, change, request->position, UNREPORTED, request->fault};
    client->failed_changes = failed;
}

void changes_record_reported(const kd_request *request)
{
    kd_client *client = request->client;
    for (FailedChange *failed = client->failed_changes; failed; failed = failed->next)
        if (failed->position == request->position)
            failed->reported_at = client->submitted;
    changes_discard(client, NULL, 0, 0);
}

static bool check_input(const kd_request *request, const kd_matrix *matrix, int needs, const char *name, Fault *fault)
{
    if (!matrix)
        return true;
    if (matrix->unconfirmed & needs)
        return refuse(fault, INPUT, "it is unknown whether %s's last %s took effect: repeat it first", name,
                      change_name(matrix->unconfirmed & needs));
    for (const FailedChange *failed = request->client->failed_changes; failed; failed = failed->next)
        if (failed->matrix == matrix && (failed->change & needs) && failed->position < request->position &&
            request->position <= failed->reported_at)
            return refuse(fault, INPUT, "the call has not run, because %s's %s that was queued before it failed: %s",
                          name, change_name(failed->change), failed->cause.message);
    return true;
}

bool changes_check(const kd_request *request, Fault *fault)
{
    enum { OPERATOR = CHANGES_VALUES | CHANGES_WELLS };
    const DenseCall *dense = &request->dense;
    const bool reads_matrix = !change_made_by(request) || (dense->a && dense->multiply.beta != 0);
    return check_input(request, request->matrix, reads_matrix ? CHANGES_ALL : 0, "the matrix", fault) &&
           check_input(request, request->source, CHANGES_ALL, "the preconditioner source", fault) &&
           check_input(request, dense->a, OPERATOR, "an operand", fault) &&
           check_input(request, dense->in.resident, OPERATOR, "an operand", fault);
}
