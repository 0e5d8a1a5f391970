/* The sources use HIP's and hipSPARSE's names. Under nvcc, those that they use become CUDA's and cuSPARSE's. */
#ifndef KERNELS_HIP_VENDOR_NAMES_H
#define KERNELS_HIP_VENDOR_NAMES_H

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#include <hipsparse/hipsparse.h>
#else
#define DISABLE_CUSPARSE_DEPRECATED
#include <cuda_runtime.h>
#include <cusparse.h>

#define hipDeviceProp_t cudaDeviceProp
#define hipHostFree cudaFreeHost
#define hipHostMalloc cudaMallocHost
#define hipErrorOutOfMemory cudaErrorMemoryAllocation
#define hipGraphInstantiate(exec, graph, node, log, size) cudaGraphInstantiate(exec, graph, 0)
#define hipErrorNoBinaryForGpu cudaErrorNoKernelImageForDevice
#define hipLaunchCooperativeKernel(kernel, ...) cudaLaunchCooperativeKernel((const void *)(kernel), __VA_ARGS__)
#define hipLaunchKernelGGL(kernel, blocks, threads, shared, stream, ...)                                               \
    kernel<<<blocks, threads, shared, stream>>>(__VA_ARGS__)
#define HIP_R_64F CUDA_R_64F

