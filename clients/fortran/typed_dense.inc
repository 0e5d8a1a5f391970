! The body of a module with the dense entry points for one type of number, given as the macros NUMBER and VALUE_TYPE.
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: number_type => VALUE_TYPE, kd_dense_desc
    use krylovd_clients, only: kd_client
    use krylovd_dense, only: dense_array, resident, dense_create, dense_update, dense_download, dense_solve, multiply
    use krylovd_matrices, only: kd_matrix, numbers, create
    use krylovd_patterns, only: kd_pattern
    use krylovd_results, only: kd_status, kd_report
    implicit none
    private
    public :: kd_dense_create, kd_dense_update, kd_dense_download, kd_dense_solve, kd_least_squares
    public :: kd_rectangular_create, kd_multiply

    interface kd_dense_create
        module procedure typed_create, typed_zeros
    end interface
    interface kd_dense_update
        module procedure typed_update
    end interface
    interface kd_dense_download
        module procedure typed_download
    end interface
    interface kd_dense_solve
        module procedure typed_solve
    end interface
    interface kd_least_squares
        module procedure typed_least_squares
    end interface
    interface kd_rectangular_create
        module procedure typed_rectangular
    end interface
    interface kd_multiply
        module procedure multiply_arrays, multiply_into_array, multiply_into_resident
    end interface

contains

    type(kd_dense_desc) function described(array, rows)
        NUMBER, intent(in), target :: array(..)
        integer(c_int32_t), intent(in), optional :: rows
        described = dense_array(number_type, c_loc(array), shape(array, c_int64_t), rows)
    end function

    subroutine typed_create(client, a, matrix, status, options, rows)
        type(kd_client), intent(in) :: client
        NUMBER, intent(in), contiguous, target :: a(..)
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        integer(c_int32_t), intent(in), optional :: rows
        status = dense_create(client, described(a, rows), matrix, options)
    end subroutine

    ! Zeros, of the type and kind of `mold`.
    subroutine typed_zeros(client, rows, columns, mold, matrix, status, options)
        type(kd_client), intent(in) :: client
        integer(c_int32_t), intent(in) :: rows, columns
        NUMBER, intent(in), target :: mold
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        type(kd_dense_desc) :: desc
        desc = described(mold)
        status = dense_create(client, dense_array(desc%value_type, c_null_ptr, int([rows, columns], c_int64_t)), &
                              matrix, options)
    end subroutine

    subroutine typed_update(matrix, a, status, rows)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous, target :: a(..)
        type(kd_status), intent(out) :: status
        integer(c_int32_t), intent(in), optional :: rows
        status = dense_update(matrix, described(a, rows))
    end subroutine

    subroutine typed_download(matrix, a, status, rows)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(inout), contiguous, target :: a(..)
        type(kd_status), intent(out) :: status
        integer(c_int32_t), intent(in), optional :: rows
        status = dense_download(matrix, described(a, rows))
    end subroutine

    subroutine typed_solve(matrix, b, x, status, options, report)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous, target :: b(..)
        NUMBER, intent(inout), contiguous, target :: x(..)
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        status = dense_solve(matrix, described(b), described(x), .false., options, report)
    end subroutine

    subroutine typed_least_squares(matrix, b, x, status, options, report)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous, target :: b(..)
        NUMBER, intent(inout), contiguous, target :: x(..)
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        status = dense_solve(matrix, described(b), described(x), .true., options, report)
    end subroutine

    subroutine typed_rectangular(client, pattern, columns, values, matrix, status, options)
        type(kd_client), intent(in) :: client
        type(kd_pattern), intent(in) :: pattern
        integer(c_int32_t), intent(in) :: columns
        NUMBER, intent(in), contiguous, target :: values(..)
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        status = create(client, pattern, numbers(number_type, c_loc(values), size(values, kind=c_int64_t), 1, .true.), &
                        matrix, options, columns)
    end subroutine

    subroutine multiply_arrays(a, b, c, status, alpha, beta, options, report)
        type(kd_matrix), intent(in) :: a
        NUMBER, intent(in), contiguous, target :: b(..)
        NUMBER, intent(inout), contiguous, target :: c(..)
        real(c_double), intent(in), optional :: alpha, beta
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        status = multiply(a, described(b), described(c), alpha, beta, options, report)
    end subroutine

    subroutine multiply_into_array(a, b, c, status, alpha, beta, options, report)
        type(kd_matrix), intent(in) :: a, b
        NUMBER, intent(inout), contiguous, target :: c(..)
        real(c_double), intent(in), optional :: alpha, beta
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        status = multiply(a, resident(b), described(c), alpha, beta, options, report)
    end subroutine

    subroutine multiply_into_resident(a, b, c, status, alpha, beta, options, report)
        type(kd_matrix), intent(in) :: a, c
        NUMBER, intent(in), contiguous, target :: b(..)
        real(c_double), intent(in), optional :: alpha, beta
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        status = multiply(a, described(b), resident(c), alpha, beta, options, report)
    end subroutine
#undef NUMBER
#undef VALUE_TYPE
