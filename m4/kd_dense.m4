dnl KD_BLAS: sets BLAS_CFLAGS and BLAS_LIBS for the host.
AC_DEFUN([KD_BLAS], [
dnl OpenBLAS comes first by its own name, so that its LAPACK is taken too and its threads can be limited.
PKG_CHECK_MODULES([BLAS], [openblas lapacke], [], [
    PKG_CHECK_MODULES([BLAS], [blas lapacke], [], [AC_MSG_ERROR(
        [BLAS or LAPACKE is missing (Debian: libopenblas-dev, liblapacke-dev); or set BLAS_CFLAGS and BLAS_LIBS])])])
BLAS_CFLAGS=$(echo " $BLAS_CFLAGS" | sed 's/ -I/ -isystem /g')
])

dnl KD_GPU_SONAME(VARIABLE, NAME): the versioned name of the GPU's library libNAME.so, or nothing if it is missing.
AC_DEFUN([KD_GPU_SONAME], [
kd_file=$kd_gpu_libdir/lib$2.so
test -f "$kd_file" || kd_file=$($CC -print-file-name="lib$2.so")
$1=$($OBJDUMP -p "$kd_file" 2>&AS_MESSAGE_LOG_FD | sed -n 's/^ *SONAME *//p')
])

dnl KD_DENSE: sets the conditional HAVE_GPU_DENSE, and the names by which its libraries are loaded. It follows KD_GPU.
AC_DEFUN([KD_DENSE], [
kd_gpu_dense=no
AS_IF([test "$with_gpu" != no], [
    AS_IF([test "$with_gpu" = amd], [kd_prefix=hip], [kd_prefix=cu])
    kd_libraries="${kd_prefix}BLAS and ${kd_prefix}SOLVER"
    AC_MSG_CHECKING([for $kd_libraries])
    KD_GPU_SONAME([kd_blas_soname], [${kd_prefix}blas])
    KD_GPU_SONAME([kd_solver_soname], [${kd_prefix}solver])
    AS_IF([test -n "$kd_blas_soname" && test -n "$kd_solver_soname" &&
           kd_gpu_accepts '#include "kernels/hip/dense_names.h"' $GPU_COMPILE -M], [kd_gpu_dense=yes])
    AC_MSG_RESULT([$kd_gpu_dense])
    AS_IF([test "$kd_gpu_dense" = yes], [
        GPU_LIBS="$GPU_LIBS -ldl"
        AC_DEFINE([HAVE_GPU_DENSE], [1], [Define if dense algebra runs on the GPU.])
        AC_DEFINE_UNQUOTED([GPU_BLAS_SONAME], ["$kd_blas_soname"], [The file of hipBLAS or cuBLAS.])
        AC_DEFINE_UNQUOTED([GPU_SOLVER_SONAME], ["$kd_solver_soname"], [The file of hipSOLVER or cuSOLVER.])],
        [AC_MSG_WARN([without $kd_libraries, dense algebra runs on the host's BLAS and LAPACK])])])
AM_CONDITIONAL([HAVE_GPU_DENSE], [test "$kd_gpu_dense" = yes])
])
