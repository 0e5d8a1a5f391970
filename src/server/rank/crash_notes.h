/* Notes, in the state directory, of the stored job or matrix that the ranks were working on when the daemon crashed.
 * Being killed from outside is no crash, and leaves none. */
#ifndef SERVER_RANK_CRASH_NOTES_H
#define SERVER_RANK_CRASH_NOTES_H

#include "src/base/team.h"

#include <stdint.h>

/* A note's name is the entry's number, a dot, this, and the instance of the daemon. */
#define CRASH_NOTE_ENDING "crash-"

/* For each rank's main thread, once rank 0 has locked the directory. With an empty path nothing is noted,
 * but a crash is still sure to end the rank. */
void crash_notes_start(const char *folder, uint64_t instance, const Team *world);

/* Until the next call, a crash of this rank is blamed on the entry; with 0, on none. */
void crash_notes_suspect(uint64_t entry);

/* From any thread of rank 0: the entry, or 0, whose task this rank leads. Want of memory is blamed on all of them. */
void crash_notes_running(int leader, uint64_t entry);

/* Before that start: adds the note that the last daemon could not write, if it ran out of memory. */
void crash_notes_review(int folder);

#endif
