! Requests, for a compiler that passes any variable to a class(*) dummy in place, as gfortran does up to version 13.
!
! A request keeps the addresses of its arrays, so it must never be given a temporary copy. intent(inout) rules out
! expressions and vector subscripts. For a dummy of an intrinsic type gfortran still copies cells%p or z%re, despite
! `target, asynchronous`.
module krylovd_requests
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: KD_FP64, KD_FP32, KD_COMPLEX_FP64, KD_COMPLEX_FP32
    use krylovd_descriptors, only: element_bytes, mean_stride_bytes
    use krylovd_kinds, only: logical32, logical64, is_true
    use krylovd_matrices, only: kd_matrix, kd_request, numbers, NOT_NUMBERS, update, solve
    use krylovd_results, only: kd_status
    implicit none
    private
    public :: kd_submit_update, kd_submit_solve

    interface kd_submit_solve
        module procedure request_solve, request_solve_64
    end interface

contains

    logical function is_like(array, mold)
        class(*), intent(in) :: array(..), mold
        is_like = same_type_as(array, mold)
    end function

    ! For gfortran's is_contiguous, cells%p and a pointer to it have no gaps. The first has elements as long as a whole
    ! cell, and the second such a stride. In an array that was allocated by assigning the result of matmul or the like,
    ! that stride is undefined, so it counts only if a structure could be that long.
    logical function is_component(array, number_bytes)
        type(*), intent(in), target :: array(..)
        integer, intent(in) :: number_bytes
        integer(c_intptr_t) :: stride
        is_component = element_bytes(array) /= number_bytes
        if (is_component .or. size(array, kind=c_int64_t) < 2) return
        stride = mean_stride_bytes(array)
        is_component = stride > number_bytes .and. stride <= huge(0_c_int32_t) .and. mod(stride, 4_c_intptr_t) == 0
    end function

    type(numbers) function located(array, number_bits) result(found)
        type(*), intent(in), target :: array(..)
        integer, intent(in) :: number_bits
        found = numbers(NOT_NUMBERS, c_loc(array), size(array, kind=c_int64_t), 1, is_contiguous(array))
        if (rank(array) > 1) found%last_extent = size(array, rank(array), c_int64_t)
        if (found%contiguous) found%contiguous = .not. is_component(array, number_bits/8)
        if (found%count == 0) found%contiguous = .true.
    end function

    type(numbers) function numbers_in(array) result(found)
        class(*), intent(in), target :: array(..)
        found = located(array, storage_size(array))
        if (is_like(array, 0.0_c_double)) found%value_type = KD_FP64
        if (is_like(array, 0.0_c_float)) found%value_type = KD_FP32
        if (is_like(array, (0.0_c_double, 0.0_c_double))) found%value_type = KD_COMPLEX_FP64
        if (is_like(array, (0.0_c_float, 0.0_c_float))) found%value_type = KD_COMPLEX_FP32
    end function

    subroutine kd_submit_update(matrix, values, request, status)
        type(kd_matrix), intent(in) :: matrix
        class(*), intent(inout), asynchronous, target :: values(..)
        type(kd_request), intent(out) :: request
        type(kd_status), intent(out) :: status
        status = update(matrix, numbers_in(values), request)
    end subroutine

    subroutine request_solve(matrix, b, x, request, status, options, x_is_guess, preconditioner_source)
        type(kd_matrix), intent(in) :: matrix
        class(*), intent(inout), asynchronous, target :: b(..), x(..)
        type(kd_request), intent(out) :: request
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        logical(logical32), intent(in), optional :: x_is_guess
        type(kd_matrix), intent(in), optional :: preconditioner_source
        status = solve(matrix, numbers_in(b), numbers_in(x), options, x_is_guess, preconditioner_source, &
                       request=request)
    end subroutine

    subroutine request_solve_64(matrix, b, x, request, status, options, x_is_guess, preconditioner_source)
        type(kd_matrix), intent(in) :: matrix
        class(*), intent(inout), asynchronous, target :: b(..), x(..)
        type(kd_request), intent(out) :: request
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        logical(logical64), intent(in) :: x_is_guess
        type(kd_matrix), intent(in), optional :: preconditioner_source
        call request_solve(matrix, b, x, request, status, options, is_true(x_is_guess), preconditioner_source)
    end subroutine
end module
