dnl KD_GPU: picks the compiler for the .hip files, and sets GPU_COMPILE, GPU_LIBS and the conditional HAVE_GPU.
AC_DEFUN([KD_GPU], [
AC_ARG_WITH([gpu], [AS_HELP_STRING([--with-gpu=auto|amd|nvidia|no], [GPU back end @<:@auto@:>@])], [], [with_gpu=auto])
AC_ARG_WITH([gpu-arch], [AS_HELP_STRING([--with-gpu-arch=LIST],
    [GPU targets, such as gfx90a,gfx1030 (AMD's default) or sm_80,sm_90 (NVIDIA's)])])
AC_ARG_VAR([HIPCC], [HIP compiler for AMD GPUs])
AC_ARG_VAR([NVCC], [CUDA compiler for NVIDIA GPUs])
AC_ARG_VAR([GPUFLAGS], [flags for the GPU compiler @<:@-O3@:>@])
: "${GPUFLAGS=-O3}"
AC_PATH_PROG([HIPCC], [hipcc], [], [$PATH:/opt/rocm/bin])
AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:/usr/local/cuda/bin])

dnl With both compilers at hand, AMD's kernel driver tells which card this machine has.
AS_IF([test "$with_gpu" = auto || test "$with_gpu" = yes], [
    AS_IF([test -n "$HIPCC" && { test -z "$NVCC" || test -e /dev/kfd; }], [with_gpu=amd],
          [test -n "$NVCC"], [with_gpu=nvidia],
          [test "$with_gpu" = yes], [AC_MSG_ERROR([--with-gpu needs hipcc or nvcc])],
          [with_gpu=no])])

AS_CASE([$with_gpu],
[amd], [
    AS_IF([test -z "$HIPCC"], [AC_MSG_ERROR([--with-gpu=amd needs hipcc])])
    : "${with_gpu_arch:=gfx90a,gfx1030}"
    dnl Loops that unroll for a constant block size rightly stay loops for any other.
    GPU_COMPILE="env HIP_PLATFORM=amd $HIPCC -x hip -fPIC -Wall -Wextra -Wno-pass-failed"
    AS_IF([test "$enable_werror" = yes], [GPU_COMPILE="$GPU_COMPILE -Werror"])
    for kd_arch in $(echo "$with_gpu_arch" | tr , ' '); do
        GPU_COMPILE="$GPU_COMPILE --offload-arch=$kd_arch"
    done
    kd_gpu_compiler=$HIPCC kd_gpu_lib=lib GPU_LIBS="-lhipsparse -lamdhip64"],
[nvidia], [
    AS_IF([test -z "$NVCC"], [AC_MSG_ERROR([--with-gpu=nvidia needs nvcc])])
    : "${with_gpu_arch:=sm_80,sm_90}"
    GPU_COMPILE="$NVCC -x cu --compiler-options=-fPIC,-Wall,-Wextra"
    AS_IF([test "$enable_werror" = yes], [GPU_COMPILE="$GPU_COMPILE --Werror=all-warnings"])
    for kd_arch in $(echo "$with_gpu_arch" | sed 's/sm_//g; s/,/ /g'); do
        GPU_COMPILE="$GPU_COMPILE -gencode arch=compute_$kd_arch,code=sm_$kd_arch"
    done
    dnl The last target also goes in as PTX, which the driver compiles for newer cards.
    GPU_COMPILE="$GPU_COMPILE -gencode arch=compute_$kd_arch,code=compute_$kd_arch"
    kd_gpu_compiler=$NVCC kd_gpu_lib=lib64 GPU_LIBS="-lcusparse -lcudart"],
[no], [with_gpu_arch=],
[AC_MSG_ERROR([--with-gpu takes auto, amd, nvidia or no, not '$with_gpu'])])

AS_IF([test "$with_gpu" != no], [
    kd_gpu_root=$(dirname "$(dirname "$(readlink -f "$kd_gpu_compiler")")")
    AS_IF([test "$kd_gpu_root" != /usr],
          [GPU_LIBS="-L$kd_gpu_root/$kd_gpu_lib $GPU_LIBS"])
    GPU_LIBS="$GPU_LIBS -lstdc++"
    AC_DEFINE([HAVE_GPU], [1], [Define if the GPU back end is built.])])
AC_SUBST([GPU_COMPILE])
AC_SUBST([GPU_LIBS])
AM_CONDITIONAL([HAVE_GPU], [test "$with_gpu" != no])
])
