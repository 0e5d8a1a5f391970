/* The calls on a matrix. Argument errors are stored in the request, so that a group's other members get them too. */
#ifndef CLIENT_MATRIX_H
#define CLIENT_MATRIX_H

#include "clients/c/types.h"

bool describe_solve(const kd_solve_desc *given, kd_request *request, Fault *fault);

/* A kind of job that makes a matrix, and the function that fills it in from the caller's description. */
typedef struct {
    Kd__Job__KindCase kind;
    bool (*describe)(const void *desc, kd_request *request, Fault *fault);
    const void *desc;
} Creation;

kd_status submit_creation(kd_client *client, Creation creation, const char *options, bool background,
                          kd_matrix **matrix, kd_request **out);
kd_status create_and_wait(kd_client *client, Creation creation, const char *options, kd_matrix **matrix);

#endif
