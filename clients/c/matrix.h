/* The calls on a matrix. What is wrong with their arguments goes into the request, since in a group the other members
 * must hear of it. */
#ifndef CLIENT_MATRIX_H
#define CLIENT_MATRIX_H

#include "clients/c/types.h"

bool describe_solve(const kd_solve_desc *given, kd_request *request, Fault *fault);

/* A kind of job that makes a matrix, and what fills it in from the caller's description. */
typedef struct {
    Kd__Job__KindCase kind;
    bool (*describe)(const void *desc, kd_request *request, Fault *fault);
    const void *desc;
} Creation;

kd_status submit_creation(kd_client *client, Creation creation, const char *options, bool background,
                          kd_matrix **matrix, kd_request **out);
kd_status create_and_wait(kd_client *client, Creation creation, const char *options, kd_matrix **matrix);

#endif
