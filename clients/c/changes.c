/* A queued change can be cancelled long before its turn. So a failed one waits in its matrix's list UNSORTED, until the
 * calls before it have run. Then it moves to the list of its kind, which is therefore in the order of the calls. */
#include "clients/c/changes.h"

#include <stdlib.h>
#include <strings.h>

#define UNREPORTED UINT64_MAX

enum { UNSORTED = CHANGE_KINDS };

struct FailedChange {
    TAILQ_ENTRY(FailedChange) in_matrix;
    HashNode by_position;
    kd_matrix *matrix;
    int change, list;
    /* A call at position p fails if position < p <= reported_at. */
    uint64_t reported_at;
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
    case KD__JOB__KIND_FIELDS: return CHANGES_FIELDS;
    case KD__JOB__KIND_COORDINATES: return CHANGES_NEAR_NULL_SPACE;
    case KD__JOB__KIND_NULL_SPACE:
        return request->null_space.near         ? CHANGES_NEAR_NULL_SPACE
               : request->null_space.transposed ? CHANGES_TRANSPOSED_NULL_SPACE
                                                : CHANGES_NULL_SPACE;
    default: return 0;
    }
}

static const char *change_name(int changes)
{
    return changes & CHANGES_VALUES             ? "update"
           : changes == CHANGES_CPR_WEIGHTS     ? "change of CPR's weights"
           : changes == CHANGES_FIELDS          ? "change of fields"
           : changes == CHANGES_NEAR_NULL_SPACE ? "change of coordinates or near null space"
                                                : "change of wells or null space";
}

static int kind_of(int change) { return ffs(change) - 1; }

static void discard(FailedChange *failed)
{
    TAILQ_REMOVE(&failed->matrix->failed[failed->list], failed, in_matrix);
    hash_remove(&failed->matrix->client->failed_changes, &failed->by_position);
    free(failed);
}

/* Discards the oldest ones that do not stop a call at this position, and returns the first that does; or NULL. */
static const FailedChange *first_to_stop(FailedChanges *list, uint64_t position)
{
    FailedChange *failed = TAILQ_FIRST(list);
    for (FailedChange *next; failed && failed->reported_at < position; failed = next) {
        next = TAILQ_NEXT(failed, in_matrix);
        discard(failed);
    }
    return failed;
}

static void discard_all(FailedChanges *list)
{
    for (FailedChange *failed = TAILQ_FIRST(list), *next; failed; failed = next) {
        next = TAILQ_NEXT(failed, in_matrix);
        discard(failed);
    }
}

static FailedChange *failed_at(const kd_client *client, uint64_t position)
{
    return HASH_FIND(&client->failed_changes, position, FailedChange, by_position);
}

/* The call at this position has its turn. */
static void sort_earlier_changes(kd_client *client, uint64_t position)
{
    while (client->changes_passed + 1 < position) {
        FailedChange *failed = failed_at(client, ++client->changes_passed);
        if (!failed)
            continue;
        FailedChanges *lists = failed->matrix->failed;
        TAILQ_REMOVE(&lists[UNSORTED], failed, in_matrix);
        failed->list = kind_of(failed->change);
        TAILQ_INSERT_TAIL(&lists[failed->list], failed, in_matrix);
        first_to_stop(&lists[failed->list], position);
    }
}

void changes_forget(kd_matrix *matrix)
{
    for (int list = 0; list <= UNSORTED; list++)
        discard_all(&matrix->failed[list]);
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
        discard_all(&matrix->failed[kind_of(change)]);
        return;
    }
    FailedChange *failed = malloc(sizeof *failed);
    if (!failed) {
        matrix->unconfirmed |= change;
        return;
    }
    *failed = (FailedChange){
        .matrix = matrix, .change = change, .list = UNSORTED, .reported_at = UNREPORTED, .cause = request->fault};
    TAILQ_INSERT_TAIL(&matrix->failed[UNSORTED], failed, in_matrix);
    hash_insert(&client->failed_changes, &failed->by_position, request->position);
}

void changes_record_reported(const kd_request *request)
{
    const kd_client *client = request->client;
    FailedChange *failed = failed_at(client, request->position);
    if (failed && !client_first_request(client))
        discard(failed);
    else if (failed)
        failed->reported_at = client->submitted;
}

static bool check_input(const kd_request *request, kd_matrix *matrix, int needs, const char *name, Fault *fault)
{
    if (!matrix)
        return true;
    if (matrix->unconfirmed & needs)
        return refuse(fault, INPUT, "it is unknown whether %s's last %s took effect: repeat it first", name,
                      change_name(matrix->unconfirmed & needs));
    for (int kind = 0; kind < CHANGE_KINDS; kind++) {
        const FailedChange *failed = needs & 1 << kind ? first_to_stop(&matrix->failed[kind], request->position) : NULL;
        if (failed)
            return refuse(fault, INPUT, "the call has not run, because %s's %s that was queued before it failed: %s",
                          name, change_name(failed->change), failed->cause.message);
    }
    return true;
}

bool changes_check(const kd_request *request, Fault *fault)
{
    enum { OPERATOR = CHANGES_VALUES | CHANGES_WELLS };
    const DenseCall *dense = &request->dense;
    const bool reads_matrix = !change_made_by(request) || (dense->a && dense->multiply.beta != 0);
    sort_earlier_changes(request->client, request->position);
    return check_input(request, request->matrix, reads_matrix ? CHANGES_ALL : 0, "the matrix", fault) &&
           check_input(request, request->source, CHANGES_ALL, "the preconditioner source", fault) &&
           check_input(request, dense->a, OPERATOR, "an operand", fault) &&
           check_input(request, dense->in.resident, OPERATOR, "an operand", fault);
}
