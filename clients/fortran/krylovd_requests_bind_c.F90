! In place of krylovd_requests_class.f90, for a compiler that copies cells%p even for a class(*) dummy, as gfortran does
! from version 14. It makes no copy for a bind(c) procedure.

module krylovd_untyped
    use, intrinsic :: iso_c_binding
    use krylovd_descriptors, only: element_bytes
    use krylovd_kinds, only: logical32
    use krylovd_results, only: kd_status
    implicit none

contains

    ! Null if the argument cannot be a kd_status.
    function as_status(argument) result(status)
        type(*), intent(inout), target :: argument(..)
        type(kd_status), pointer :: status
        nullify (status)
        if (8*element_bytes(argument) == storage_size(kd_status())) call c_f_pointer(c_loc(argument), status)
    end function

    ! The value of a logical of any kind.
    logical(logical32) function as_logical(argument)
        type(*), intent(in), target, optional :: argument(..)
        integer(c_int8_t), pointer :: bytes(:)
        as_logical = .false.
        if (.not. present(argument)) return
        call c_f_pointer(c_loc(argument), bytes, [element_bytes(argument)])
        as_logical = any(bytes /= 0)
    end function
end module

module krylovd_requests_fp64
    use krylovd_fp64, only: submit_update, submit_solve
#define NUMBER real(c_double)
#include "typed_requests.inc"
end module

module krylovd_requests_fp32
    use krylovd_fp32, only: submit_update, submit_solve
#define NUMBER real(c_float)
#include "typed_requests.inc"
end module

module krylovd_requests_complex_fp64
    use krylovd_complex_fp64, only: submit_update, submit_solve
#define NUMBER complex(c_double_complex)
#include "typed_requests.inc"
end module

module krylovd_requests_complex_fp32
    use krylovd_complex_fp32, only: submit_update, submit_solve
#define NUMBER complex(c_float_complex)
#include "typed_requests.inc"
end module

module krylovd_requests
    use krylovd_requests_complex_fp32
    use krylovd_requests_complex_fp64
    use krylovd_requests_fp32
    use krylovd_requests_fp64
end module
