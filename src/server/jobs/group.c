#include "src/server/jobs/group.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool group_read_membership(const Kd__Job *given, Membership *membership, Fault *fault)
{
    const DeclaredSize extent = job_kind(given->kind_case)->extent(given);
    const Kd__Member *member = extent.member;
    *membership = (Membership){.count = 1, .rows = {0, extent.rows}, .entries = {0, extent.entries}};
    if (!member)
        return true;
    if (!*member->group || strlen(member->group) > WIRE_GROUP_NAME_BYTES)
        return refuse(fault, INPUT, "a group's name has from 1 to %d bytes", WIRE_GROUP_NAME_BYTES);
    if (member->count < 1 || member->count > WIRE_MAX_MEMBERS)
        return refuse(fault, INPUT, "a group has from 1 to %d members, not %d", WIRE_MAX_MEMBERS, member->count);
    membership->number = member->number;
    membership->count = member->count;
    membership->rows = (Range){member->first_row, member->rows};
    return true;
}

void group_member_fault(const Membership *member, const Fault *own, Fault *fault)
{
    if (member->count > 1)
        fault_set(fault, own->status, "member %d: %s", member->number, own->message);
    else
        *fault = *own;
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static const Membership *membership_of(const void *call) { return &(*(MemberRequest *const *)call)->membership; }

static int by_number(const void *a, const void *b)
{
    return compare(membership_of(a)->number, membership_of(b)->number);
}

static int by_rows(const void *a, const void *b)
{
    const Range left = membership_of(a)->rows, right = membership_of(b)->rows;
    if (left.first != right.first)
        return compare(left.first, right.first);
    return left.count != right.count ? compare(left.count, right.count) : by_number(a, b);
}

bool same(const MemberPair *pair, const char *what, int64_t first, int64_t other)
{
    return first == other || refuse(pair->fault, INPUT, "members %d and %d disagree on %s: %" PRId64 " and %" PRId64,
                                    pair->first->membership.number, pair->other->membership.number, what, first, other);
}

static bool same_text(const MemberPair *pair, const char *what, const char *first, const char *other)
{
    return strcmp(first, other) == 0 ||
           refuse(pair->fault, INPUT, "members %d and %d disagree on %s: '%.200s' and '%.200s'",
                  pair->first->membership.number, pair->other->membership.number, what, first, other);
}

bool always_agree(const MemberPair *pair, const Kd__Job *first, const Kd__Job *other)
{
    (void)pair, (void)first, (void)other;
    return true;
}

static bool same_request(const MemberPair *pair)
{
    const Kd__Job *a = pair->first->request->job, *b = pair->other->request->job;
    const JobKind *kind = job_kind(a->kind_case);
    if (!same_text(pair, "what to do", job_kind_name(a->kind_case), job_kind_name(b->kind_case)) ||
        !same_text(pair, "the options", a->options, b->options) ||
        !same_text(pair, "the matrix's name", a->name, b->name) ||
        !same(pair, "whether to detach the job", a->detach, b->detach))
        return false;
    if (kind->agree)
        return kind->agree(pair, a, b);
    return pair->first->membership.count == 1 ||
           refuse(pair->fault, INPUT, "a group cannot ask for a job of the kind %s", job_kind_name(a->kind_case));
}

static bool check_member(const Job *job, int position, Fault *fault)
{
    const MemberRequest *call = job->calls[position];
    const Membership *member = &call->membership;
    const MemberPair pair = {job->calls[0], call, fault};
    if (call->request->job->failure) {
        Fault own;
        fault_from_wire(&own, call->request->job->failure);
        group_member_fault(member, &own, fault);
        return false;
    }
    if (member->number < 0 || member->number >= member->count)
        return refuse(fault, INPUT, "a group of %d has no member %d: they count from 0", member->count, member->number);
    if (position > 0 && job->calls[position - 1]->membership.number == member->number)
        return refuse(fault, INPUT, "two clients both claim to be member %d", member->number);
    return same(&pair, "the number of members", pair.first->membership.count, member->count) && same_request(&pair);
}

static bool check_all_arrived(const Job *job, Fault *fault)
{
    int missing = 0;
    while (missing < job->call_count && job->calls[missing]->membership.number == missing)
        missing++;
    return job->call_count == job->expected_calls ||
           refuse(fault, TIMEOUT, "member %d did not arrive within %g s; %d of %d members did", missing,
                  job->rendezvous_seconds, job->call_count, job->expected_calls);
}

static bool refuse_gap(int64_t first, int64_t end, int base, Fault *fault)
{
    return refuse(fault, INPUT, "no member owns rows %" PRId64 " to %" PRId64, first + base, end - 1 + base);
}

static bool check_rows(const Job *job, const DeclaredSize *whole, Fault *fault)
{
    const int base = whole->index_base == 1;
    int64_t covered = 0;
    int last_owner = 0;
    for (int i = 0; i < job->call_count; i++) {
        const Membership *member = &job->calls[i]->membership;
        const Range rows = member->rows;
        if (rows.first < 0 || rows.count < 0 || rows.first > whole->rows || rows.count > whole->rows - rows.first)
            return refuse(fault, INPUT,
                          "member %d's %" PRId64 " rows from first_row %" PRId64 " lie outside the matrix's %" PRId64,
                          member->number, rows.count, rows.first, whole->rows);
        if (rows.count == 0)
            continue;
        if (rows.first < covered)
            return refuse(fault, INPUT, "members %d and %d both own row %" PRId64, last_owner, member->number,
                          rows.first + base);
        if (rows.first > covered)
            return refuse_gap(covered, rows.first, base, fault);
        covered += rows.count;
        last_owner = member->number;
    }
    return covered == whole->rows || refuse_gap(covered, whole->rows, base, fault);
}

bool group_check(Job *job, Fault *fault)
{
    qsort(job->calls, (size_t)job->call_count, sizeof(MemberRequest *), by_number);
    for (int position = 0; position < job->call_count; position++)
        if (!check_member(job, position, fault))
            return false;
    if (!check_all_arrived(job, fault))
        return false;
    qsort(job->calls, (size_t)job->call_count, sizeof(MemberRequest *), by_rows);
    if (!kind_creates(job->kind))
        return true;
    const DeclaredSize extent = job->kind->extent(member_job(job, 0));
    return !extent.member || check_rows(job, &extent, fault);
}
