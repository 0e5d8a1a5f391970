/* Checks that the requests of a group's members are consistent. */
#ifndef SERVER_JOBS_GROUP_H
#define SERVER_JOBS_GROUP_H

#include "src/server/jobs/kind.h"

/* Sets all but entries.first, which depends on the other members. */
bool group_read_membership(const Kd__Job *given, Membership *membership, Fault *fault);

/* Prefixes a member's error with its number, for the whole group. */
void group_member_fault(const Membership *member, const Fault *own, Fault *fault);

/* Checks that all members have arrived, request the same job and own each row exactly once. Sorts the calls by row. */
bool group_check(Job *job, Fault *fault);

/* ---- Helpers for job kinds ---- */

/* Whether two members declare the same value; if not, the fault names them and `what`. */
bool same(const MemberPair *pair, const char *what, int64_t first, int64_t other);
bool always_agree(const MemberPair *pair, const Kd__Job *first, const Kd__Job *other);

#endif
