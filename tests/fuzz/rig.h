/* A daemon of one rank whose front end and rank take turns on the caller's thread, with two clients in the process. */
#ifndef FUZZ_RIG_H
#define FUZZ_RIG_H

#include "proto/wire.h"
#include "tests/fuzz/fuzz.h"

enum { RIG_CLIENTS = 2 };

/* Starts a front end that knows nothing but what `state_dir` holds, and greets it. `state_dir` may be NULL. */
void rig_begin(const char *state_dir);

/* Lets all clients leave, and expects that nothing of theirs remains. */
void rig_end(void);

/* Both return when the daemon has nothing more to do. The second puts the daemon's secrets into the request. */
void rig_send_bytes(int client, Bytes header, Bytes payload);
void rig_send(int client, Kd__Request *request, Bytes payload);

#endif