#define hipDeviceGetPCIBusId cudaDeviceGetPCIBusId
#define hipErrorCooperativeLaunchTooLarge cudaErrorCooperativeLaunchTooLarge
#define hipError_t cudaError_t
#define hipEventCreate cudaEventCreate
#define hipEventCreateWithFlags cudaEventCreateWithFlags
#define hipEventDestroy cudaEventDestroy
#define hipEventDisableTiming cudaEventDisableTiming
#define hipEventElapsedTime cudaEventElapsedTime
#define hipEventRecord cudaEventRecord
#define hipEventSynchronize cudaEventSynchronize
#define hipEvent_t cudaEvent_t
#define hipFree cudaFree
#define hipGetDeviceCount cudaGetDeviceCount
#define hipGetDeviceProperties cudaGetDeviceProperties
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipGraphDestroy cudaGraphDestroy
#define hipGraphExecDestroy cudaGraphExecDestroy
#define hipGraphExec_t cudaGraphExec_t
#define hipGraphLaunch cudaGraphLaunch
#define hipGraph_t cudaGraph_t
#define hipHostRegister cudaHostRegister
#define hipHostRegisterDefault cudaHostRegisterDefault
#define hipHostUnregister cudaHostUnregister
#define hipMalloc cudaMalloc
#define hipMemGetInfo cudaMemGetInfo
#define hipMemcpyAsync cudaMemcpyAsync
#define hipMemcpyDefault cudaMemcpyDefault
#define hipMemsetAsync cudaMemsetAsync
#define hipOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessor
#define hipRuntimeGetVersion cudaRuntimeGetVersion
#define hipSetDevice cudaSetDevice
#define hipStreamBeginCapture cudaStreamBeginCapture
#define hipStreamCaptureModeThreadLocal cudaStreamCaptureModeThreadLocal
#define hipStreamCreateWithFlags cudaStreamCreateWithFlags
#define hipStreamDestroy cudaStreamDestroy
#define hipStreamEndCapture cudaStreamEndCapture
#define hipStreamNonBlocking cudaStreamNonBlocking
#define hipStreamPerThread cudaStreamPerThread
#define hipStreamSynchronize cudaStreamSynchronize
#define hipStream_t cudaStream_t
#define hipSuccess cudaSuccess
#define HIPSPARSE_DIAG_TYPE_NON_UNIT CUSPARSE_DIAG_TYPE_NON_UNIT
#define HIPSPARSE_DIAG_TYPE_UNIT CUSPARSE_DIAG_TYPE_UNIT
#define HIPSPARSE_DIRECTION_ROW CUSPARSE_DIRECTION_ROW
#define HIPSPARSE_FILL_MODE_LOWER CUSPARSE_FILL_MODE_LOWER
#define HIPSPARSE_FILL_MODE_UPPER CUSPARSE_FILL_MODE_UPPER
#define HIPSPARSE_INDEX_32I CUSPARSE_INDEX_32I
#define HIPSPARSE_INDEX_BASE_ZERO CUSPARSE_INDEX_BASE_ZERO
#define HIPSPARSE_OPERATION_NON_TRANSPOSE CUSPARSE_OPERATION_NON_TRANSPOSE
#define HIPSPARSE_SOLVE_POLICY_USE_LEVEL CUSPARSE_SOLVE_POLICY_USE_LEVEL
#define HIPSPARSE_SPMAT_DIAG_TYPE CUSPARSE_SPMAT_DIAG_TYPE
#define HIPSPARSE_SPMAT_FILL_MODE CUSPARSE_SPMAT_FILL_MODE
#define HIPSPARSE_SPMV_ALG_DEFAULT CUSPARSE_SPMV_ALG_DEFAULT
#define HIPSPARSE_SPSV_ALG_DEFAULT CUSPARSE_SPSV_ALG_DEFAULT
#define HIPSPARSE_STATUS_ALLOC_FAILED CUSPARSE_STATUS_ALLOC_FAILED
#define HIPSPARSE_STATUS_SUCCESS CUSPARSE_STATUS_SUCCESS
#define hipsparseCreate cusparseCreate
#define hipsparseCreateBsrilu02Info cusparseCreateBsrilu02Info
#define hipsparseCreateBsrsv2Info cusparseCreateBsrsv2Info
#define hipsparseCreateCsr cusparseCreateCsr
#define hipsparseCreateCsrilu02Info cusparseCreateCsrilu02Info
#define hipsparseCreateDnVec cusparseCreateDnVec
#define hipsparseCreateMatDescr cusparseCreateMatDescr
#define hipsparseDbsrilu02 cusparseDbsrilu02
#define hipsparseDbsrilu02_analysis cusparseDbsrilu02_analysis
#define hipsparseDbsrilu02_bufferSize cusparseDbsrilu02_bufferSize
#define hipsparseDbsrmv cusparseDbsrmv
#define hipsparseDbsrsv2_analysis cusparseDbsrsv2_analysis
#define hipsparseDbsrsv2_bufferSize cusparseDbsrsv2_bufferSize
#define hipsparseDbsrsv2_solve cusparseDbsrsv2_solve
#define hipsparseDcsrilu02 cusparseDcsrilu02
#define hipsparseDcsrilu02_analysis cusparseDcsrilu02_analysis
#define hipsparseDcsrilu02_bufferSize cusparseDcsrilu02_bufferSize
#define hipsparseDestroy cusparseDestroy
#define hipsparseDestroyBsrilu02Info cusparseDestroyBsrilu02Info
#define hipsparseDestroyBsrsv2Info cusparseDestroyBsrsv2Info
#define hipsparseDestroyCsrilu02Info cusparseDestroyCsrilu02Info
#define hipsparseDestroyDnVec cusparseDestroyDnVec
#define hipsparseDestroyMatDescr cusparseDestroyMatDescr
#define hipsparseDestroySpMat cusparseDestroySpMat
#define hipsparseDiagType_t cusparseDiagType_t
#define hipsparseDnVecDescr_t cusparseDnVecDescr_t
#define hipsparseDnVecSetValues cusparseDnVecSetValues
#define hipsparseFillMode_t cusparseFillMode_t
#define hipsparseHandle_t cusparseHandle_t
#define hipsparseMatDescr_t cusparseMatDescr_t
#define hipsparseSetMatDiagType cusparseSetMatDiagType
#define hipsparseSetMatFillMode cusparseSetMatFillMode
#define hipsparseSetStream cusparseSetStream
#define hipsparseSpMV cusparseSpMV
#define hipsparseSpMV_bufferSize cusparseSpMV_bufferSize
#define hipsparseSpMV_preprocess cusparseSpMV_preprocess
#define hipsparseSpMatDescr_t cusparseSpMatDescr_t
#define hipsparseSpMatSetAttribute cusparseSpMatSetAttribute
#define hipsparseSpSVDescr_t cusparseSpSVDescr_t
#define hipsparseSpSV_analysis cusparseSpSV_analysis
#define hipsparseSpSV_bufferSize cusparseSpSV_bufferSize
#define hipsparseSpSV_createDescr cusparseSpSV_createDescr
#define hipsparseSpSV_destroyDescr cusparseSpSV_destroyDescr
#define hipsparseSpSV_solve cusparseSpSV_solve
#define hipsparseStatus_t cusparseStatus_t
#define hipsparseXbsrilu02_zeroPivot cusparseXbsrilu02_zeroPivot
#define hipsparseXcsrilu02_zeroPivot cusparseXcsrilu02_zeroPivot
#endif

#endif
