/* The jobs that add to a matrix what a model needs: a null space, and wells. */
#ifndef SERVER_MODELS_H
#define SERVER_MODELS_H

#include "src/server/job.h"

/* As the other kinds' declarations: they check the job, and name its arrays in `head`. */
bool declare_null_space(const Job *job, Order *head, Fault *fault);
bool declare_wells(const Job *job, Order *head, Fault *fault);

/* How many items a member gives of one of the wells' arrays. */
int64_t wells_items(const Kd__Wells *wells, Kd__Role role);

#endif
