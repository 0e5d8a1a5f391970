/* The messages between rank 0, which has a task's request, and the rank that leads the task. No wait here spins for
 * long, so rank 0's threads may use them beside its own job. */
#ifndef SERVER_RANK_LINK_H
#define SERVER_RANK_LINK_H

#include "src/server/rank/rank.h"

void link_send(const Rank *rank, const void *bytes, int64_t count, int to, int tag);
void link_receive(const Rank *rank, void *bytes, int64_t count, int from, int tag);

/* A NULL command cancels the job that the rank leads, unless that has ended. */
void link_send_command(const Rank *rank, const Command *command, int to);

/* After doorbell_wait. A command replaces the one in the inbox; a cancellation sets only its size, and gives false. */
bool link_receive_command(const Rank *rank);

typedef enum {
    NOTICE_PROGRESS,
    NOTICE_OUTPUT, /* the inline output follows */
    NOTICE_OUTCOME /* the task's results follow */
} NoticeKind;

/* From the leader. Each carries the task's progress. */
void link_send_notice(const Rank *rank, const Task *task, NoticeKind kind);
NoticeKind link_receive_notice(const Rank *rank, Task *task);

/* All that the leader has left in its task, and a usage for each rank of the command's reach. If rank 0 has no memory
 * for the report, the task fails. The leader's vector_offsets end in -1 unless it has set them. */
void link_send_outcome(const Rank *rank, Task *task, RankUsage *usages);
void link_receive_outcome(const Rank *rank, Task *task, RankUsage *usages);

#endif
