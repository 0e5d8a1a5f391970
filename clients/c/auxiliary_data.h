/* Turns the descriptions of a null space, of wells and of CPR's weights into jobs. */
#ifndef CLIENT_AUXILIARY_DATA_H
#define CLIENT_AUXILIARY_DATA_H

#include "clients/c/types.h"

bool describe_null_space(const kd_null_space_desc *given, kd_request *request, Fault *fault);
bool describe_cpr_weights(const kd_cpr_weights_desc *given, kd_request *request, Fault *fault);
bool describe_wells(const kd_wells_desc *given, kd_request *request, Fault *fault);

#endif
