! Dense matrices that stay on the daemon, and products, for numbers of any type. The daemon checks that shapes and types
! go together.
module krylovd_dense
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: KD_COLUMN_MAJOR, kd_dense_desc, c_dense_create, c_dense_update, c_dense_download, &
                           c_dense_factor, c_dense_solve, c_least_squares, c_multiply
    use krylovd_clients, only: kd_client
    use krylovd_matrices, only: kd_matrix, dense_matrix
    use krylovd_results, only: kd_status, kd_report, status_of, to_c, take_report
    implicit none
    private
    public :: kd_dense_factor, kd_multiply
    public :: dense_array, resident, dense_create, dense_update, dense_download, dense_solve, multiply

    interface kd_multiply
        module procedure multiply_residents
    end interface

contains

    ! A vector is one column. Any other rank gets a description without rows, which the C library refuses. With `rows`,
    ! the first extent is a leading dimension.
    pure type(kd_dense_desc) function dense_array(value_type, address, extents, rows) result(desc)
        integer(c_int), intent(in) :: value_type
        type(c_ptr), intent(in) :: address
        integer(c_int64_t), intent(in) :: extents(:)
        integer(c_int32_t), intent(in), optional :: rows
        desc = kd_dense_desc(struct_size=c_sizeof(desc), value_type=value_type, layout=KD_COLUMN_MAJOR, &
                             columns=product(extents(2:)), values=address, index_base=1)
        if (size(extents) == 1 .or. size(extents) == 2) desc%rows = extents(1)
        desc%leading_dimension = desc%rows
        if (present(rows) .and. desc%rows > 0) desc%rows = rows
    end function

    ! A matrix that was released has no handle, and the C library refuses the description.
    pure type(kd_dense_desc) function resident(matrix) result(desc)
        type(kd_matrix), intent(in) :: matrix
        desc = kd_dense_desc(struct_size=c_sizeof(desc), resident=matrix%handle)
    end function

    type(kd_status) function dense_create(client, desc, matrix, options) result(status)
        type(kd_client), intent(in) :: client
        type(kd_dense_desc), intent(in) :: desc
        type(kd_matrix), intent(out) :: matrix
        character(*), intent(in), optional :: options
        matrix = dense_matrix(desc%rows, desc%value_type)
        status = status_of(c_dense_create(client%handle, desc, to_c(options), matrix%handle))
    end function

    type(kd_status) function dense_update(matrix, desc) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(kd_dense_desc), intent(in) :: desc
        status = status_of(c_dense_update(matrix%handle, desc))
    end function

    type(kd_status) function dense_download(matrix, desc) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(kd_dense_desc), intent(in) :: desc
        status = status_of(c_dense_download(matrix%handle, desc))
    end function

    subroutine kd_dense_factor(matrix, status, options, report)
        type(kd_matrix), intent(in) :: matrix
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        type(c_ptr) :: c_report
        status = status_of(c_dense_factor(matrix%handle, to_c(options), c_report))
        call take_report(c_report, report)
    end subroutine

    type(kd_status) function dense_solve(matrix, b, x, least_squares, options, report) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(kd_dense_desc), intent(in) :: b, x
        logical, intent(in) :: least_squares
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        type(c_ptr) :: c_report
        if (least_squares) then
            status = status_of(c_least_squares(matrix%handle, b, x, to_c(options), c_report))
        else
            status = status_of(c_dense_solve(matrix%handle, b, x, to_c(options), c_report))
        end if
        call take_report(c_report, report)
    end function

    type(kd_status) function multiply(a, b, c, alpha, beta, options, report) result(status)
        type(kd_matrix), intent(in) :: a
        type(kd_dense_desc), intent(in) :: b, c
        real(c_double), intent(in), optional :: alpha, beta
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        type(c_ptr) :: c_report
        real(c_double) :: factors(2)
        factors = [1, 0]
        if (present(alpha)) factors(1) = alpha
        if (present(beta)) factors(2) = beta
        status = status_of(c_multiply(factors(1), a%handle, b, factors(2), c, to_c(options), c_report))
        call take_report(c_report, report)
    end function

    subroutine multiply_residents(a, b, c, status, alpha, beta, options, report)
        type(kd_matrix), intent(in) :: a, b, c
        type(kd_status), intent(out) :: status
        real(c_double), intent(in), optional :: alpha, beta
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        status = multiply(a, resident(b), resident(c), alpha, beta, options, report)
    end subroutine
end module
