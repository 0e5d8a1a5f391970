! The body of a module with the requests for one type of number, given as the macro NUMBER. A bind(c) procedure can take
! neither a kd_status nor a default logical, so these two are of assumed type.
    use, intrinsic :: iso_c_binding
    use krylovd_descriptors, only: has_gaps
    use krylovd_matrices, only: kd_matrix, kd_request, WITH_GAPS, update, solve
    use krylovd_results, only: kd_status
    use krylovd_untyped, only: as_status, as_logical
    implicit none
    private
    public :: kd_submit_update, kd_submit_solve

    interface kd_submit_update
        module procedure request_update
    end interface
    interface kd_submit_solve
        module procedure request_solve
    end interface

contains

    subroutine request_update(matrix, values, request, status) bind(c, name='')
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(inout), asynchronous, target :: values(..)
        type(kd_request), intent(out) :: request
        type(*), intent(inout), target :: status(..)
        type(kd_status), pointer :: outcome
        outcome => as_status(status)
        if (.not. associated(outcome)) return
        if (has_gaps(values)) then
            outcome = update(matrix, WITH_GAPS)
        else
            call submit_update(matrix, values, request, outcome)
        end if
    end subroutine

    subroutine request_solve(matrix, b, x, request, status, options, x_is_guess, preconditioner_source) bind(c, name='')
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(inout), asynchronous, target :: b(..), x(..)
        type(kd_request), intent(out) :: request
        type(*), intent(inout), target :: status(..)
        character(*, c_char), intent(in), optional :: options
        type(*), intent(in), target, optional :: x_is_guess(..)
        type(kd_matrix), intent(in), optional :: preconditioner_source
        type(kd_status), pointer :: outcome
        outcome => as_status(status)
        if (.not. associated(outcome)) return
        if (any([has_gaps(b), has_gaps(x)])) then
            outcome = solve(matrix, WITH_GAPS, WITH_GAPS, options)
        else
            call submit_solve(matrix, b, x, request, outcome, options, as_logical(x_is_guess), preconditioner_source)
        end if
    end subroutine
#undef NUMBER
