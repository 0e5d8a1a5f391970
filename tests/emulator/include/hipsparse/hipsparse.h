/* hipSPARSE is not emulated: see no_vendor.cpp. These are the names that the rest of the back end mentions. */
#ifndef EMULATOR_HIPSPARSE_H
#define EMULATOR_HIPSPARSE_H

using hipsparseHandle_t = struct SparseHandle *;
enum hipsparseStatus_t { HIPSPARSE_STATUS_NOT_INITIALIZED = 1 };

inline hipsparseStatus_t hipsparseDestroy(hipsparseHandle_t) { return HIPSPARSE_STATUS_NOT_INITIALIZED; }

#endif
