! Matrices that stay on the daemon, and their solves. Arrays of any rank are read in array element order.
module krylovd_matrices
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: KD_OK, KD_FP64, KD_FP32, kd_matrix_desc, kd_solve_desc, c_solve_with, &
                           c_matrix_create, c_matrix_update, c_matrix_release
    use krylovd_clients, only: kd_client, client_handle
    use krylovd_patterns, only: kd_pattern, describe
    use krylovd_results, only: kd_status, kd_report, status_of, refusal, decimal, to_c, take_report
    implicit none
    private
    public :: kd_matrix, kd_matrix_create, kd_matrix_update, kd_matrix_release, kd_solve

    type :: kd_matrix
        private
        type(c_ptr) :: handle = c_null_ptr
        integer(c_int64_t) :: rows = 0
        integer(c_int) :: value_type = KD_FP64
    end type

    interface kd_matrix_create
        module procedure create_fp64, create_fp32
    end interface

    interface kd_matrix_update
        module procedure update_fp64, update_fp32
    end interface

    interface kd_solve
        module procedure solve_fp64, solve_fp32
    end interface

contains

    type(kd_status) function update(matrix, values, count, value_type) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(c_ptr), intent(in) :: values
        integer(c_int64_t), intent(in) :: count
        integer(c_int), intent(in) :: value_type
        if (value_type /= matrix%value_type) then
            status = refusal('the new values are not of the type and kind that the matrix was created with')
        else
            status = status_of(c_matrix_update(matrix%handle, values, count))
        end if
    end function

    subroutine kd_matrix_release(matrix)
        type(kd_matrix), intent(inout) :: matrix
        call c_matrix_release(matrix%handle)
    end subroutine

    ! Fortran has no templates, so each type of number has its own entry points.

    subroutine create_fp64(client, pattern, values, matrix, status, options)
        real(c_double), intent(in), contiguous, target :: values(..)
        integer(c_int), parameter :: value_type = KD_FP64
        include 'create.inc'
    end subroutine

    subroutine update_fp64(matrix, values, status)
        type(kd_matrix), intent(in) :: matrix
        real(c_double), intent(in), contiguous, target :: values(..)
        type(kd_status), intent(out) :: status
        status = update(matrix, c_loc(values), size(values, kind=c_int64_t), KD_FP64)
    end subroutine

    subroutine solve_fp64(matrix, b, x, status, options, report, x_is_guess, preconditioner_source)
        real(c_double), intent(in), contiguous, target :: b(..)
        real(c_double), intent(inout), contiguous, target :: x(..)
        integer(c_int), parameter :: value_type = KD_FP64
        include 'solve.inc'
    end subroutine

    subroutine create_fp32(client, pattern, values, matrix, status, options)
        real(c_float), intent(in), contiguous, target :: values(..)
        integer(c_int), parameter :: value_type = KD_FP32
        include 'create.inc'
    end subroutine

    subroutine update_fp32(matrix, values, status)
        type(kd_matrix), intent(in) :: matrix
        real(c_float), intent(in), contiguous, target :: values(..)
        type(kd_status), intent(out) :: status
        status = update(matrix, c_loc(values), size(values, kind=c_int64_t), KD_FP32)
    end subroutine

    subroutine solve_fp32(matrix, b, x, status, options, report, x_is_guess, preconditioner_source)
        real(c_float), intent(in), contiguous, target :: b(..)
        real(c_float), intent(inout), contiguous, target :: x(..)
        integer(c_int), parameter :: value_type = KD_FP32
        include 'solve.inc'
    end subroutine
end module
