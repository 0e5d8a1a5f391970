dnl KD_BLAS: sets BLAS_CFLAGS and BLAS_LIBS for the host.
AC_DEFUN([KD_BLAS], [
dnl OpenBLAS comes first by its own name, so that its LAPACK is taken too and its threads can be limited.
PKG_CHECK_MODULES([BLAS], [openblas lapacke], [], [
    PKG_CHECK_MODULES([BLAS], [blas lapacke], [], [AC_MSG_ERROR(
        [BLAS or LAPACKE is missing (Debian: libopenblas-dev, liblapacke-dev); or set BLAS_CFLAGS and BLAS_LIBS])])])
BLAS_CFLAGS=$(echo " $BLAS_CFLAGS" | sed 's/ -I/ -isystem /g')
])

dnl KD_DENSE: sets the conditional HAVE_GPU_DENSE. It follows KD_GPU.
AC_DEFUN([KD_DENSE], [
kd_gpu_dense=no
AS_IF([test "$with_gpu" != no], [
    AS_IF([test "$with_gpu" = amd], [kd_libraries="hipBLAS and hipSOLVER"], [kd_libraries="cuBLAS and cuSOLVER"])
    AC_MSG_CHECKING([for $kd_libraries])
    echo '#include "kernels/hip/dense_names.h"' >conftest.hip
    $GPU_COMPILE -std=c++17 $GPUFLAGS -I"$srcdir" -M conftest.hip >/dev/null 2>&AS_MESSAGE_LOG_FD && kd_gpu_dense=yes
    rm -f conftest.hip
    AC_MSG_RESULT([$kd_gpu_dense])
    AS_IF([test "$kd_gpu_dense" = yes], [
        GPU_LIBS="$GPU_LIBS -ldl"
        AC_DEFINE([HAVE_GPU_DENSE], [1], [Define if dense algebra runs on the GPU.])],
        [AC_MSG_WARN([without $kd_libraries, dense algebra runs on the host's BLAS and LAPACK])])])
AM_CONDITIONAL([HAVE_GPU_DENSE], [test "$kd_gpu_dense" = yes])
])
