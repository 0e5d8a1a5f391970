! Matrices that stay on the daemon, their solves and their requests, for numbers of any type.
!
! A call whose arguments are refused here still reaches the C library, in a form that it refuses too: the other members
! of a group must hear of it.
module krylovd_matrices
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: KD_OK, KD_FP64, kd_solve_desc, c_matrix_create, c_matrix_update, c_matrix_release, &
                           c_solve_with, c_submit_update, c_submit_solve, c_request_wait, c_request_cancel, &
                           c_request_finish
    use krylovd_clients, only: kd_client
    use krylovd_patterns, only: kd_pattern, description, describe
    use krylovd_results, only: kd_status, kd_report, status_of, refusal, decimal, to_c, take_report
    implicit none
    private
    public :: kd_matrix, kd_matrix_release, kd_request, kd_request_wait, kd_request_cancel, kd_request_finish
    public :: numbers, create, update, solve

    type :: kd_matrix
        type(c_ptr) :: handle = c_null_ptr
        integer(c_int64_t), private :: rows = 0
        integer(c_int), private :: value_type = KD_FP64
    end type

    type :: kd_request
        type(c_ptr) :: handle = c_null_ptr
    end type

    ! An array of the caller's.
    type :: numbers
        integer(c_int) :: value_type
        type(c_ptr) :: address
        integer(c_int64_t) :: count, last_extent
        logical :: contiguous
    end type

    character(*), parameter :: scattered = 'the arrays of a request must be contiguous'

contains

    subroutine conclude(code, status)
        integer(c_int), intent(in) :: code
        type(kd_status), intent(inout) :: status
        if (status%code == KD_OK) status = status_of(code)
    end subroutine

    type(kd_status) function create(client, pattern, values, matrix, options) result(status)
        type(kd_client), intent(in) :: client
        type(kd_pattern), intent(in), target :: pattern
        type(numbers), intent(in) :: values
        type(kd_matrix), intent(out) :: matrix
        character(*), intent(in), optional :: options
        type(description), target :: upload
        call describe(pattern, values%count, upload, status)
        upload%desc%value_type = values%value_type
        upload%desc%values = values%address
        call conclude(c_matrix_create(client%handle, upload%desc, to_c(options), matrix%handle), status)
        matrix%rows = merge(upload%member%rows, upload%desc%rows, allocated(pattern%member))
        matrix%value_type = values%value_type
    end function

    subroutine kd_matrix_release(matrix)
        type(kd_matrix), intent(inout) :: matrix
        call c_matrix_release(matrix%handle)
    end subroutine

    type(kd_status) function update(matrix, values, request) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(numbers), intent(in) :: values
        type(kd_request), intent(out), optional :: request
        if (values%value_type /= matrix%value_type) &
            status = refusal('the new values are not of the type and kind that the matrix was created with')
        if (.not. values%contiguous) status = refusal(scattered)
        if (status%code /= KD_OK) then
            call conclude(c_matrix_update(matrix%handle, c_null_ptr, -1_c_int64_t), status)
        else if (present(request)) then
            status = status_of(c_submit_update(matrix%handle, values%address, values%count, request%handle))
        else
            status = status_of(c_matrix_update(matrix%handle, values%address, values%count))
        end if
    end function

    type(kd_status) function solve(matrix, b, x, options, x_is_guess, source, report, request) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(numbers), intent(in) :: b, x
        character(*), intent(in), optional :: options
        logical, intent(in), optional :: x_is_guess
        type(kd_matrix), intent(in), optional :: source
        type(kd_report), intent(out), optional :: report
        type(kd_request), intent(out), optional :: request
        type(kd_solve_desc) :: desc
        type(c_ptr) :: c_report
        desc = kd_solve_desc(struct_size=c_sizeof(desc), value_type=b%value_type, b=b%address, x=x%address, &
                             columns=max(b%count/max(matrix%rows, 1_c_int64_t), 1_c_int64_t))
        ! A member with no rows can tell the number of columns only by the shape of b.
        if (matrix%rows == 0) desc%columns = max(b%last_extent, 1_c_int64_t)
        if (present(x_is_guess)) desc%guess = merge(x%address, c_null_ptr, x_is_guess)
        if (present(source)) desc%preconditioner_source = source%handle
        if (b%count /= desc%columns*matrix%rows .or. x%count /= b%count) &
            status = refusal('b has '//trim(decimal(b%count))//' numbers and x has '//trim(decimal(x%count))// &
                             ', but both need the same multiple of '//trim(decimal(matrix%rows)))
        if (.not. (b%contiguous .and. x%contiguous)) status = refusal(scattered)
        if (status%code /= KD_OK) then
            call conclude(c_solve_with(matrix%handle, options=to_c(options), report=c_report), status)
        else if (present(request)) then
            status = status_of(c_submit_solve(matrix%handle, desc, to_c(options), request%handle))
        else
            status = status_of(c_solve_with(matrix%handle, desc, to_c(options), c_report))
            call take_report(c_report, report)
        end if
    end function

    logical function kd_request_wait(request, seconds) result(ended)
        type(kd_request), intent(in) :: request
        real(c_double), intent(in) :: seconds
        ended = c_request_wait(request%handle, seconds) /= 0
    end function

    subroutine kd_request_cancel(request)
        type(kd_request), intent(in) :: request
        call c_request_cancel(request%handle)
    end subroutine

    subroutine kd_request_finish(request, status, report)
        type(kd_request), intent(inout) :: request
        type(kd_status), intent(out) :: status
        type(kd_report), intent(out), optional :: report
        type(c_ptr) :: c_report
        status = status_of(c_request_finish(request%handle, c_report))
        call take_report(c_report, report)
    end subroutine
end module
