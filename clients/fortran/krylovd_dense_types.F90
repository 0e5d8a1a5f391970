! As krylovd_types.F90, for dense matrices.

module krylovd_dense_fp64
#define NUMBER real(c_double)
#define VALUE_TYPE KD_FP64
#include "typed_dense.inc"
end module

module krylovd_dense_fp32
#define NUMBER real(c_float)
#define VALUE_TYPE KD_FP32
#include "typed_dense.inc"
end module

module krylovd_dense_complex_fp64
#define NUMBER complex(c_double_complex)
#define VALUE_TYPE KD_COMPLEX_FP64
#include "typed_dense.inc"
end module

module krylovd_dense_complex_fp32
#define NUMBER complex(c_float_complex)
#define VALUE_TYPE KD_COMPLEX_FP32
#include "typed_dense.inc"
end module
