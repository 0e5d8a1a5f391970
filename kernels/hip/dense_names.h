/* Like vendor_names.h, for hipBLAS, hipSOLVER and what dense algebra takes from hipSPARSE. */
#ifndef KERNELS_HIP_DENSE_NAMES_H
#define KERNELS_HIP_DENSE_NAMES_H

#include "kernels/hip/vendor_names.h"

/* The text of a name after its macros are expanded. */
#define QUOTED(name) #name
#define SPELLING(name) QUOTED(name)

#ifdef __HIPCC__
#define HIPBLAS_V2
#include <hipblas/hipblas.h>
#include <hipsolver/hipsolver.h>

#define DENSE_LIBRARIES "hipBLAS and hipSOLVER"
#define HIPBLAS(name) hipblas##name
/* Not hipsolverDn, whose LU allocates its own workspace, outside the meter. */
#define HIPSOLVER(name) hipsolver##name
#define REPEATABLE_SPMM HIPSPARSE_SPMM_CSR_ALG1
#if hipsparseVersionMajor < 3
#define HIPSPARSE_ORDER_COL static_cast<hipsparseOrder_t>(1) /* renamed within ROCm 5 */
#endif
#else
#include <cublas_v2.h>
#include <cusolverDn.h>

#define DENSE_LIBRARIES "cuBLAS and cuSOLVER"
#define HIPBLAS(name) cublas##name
#define HIPSOLVER(name) cusolverDn##name
#define REPEATABLE_SPMM CUSPARSE_SPMM_CSR_ALG3

#define HIPBLAS_DIAG_NON_UNIT CUBLAS_DIAG_NON_UNIT
#define HIPBLAS_DIAG_UNIT CUBLAS_DIAG_UNIT
#define HIPBLAS_FILL_MODE_LOWER CUBLAS_FILL_MODE_LOWER
#define HIPBLAS_FILL_MODE_UPPER CUBLAS_FILL_MODE_UPPER
#define HIPBLAS_OP_C CUBLAS_OP_C
#define HIPBLAS_OP_N CUBLAS_OP_N
#define HIPBLAS_OP_T CUBLAS_OP_T
#define HIPBLAS_SIDE_LEFT CUBLAS_SIDE_LEFT
#define HIPBLAS_STATUS_ALLOC_FAILED CUBLAS_STATUS_ALLOC_FAILED
#define HIPSOLVER_SIDE_LEFT CUBLAS_SIDE_LEFT
#define HIPSOLVER_STATUS_ALLOC_FAILED CUSOLVER_STATUS_ALLOC_FAILED
#define HIPSPARSE_ORDER_COL CUSPARSE_ORDER_COL
#define HIP_C_32F CUDA_C_32F
#define HIP_C_64F CUDA_C_64F
#define HIP_R_32F CUDA_R_32F
#define hipMemcpy2DAsync cudaMemcpy2DAsync
#define hipblasHandle_t cublasHandle_t
#define hipblasOperation_t cublasOperation_t
#define hipblasStatus_t cublasStatus_t
#define hipsolverHandle_t cusolverDnHandle_t
#define hipsolverOperation_t cublasOperation_t
#define hipsolverStatus_t cusolverStatus_t
#define hipsparseCreateDnMat cusparseCreateDnMat
#define hipsparseDestroyDnMat cusparseDestroyDnMat
#define hipsparseDnMatDescr_t cusparseDnMatDescr_t
#define hipsparseSpMM cusparseSpMM
#define hipsparseSpMM_bufferSize cusparseSpMM_bufferSize
#define hipsparseSpMM_preprocess cusparseSpMM_preprocess
#endif

#endif
