/* Whether the members of a job fit together. */
#ifndef SERVER_GROUP_H
#define SERVER_GROUP_H

#include "src/server/job.h"

/* All but the position of the entries, which depends on the other members. */
bool group_read_membership(const Kd__Create *create, Membership *membership, Fault *fault);

/* One member's failure, as its whole group hears it. */
void group_blame(const Membership *member, const Fault *own, Fault *fault);

/* Checks that all have come, ask for the same and own each row once; and sorts the calls by their rows. */
bool group_check(Job *job, Fault *fault);

#endif
