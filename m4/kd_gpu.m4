dnl KD_GPU_FUNCTIONS: shell functions for the vendor in $with_gpu.
AC_DEFUN([KD_GPU_FUNCTIONS], [
# kd_gpu_accepts SOURCE COMMAND...: whether the command compiles the source.
kd_gpu_accepts() {
    printf '%s\n' "$[1]" >conftest.hip
    shift
    echo "$as_me: $[*]" >&AS_MESSAGE_LOG_FD
    "$[@]" -std=c++17 $GPUFLAGS -I"$srcdir" conftest.hip -o conftest.o >&AS_MESSAGE_LOG_FD 2>&1
    kd_status=$?
    rm -f conftest.hip conftest.o
    return $kd_status
}

# kd_gpu_target_flags TARGET...
kd_gpu_target_flags() {
    for kd_target; do
        AS_IF([test "$with_gpu" = amd], [printf ' --offload-arch=%s' "$kd_target"],
              [printf ' -gencode arch=compute_%s,code=sm_%s' "${kd_target#sm_}" "${kd_target#sm_}"])
    done
}

# kd_gpu_known TARGET...: prints those that the compiler knows.
kd_gpu_known() {
    for kd_candidate; do
        kd_gpu_accepts '' $GPU_COMPILE $(kd_gpu_target_flags "$kd_candidate") -c && echo "$kd_candidate"
    done
}

# Prints the targets of this machine's cards, oldest first.
kd_gpu_present() {
    AS_IF([test "$with_gpu" = amd],
          [PATH=$PATH:$kd_gpu_root/bin rocminfo | sed -n 's/^ *Name: *\(gfx[[0-9a-f]]*\) *$/\1/p'],
          [nvidia-smi --query-gpu=compute_cap --format=csv,noheader | sed -n 's/^\([[0-9]]*\)\.\([[0-9]]\)$/sm_\1\2/p']
    ) 2>&AS_MESSAGE_LOG_FD | sort -uV
}
])

dnl KD_GPU_TOOLKIT: sets GPU_COMPILE, still without targets, and GPU_LIBS; or kd_gpu_problem, if the toolkit will not do.
AC_DEFUN([KD_GPU_TOOLKIT], [
AS_IF([test "$with_gpu" = amd], [
    dnl Loops that unroll for a constant block size rightly stay loops for any other.
    GPU_COMPILE="env HIP_PLATFORM=amd $HIPCC -x hip -fPIC -Wall -Wextra -Wno-pass-failed"
    GPU_LIBS="-lhipsparse -lamdhip64 -lhsa-runtime64"
    kd_gpu_compiler=$HIPCC kd_gpu_lib=lib kd_gpu_werror=-Werror
    kd_gpu_needs="ROCm 5.2 or later, with hipSPARSE and rocPRIM" kd_gpu_too_old="HIP_VERSION < 50200000"
    kd_gpu_usual="gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1101 gfx1200 gfx1201"
], [
    GPU_COMPILE="$NVCC -x cu --compiler-options=-fPIC,-Wall,-Wextra"
    GPU_LIBS="-lcusparse -lcudart"
    kd_gpu_compiler=$NVCC kd_gpu_lib=lib64 kd_gpu_werror=--Werror=all-warnings
    dnl cusparseSpMV_preprocess came with 12.4. The code for sm_80 also runs on sm_86 and sm_89.
    kd_gpu_needs="CUDA 12.4 or later, with cuSPARSE" kd_gpu_too_old="CUDART_VERSION < 12040"
    kd_gpu_usual="sm_80 sm_90 sm_100 sm_120"])
kd_gpu_root=$(dirname "$(dirname "$(readlink -f "$(command -v "$kd_gpu_compiler")")")")
kd_gpu_libdir=$kd_gpu_root/$kd_gpu_lib
test "$kd_gpu_root" = /usr || GPU_LIBS="-L$kd_gpu_libdir $GPU_LIBS"

dnl With no target, hipcc would ask the machine for one.
AC_MSG_CHECKING([for $kd_gpu_needs])
AS_IF([kd_gpu_accepts "#include \"kernels/hip/vendor_names.h\"
#ifdef __HIPCC__
#include <rocprim/rocprim.hpp>
#endif
#if $kd_gpu_too_old
#error too old
#endif" $GPU_COMPILE $(kd_gpu_target_flags ${kd_gpu_usual%% *}) -M], [AC_MSG_RESULT([yes])], [
    AC_MSG_RESULT([no])
    kd_gpu_problem="the GPU back end needs $kd_gpu_needs, which $kd_gpu_compiler lacks (see config.log)"])
])

