! The body of a module that extends the calls for one type of number, given as the macro NUMBER, to integers and
! logicals of 64 bits. One of those must be present, or the generic name would be ambiguous.
    use, intrinsic :: iso_c_binding
    use krylovd_clients, only: kd_client
    use krylovd_kinds, only: logical32, logical64, to_int32, is_true
    use krylovd_matrices, only: kd_matrix
    use krylovd_patterns, only: kd_pattern
    use krylovd_results, only: kd_status, kd_report
    implicit none
    private
    public :: kd_solve, kd_matrix_set_null_space, kd_matrix_set_wells
    public :: kd_dense_create, kd_dense_update, kd_dense_download, kd_rectangular_create

    interface kd_solve
        module procedure solve_64
    end interface
    interface kd_matrix_set_null_space
        module procedure null_space_64, transposed_null_space_64
    end interface
    interface kd_matrix_set_wells
        module procedure wells_64
    end interface
    interface kd_dense_create
        module procedure dense_create_64, dense_zeros_64
    end interface
    interface kd_dense_update
        module procedure dense_update_64
    end interface
    interface kd_dense_download
        module procedure dense_download_64
    end interface
    interface kd_rectangular_create
        module procedure rectangular_64
    end interface

contains

    subroutine solve_64(matrix, b, x, status, options, report, x_is_guess, preconditioner_source)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous :: b(..)
        NUMBER, intent(inout), contiguous :: x(..)
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        logical(logical64), intent(in) :: x_is_guess
        type(kd_matrix), intent(in), optional :: preconditioner_source
        call kd_solve(matrix, b, x, status, options, report, is_true(x_is_guess), preconditioner_source)
    end subroutine

    subroutine null_space_64(matrix, vectors, status, constants, transposed)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous :: vectors(..)
        type(kd_status), intent(out) :: status
        logical(logical64), intent(in) :: constants
        logical(logical64), intent(in), optional :: transposed
        call kd_matrix_set_null_space(matrix, vectors, status, is_true(constants), is_true(transposed))
    end subroutine

    subroutine transposed_null_space_64(matrix, vectors, status, constants, transposed)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous :: vectors(..)
        type(kd_status), intent(out) :: status
        logical(logical32), intent(in), optional :: constants
        logical(logical64), intent(in) :: transposed
        call kd_matrix_set_null_space(matrix, vectors, status, constants, is_true(transposed))
    end subroutine

    subroutine wells_64(matrix, sizes, perforation_counts, cells, b, c, d, status)
        type(kd_matrix), intent(in) :: matrix
        integer(c_int64_t), intent(in) :: sizes(:), perforation_counts(:), cells(:)
        NUMBER, intent(in), contiguous :: b(..), c(..), d(..)
        type(kd_status), intent(out) :: status
        call kd_matrix_set_wells(matrix, to_int32(sizes), to_int32(perforation_counts), to_int32(cells), b, c, d, &
                                 status)
    end subroutine

    subroutine dense_create_64(client, a, matrix, status, options, rows)
        type(kd_client), intent(in) :: client
        NUMBER, intent(in), contiguous :: a(..)
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        integer(c_int64_t), intent(in) :: rows
        call kd_dense_create(client, a, matrix, status, options, to_int32(rows))
    end subroutine

    subroutine dense_zeros_64(client, rows, columns, mold, matrix, status, options)
        type(kd_client), intent(in) :: client
        integer(c_int64_t), intent(in) :: rows, columns
        NUMBER, intent(in) :: mold
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        call kd_dense_create(client, to_int32(rows), to_int32(columns), mold, matrix, status, options)
    end subroutine

    subroutine dense_update_64(matrix, a, status, rows)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous :: a(..)
        type(kd_status), intent(out) :: status
        integer(c_int64_t), intent(in) :: rows
        call kd_dense_update(matrix, a, status, to_int32(rows))
    end subroutine

    subroutine dense_download_64(matrix, a, status, rows)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(inout), contiguous :: a(..)
        type(kd_status), intent(out) :: status
        integer(c_int64_t), intent(in) :: rows
        call kd_dense_download(matrix, a, status, to_int32(rows))
    end subroutine

    subroutine rectangular_64(client, pattern, columns, values, matrix, status, options)
        type(kd_client), intent(in) :: client
        type(kd_pattern), intent(in) :: pattern
        integer(c_int64_t), intent(in) :: columns
        NUMBER, intent(in), contiguous :: values(..)
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        call kd_rectangular_create(client, pattern, to_int32(columns), values, matrix, status, options)
    end subroutine
#undef NUMBER
