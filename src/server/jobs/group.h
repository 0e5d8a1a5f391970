/* Whether the members of a job fit together. */
#ifndef SERVER_JOBS_GROUP_H
#define SERVER_JOBS_GROUP_H

#include "src/server/jobs/kind.h"

/* All but the position of the entries, which depends on the other members. */
bool group_read_membership(const Kd__Job *given, Membership *membership, Fault *fault);

/* One member's failure, as its whole group hears it. */
void group_member_fault(const Membership *member, const Fault *own, Fault *fault);

/* Checks that all have come, ask for the same and own each row once; and sorts the calls by their rows. */
bool group_check(Job *job, Fault *fault);

/* ---- For the kinds ---- */

/* Whether two members declare the same number; if not, the fault names them and `what`. */
bool same(const MemberPair *pair, const char *what, int64_t first, int64_t other);
bool always_agree(const MemberPair *pair, const Kd__Job *first, const Kd__Job *other);

#endif
