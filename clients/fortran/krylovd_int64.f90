! Extends the calls that take any type of number, or only doubles, to integers and logicals of 64 bits.
module krylovd_int64
    use, intrinsic :: iso_c_binding
    use krylovd_clients, only: kd_client
    use krylovd_kinds, only: logical32, logical64, to_int32, is_true
    use krylovd_matrices, only: kd_matrix, kd_matrix_set_null_space
    use krylovd_operators, only: kd_basis, kd_basis_lagrange, kd_basis_apply, kd_operator_create
    use krylovd_patterns, only: kd_pattern, kd_bsr_pattern, kd_coo_pattern
    use krylovd_results, only: kd_status
    implicit none
    private
    public :: kd_bsr_pattern, kd_coo_pattern, kd_matrix_set_null_space
    public :: kd_basis_lagrange, kd_basis_apply, kd_operator_create

    interface kd_bsr_pattern
        module procedure bsr_32_size_64, bsr_64_size_64
    end interface
    interface kd_coo_pattern
        module procedure coo_32_rows_64, coo_64_rows_32
    end interface
    interface kd_matrix_set_null_space
        module procedure null_space_64, transposed_null_space_64
    end interface
    ! The module's own constants, such as KD_GAUSS, have 32 bits in any program.
    interface kd_basis_lagrange
        module procedure lagrange_64, lagrange_quadrature_64
    end interface
    interface kd_basis_apply
        module procedure apply_transposed_64, apply_action_64
    end interface
    interface kd_operator_create
        module procedure operator_64
    end interface

contains

    pure type(kd_pattern) function bsr_32_size_64(row_start, column, block_size) result(pattern)
        integer(c_int32_t), intent(in) :: row_start(:), column(:)
        integer(c_int64_t), intent(in) :: block_size
        pattern = kd_bsr_pattern(row_start, column, to_int32(block_size))
    end function

    pure type(kd_pattern) function bsr_64_size_64(row_start, column, block_size) result(pattern)
        integer(c_int64_t), intent(in) :: row_start(:), column(:), block_size
        pattern = kd_bsr_pattern(row_start, column, to_int32(block_size))
    end function

    pure type(kd_pattern) function coo_32_rows_64(rows, row, column) result(pattern)
        integer(c_int64_t), intent(in) :: rows
        integer(c_int32_t), intent(in) :: row(:), column(:)
        pattern = kd_coo_pattern(to_int32(rows), row, column)
    end function

    pure type(kd_pattern) function coo_64_rows_32(rows, row, column) result(pattern)
        integer(c_int32_t), intent(in) :: rows
        integer(c_int64_t), intent(in) :: row(:), column(:)
        pattern = kd_coo_pattern(int(rows, c_int64_t), row, column)
    end function

    subroutine null_space_64(matrix, status, constants, transposed)
        type(kd_matrix), intent(in) :: matrix
        type(kd_status), intent(out) :: status
        logical(logical64), intent(in) :: constants
        logical(logical64), intent(in), optional :: transposed
        call kd_matrix_set_null_space(matrix, status, is_true(constants), is_true(transposed))
    end subroutine

    subroutine transposed_null_space_64(matrix, status, constants, transposed)
        type(kd_matrix), intent(in) :: matrix
        type(kd_status), intent(out) :: status
        logical(logical32), intent(in), optional :: constants
        logical(logical64), intent(in) :: transposed
        call kd_matrix_set_null_space(matrix, status, constants, is_true(transposed))
    end subroutine

    subroutine lagrange_64(dimension, nodes, points, basis, status, quadrature)
        integer(c_int64_t), intent(in) :: dimension, nodes, points
        type(kd_basis), intent(out) :: basis
        type(kd_status), intent(out) :: status
        integer(c_int32_t), intent(in), optional :: quadrature
        call kd_basis_lagrange(to_int32(dimension), to_int32(nodes), to_int32(points), basis, status, quadrature)
    end subroutine

    subroutine lagrange_quadrature_64(dimension, nodes, points, basis, status, quadrature)
        integer(c_int64_t), intent(in) :: dimension, nodes, points, quadrature
        type(kd_basis), intent(out) :: basis
        type(kd_status), intent(out) :: status
        call lagrange_64(dimension, nodes, points, basis, status, to_int32(quadrature))
    end subroutine

    subroutine apply_transposed_64(client, basis, action, output, status, input, transposed, options)
        type(kd_client), intent(in) :: client
        type(kd_basis), intent(in) :: basis
        integer(c_int32_t), intent(in) :: action
        real(c_double), intent(inout), contiguous :: output(..)
        type(kd_status), intent(out) :: status
        real(c_double), intent(in), contiguous, optional :: input(..)
        logical(logical64), intent(in) :: transposed
        character(*), intent(in), optional :: options
        call kd_basis_apply(client, basis, action, output, status, input, is_true(transposed), options)
    end subroutine

    subroutine apply_action_64(client, basis, action, output, status, input, transposed, options)
        type(kd_client), intent(in) :: client
        type(kd_basis), intent(in) :: basis
        integer(c_int64_t), intent(in) :: action
        real(c_double), intent(inout), contiguous :: output(..)
        type(kd_status), intent(out) :: status
        real(c_double), intent(in), contiguous, optional :: input(..)
        logical(logical64), intent(in), optional :: transposed
        character(*), intent(in), optional :: options
        call kd_basis_apply(client, basis, to_int32(action), output, status, input, is_true(transposed), options)
    end subroutine

    subroutine operator_64(client, basis, connectivity, coordinates, matrix, status, mass, diffusion, mass_at_points, &
                           diffusion_at_points, dirichlet_nodes, options)
        type(kd_client), intent(in) :: client
        type(kd_basis), intent(in) :: basis
        integer(c_int64_t), intent(in) :: connectivity(:, :)
        real(c_double), intent(in), contiguous :: coordinates(:, :)
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        real(c_double), intent(in), optional :: mass, diffusion
        real(c_double), intent(in), contiguous, optional :: mass_at_points(:, :), diffusion_at_points(:, :)
        integer(c_int64_t), intent(in), optional :: dirichlet_nodes(:)
        character(*), intent(in), optional :: options
        integer(c_int32_t), allocatable :: dirichlet(:) ! absent while it is not allocated
        if (present(dirichlet_nodes)) dirichlet = to_int32(dirichlet_nodes)
        call kd_operator_create(client, basis, to_int32(connectivity), coordinates, matrix, status, mass, diffusion, &
                                mass_at_points, diffusion_at_points, dirichlet, options)
    end subroutine
end module
