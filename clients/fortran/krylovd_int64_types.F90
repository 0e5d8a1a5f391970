! As krylovd_types.F90, for integers and logicals of 64 bits.

module krylovd_int64_fp64
    use krylovd_fp64
    use krylovd_dense_fp64
#define NUMBER real(c_double)
#include "typed_int64.inc"
end module

module krylovd_int64_fp32
    use krylovd_fp32
    use krylovd_dense_fp32
#define NUMBER real(c_float)
#include "typed_int64.inc"
end module

module krylovd_int64_complex_fp64
    use krylovd_complex_fp64
    use krylovd_dense_complex_fp64
#define NUMBER complex(c_double_complex)
#include "typed_int64.inc"
end module

module krylovd_int64_complex_fp32
    use krylovd_complex_fp32
    use krylovd_dense_complex_fp32
#define NUMBER complex(c_float_complex)
#include "typed_int64.inc"
end module