dnl KD_GPU_TARGETS: settles with_gpu_arch, and adds it to GPU_COMPILE.
AC_DEFUN([KD_GPU_TARGETS], [
AC_MSG_CHECKING([for which GPUs to build])
kd_gpu_targets=$(echo "$with_gpu_arch" | tr , ' ')
AS_IF([test -z "$kd_gpu_targets"], [
    kd_gpu_cards=$(kd_gpu_present)
    kd_gpu_targets=$(kd_gpu_known $kd_gpu_cards)
    test -n "$kd_gpu_targets" || kd_gpu_targets=$(kd_gpu_known $kd_gpu_usual)])
with_gpu_arch=$(echo $kd_gpu_targets | tr ' ' ,)
AC_MSG_RESULT([$with_gpu_arch])
for kd_card in $kd_gpu_cards; do
    AS_CASE([,$with_gpu_arch,], [*,$kd_card,*], [],
            [AC_MSG_WARN([$kd_gpu_compiler does not know this machine's $kd_card, which may need a newer toolkit])])
done
GPU_COMPILE="$GPU_COMPILE$(kd_gpu_target_flags $kd_gpu_targets)"
dnl The last target also goes in as PTX, which the driver compiles for newer cards.
kd_last=[${with_gpu_arch##*sm_}]
test "$with_gpu" = amd || GPU_COMPILE="$GPU_COMPILE -gencode arch=compute_$kd_last,code=compute_$kd_last"
AS_IF([test -z "$with_gpu_arch" || ! kd_gpu_accepts '' $GPU_COMPILE -c],
      [kd_gpu_problem="$kd_gpu_compiler cannot compile for ${with_gpu_arch:-any current GPU} (see config.log)"])
])

dnl KD_GPU: picks the compiler for the .hip files, and sets GPU_COMPILE, GPU_LIBS and the conditional HAVE_GPU.
AC_DEFUN([KD_GPU], [
AC_ARG_WITH([gpu], [AS_HELP_STRING([--with-gpu=auto|amd|nvidia|no], [GPU back end @<:@auto@:>@])], [], [with_gpu=auto])
AC_ARG_WITH([gpu-arch], [AS_HELP_STRING([--with-gpu-arch=LIST],
    [GPU targets, such as gfx90a,gfx942 or sm_80,sm_90 @<:@this machine's cards, or else all current ones@:>@])])
AC_ARG_VAR([HIPCC], [HIP compiler for AMD GPUs])
AC_ARG_VAR([NVCC], [CUDA compiler for NVIDIA GPUs])
AC_ARG_VAR([GPUFLAGS], [flags for the GPU compiler @<:@-O3@:>@])
: "${GPUFLAGS=-O3}"
AC_PATH_PROG([HIPCC], [hipcc], [], [$PATH:/opt/rocm/bin])
AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:/usr/local/cuda/bin])
KD_GPU_FUNCTIONS

kd_gpu_asked=$with_gpu${with_gpu_arch:+ for $with_gpu_arch}
AS_CASE([$with_gpu],
[auto | yes], [
    dnl With both compilers at hand, AMD's kernel driver tells which card this machine has.
    AS_IF([test -n "$HIPCC" && { test -z "$NVCC" || test -e /dev/kfd; }], [with_gpu=amd],
          [test -n "$NVCC"], [with_gpu=nvidia],
          [test "$with_gpu" = yes], [AC_MSG_ERROR([--with-gpu needs hipcc or nvcc])],
          [with_gpu=no])],
[amd], [AS_IF([test -z "$HIPCC"], [AC_MSG_ERROR([--with-gpu=amd needs hipcc])])],
[nvidia], [AS_IF([test -z "$NVCC"], [AC_MSG_ERROR([--with-gpu=nvidia needs nvcc])])],
[no], [],
[AC_MSG_ERROR([--with-gpu takes auto, amd, nvidia or no, not '$with_gpu'])])

kd_gpu_problem=
AS_IF([test "$with_gpu" != no], [
    KD_GPU_TOOLKIT
    AS_IF([test -z "$kd_gpu_problem"], [KD_GPU_TARGETS])])
AS_IF([test -n "$kd_gpu_problem"], [
    AS_IF([test "$kd_gpu_asked" != auto], [AC_MSG_ERROR([$kd_gpu_problem])])
    AC_MSG_WARN([$kd_gpu_problem; building for the CPU alone])
    with_gpu=no])

AS_IF([test "$with_gpu" = no], [with_gpu_arch= GPU_COMPILE= GPU_LIBS=], [
    test "$enable_werror" != yes || GPU_COMPILE="$GPU_COMPILE $kd_gpu_werror"
    GPU_LIBS="$GPU_LIBS -lstdc++"
    AC_DEFINE([HAVE_GPU], [1], [Define if the GPU back end is built.])
    AC_DEFINE_UNQUOTED([GPU_TARGETS], ["$with_gpu_arch"], [The GPUs that the kernels are compiled for.])])
AC_SUBST([GPU_COMPILE])
AC_SUBST([GPU_LIBS])
AM_CONDITIONAL([HAVE_GPU], [test "$with_gpu" != no])
])

dnl KD_COLLECTIVES: sets the conditional HAVE_GPU_COLLECTIVES. It follows KD_GPU.
AC_DEFUN([KD_COLLECTIVES], [
kd_gpu_collectives=no
AS_IF([test "$with_gpu" != no], [
    AC_MSG_CHECKING([for the header of NCCL or RCCL])
    kd_gpu_accepts '#include "kernels/hip/collectives_names.h"' $GPU_COMPILE -M && kd_gpu_collectives=yes
    AC_MSG_RESULT([$kd_gpu_collectives])])
AS_IF([test "$kd_gpu_collectives" = yes], [
    GPU_LIBS="$GPU_LIBS -ldl"
    AC_DEFINE([HAVE_GPU_COLLECTIVES], [1], [Define if sums and halos can go through NCCL or RCCL.])])
AM_CONDITIONAL([HAVE_GPU_COLLECTIVES], [test "$kd_gpu_collectives" = yes])
])
