/* RCCL has NCCL's names. */
#ifndef KERNELS_HIP_COLLECTIVES_NAMES_H
#define KERNELS_HIP_COLLECTIVES_NAMES_H

#ifdef __HIPCC__
#include <rccl/rccl.h>
#define COLLECTIVES_SONAME "librccl.so.1"
#else
#include <nccl.h>
#define COLLECTIVES_SONAME "libnccl.so.2"
#define hipStreamWaitEvent cudaStreamWaitEvent
#endif

#if NCCL_VERSION_CODE < 21500
#error "graph capture needs NCCL 2.15, or the RCCL that has its interface"
#endif

#endif
