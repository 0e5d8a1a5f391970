! Tensor-product bases and matrix-free operators.
module krylovd_operators
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: KD_OK, KD_GAUSS, KD_GRADIENT, KD_WEIGHTS, KD_LARGEST_BASIS, c_basis => kd_basis, &
                           kd_basis_batch, kd_coefficients, kd_operator_desc, c_basis_lagrange, c_basis_apply, &
                           c_operator_create, c_operator_update, c_operator_apply
    use krylovd_clients, only: kd_client
    use krylovd_kinds, only: logical32
    use krylovd_matrices, only: kd_matrix, operator_sizes, operator_matrix, sizes_of_operator
    use krylovd_results, only: kd_status, status_of, refusal, decimal, to_c
    implicit none
    private
    public :: kd_basis, kd_basis_lagrange, kd_basis_apply, kd_operator_create, kd_operator_update, kd_operator_apply

    ! The matrices are (P, Q). kd_basis_lagrange also fills in the positions.
    type :: kd_basis
        integer :: dimension = 0
        real(c_double), allocatable :: interpolation(:, :), gradient(:, :), weights(:)
        real(c_double), allocatable :: node_positions(:), point_positions(:)
    end type

    ! krylovd_int64 extends these.
    interface kd_basis_lagrange
        module procedure kd_basis_lagrange
    end interface
    interface kd_basis_apply
        module procedure kd_basis_apply
    end interface
    interface kd_operator_create
        module procedure kd_operator_create
    end interface

contains

    subroutine kd_basis_lagrange(dimension, nodes, points, basis, status, quadrature)
        integer(c_int32_t), intent(in) :: dimension, nodes, points
        type(kd_basis), intent(out), target :: basis
        type(kd_status), intent(out) :: status
        integer(c_int32_t), intent(in), optional :: quadrature
        integer(c_int32_t) :: rule, p, q
        rule = KD_GAUSS
        if (present(quadrature)) rule = quadrature
        p = min(nodes, KD_LARGEST_BASIS) ! the library refuses more
        q = min(points, KD_LARGEST_BASIS)
        allocate (basis%node_positions(p), basis%point_positions(q), basis%weights(q), basis%interpolation(p, q), &
                  basis%gradient(p, q))
        status = status_of(c_basis_lagrange(nodes, points, rule, c_loc(basis%node_positions), &
                                            c_loc(basis%point_positions), c_loc(basis%weights), &
                                            c_loc(basis%interpolation), c_loc(basis%gradient)))
        if (status%code == KD_OK) basis%dimension = dimension
    end subroutine

    subroutine describe_basis(basis, desc, status)
        type(kd_basis), intent(in), target :: basis
        type(c_basis), intent(out) :: desc
        type(kd_status), intent(inout) :: status
        character(*), parameter :: misshapen = 'a basis needs interpolation(P, Q), gradient(P, Q) and weights(Q)'
        if (basis%dimension < 1 .or. basis%dimension > 3) then
            status = refusal('the basis''s dimension is '//trim(decimal(int(basis%dimension, c_int64_t)))// &
                             '; it can be 1 to 3')
        else if (.not. (allocated(basis%interpolation) .and. allocated(basis%gradient) .and. &
                        allocated(basis%weights))) then
            status = refusal(misshapen)
        else if (any(shape(basis%gradient) /= shape(basis%interpolation)) .or. size(basis%gradient) == 0 .or. &
                 size(basis%weights) /= size(basis%gradient, 2)) then
            status = refusal(misshapen)
        else
            desc = c_basis(c_sizeof(desc), basis%dimension, size(basis%gradient, 1), size(basis%weights), KD_GAUSS, &
                           c_loc(basis%interpolation), c_loc(basis%gradient), c_loc(basis%weights))
        end if
    end subroutine

    pure integer(c_int64_t) function per_element(basis, side)
        type(c_basis), intent(in) :: basis
        integer(c_int32_t), intent(in) :: side
        per_element = int(side, c_int64_t)**basis%dimension
    end function

    subroutine require_count(name, given, needed, status)
        character(*), intent(in) :: name
        integer(c_int64_t), intent(in) :: given, needed
        type(kd_status), intent(inout) :: status
        if (status%code == KD_OK .and. given /= needed) &
            status = refusal(name//' has '//trim(decimal(given))//' numbers, but needs '//trim(decimal(needed)))
    end subroutine

    subroutine kd_basis_apply(client, basis, action, output, status, input, transposed, options)
        type(kd_client), intent(in) :: client
        type(kd_basis), intent(in), target :: basis
        integer(c_int32_t), intent(in) :: action
        real(c_double), intent(inout), contiguous, target :: output(..)
        type(kd_status), intent(out) :: status
        real(c_double), intent(in), contiguous, target, optional :: input(..)
        logical(logical32), intent(in), optional :: transposed
        character(*), intent(in), optional :: options
        type(c_basis) :: desc
        type(kd_basis_batch) :: batch
        integer(c_int64_t) :: sizes(2) ! of a field in the input and the output
        call describe_basis(basis, desc, status)
        if (status%code /= KD_OK) return
        batch = kd_basis_batch(struct_size=c_sizeof(batch), action=action, output=c_loc(output))
        if (present(transposed)) batch%transposed = merge(1, 0, transposed)
        sizes = [per_element(desc, desc%nodes), per_element(desc, desc%points)]
        if (action == KD_GRADIENT) sizes(2) = sizes(2)*desc%dimension
        if (batch%transposed /= 0) sizes = sizes([2, 1])
        batch%elements = (size(output, kind=c_int64_t) + sizes(2) - 1)/sizes(2)
        call require_count('output', size(output, kind=c_int64_t), batch%elements*sizes(2), status)
        if (present(input) .and. action /= KD_WEIGHTS) then
            call require_count('input', size(input, kind=c_int64_t), batch%elements*sizes(1), status)
            batch%input = c_loc(input)
        end if
        if (status%code == KD_OK) status = status_of(c_basis_apply(client%handle, desc, batch, to_c(options)))
    end subroutine

    ! With values at the points, the scale defaults to 1.
    subroutine describe_term(name, scale, at_points, points, c_scale, c_at_points, status)
        character(*), intent(in) :: name
        real(c_double), intent(in), optional :: scale
        real(c_double), intent(in), target, optional :: at_points(:, :)
        integer(c_int64_t), intent(in) :: points
        real(c_double), intent(out) :: c_scale
        type(c_ptr), intent(out) :: c_at_points
        type(kd_status), intent(inout) :: status
        c_scale = merge(1, 0, present(at_points))
        if (present(scale)) c_scale = scale
        c_at_points = c_null_ptr
        if (.not. present(at_points)) return
        call require_count(name, size(at_points, kind=c_int64_t), points, status)
        c_at_points = c_loc(at_points)
    end subroutine

    type(kd_coefficients) function coefficients(points, mass, diffusion, mass_at_points, diffusion_at_points, status) &
        result(desc)
        integer(c_int64_t), intent(in) :: points
        real(c_double), intent(in), optional :: mass, diffusion
        real(c_double), intent(in), target, optional :: mass_at_points(:, :), diffusion_at_points(:, :)
        type(kd_status), intent(inout) :: status
        desc%struct_size = c_sizeof(desc)
        call describe_term('mass_at_points', mass, mass_at_points, points, desc%mass, desc%mass_at_points, status)
        call describe_term('diffusion_at_points', diffusion, diffusion_at_points, points, desc%diffusion, &
                           desc%diffusion_at_points, status)
    end function

    subroutine kd_operator_create(client, basis, connectivity, coordinates, matrix, status, mass, diffusion, &
                                  mass_at_points, diffusion_at_points, dirichlet_nodes, options)
        type(kd_client), intent(in) :: client
        type(kd_basis), intent(in), target :: basis
        integer(c_int32_t), intent(in), contiguous, target :: connectivity(:, :)
        real(c_double), intent(in), contiguous, target :: coordinates(:, :)
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        real(c_double), intent(in), optional :: mass, diffusion
        real(c_double), intent(in), contiguous, target, optional :: mass_at_points(:, :), diffusion_at_points(:, :)
        integer(c_int32_t), intent(in), contiguous, target, optional :: dirichlet_nodes(:)
        character(*), intent(in), optional :: options
        type(c_basis), target :: basis_desc
        type(kd_coefficients), target :: terms
        type(kd_operator_desc) :: desc
        integer(c_int64_t) :: points
        call describe_basis(basis, basis_desc, status)
        if (status%code /= KD_OK) return
        desc = kd_operator_desc(struct_size=c_sizeof(desc), basis=c_loc(basis_desc), coefficients=c_loc(terms), &
                                index_base=1, elements=size(connectivity, 2), nodes=size(coordinates, 2), &
                                connectivity=c_loc(connectivity), coordinates=c_loc(coordinates))
        if (present(dirichlet_nodes)) desc%dirichlet_count = size(dirichlet_nodes)
        if (desc%dirichlet_count > 0) desc%dirichlet_nodes = c_loc(dirichlet_nodes)
        call require_count('a column of connectivity', size(connectivity, 1, c_int64_t), &
                           per_element(basis_desc, basis_desc%nodes), status)
        call require_count('a column of coordinates', size(coordinates, 1, c_int64_t), &
                           int(basis%dimension, c_int64_t), status)
        points = desc%elements*per_element(basis_desc, basis_desc%points)
        terms = coefficients(points, mass, diffusion, mass_at_points, diffusion_at_points, status)
        if (status%code /= KD_OK) return
        matrix = operator_matrix(operator_sizes(desc%nodes, points))
        status = status_of(c_operator_create(client%handle, desc, to_c(options), matrix%handle))
    end subroutine

    subroutine kd_operator_update(matrix, status, mass, diffusion, mass_at_points, diffusion_at_points)
        type(kd_matrix), intent(in) :: matrix
        type(kd_status), intent(out) :: status
        real(c_double), intent(in), optional :: mass, diffusion
        real(c_double), intent(in), contiguous, target, optional :: mass_at_points(:, :), diffusion_at_points(:, :)
        type(operator_sizes) :: sizes
        type(kd_coefficients) :: terms
        sizes = sizes_of_operator(matrix)
        terms = coefficients(sizes%points, mass, diffusion, mass_at_points, diffusion_at_points, status)
        if (status%code == KD_OK) status = status_of(c_operator_update(matrix%handle, terms))
    end subroutine

    subroutine kd_operator_apply(matrix, x, y, status)
        type(kd_matrix), intent(in) :: matrix
        real(c_double), intent(in), contiguous, target :: x(..)
        real(c_double), intent(inout), contiguous, target :: y(..)
        type(kd_status), intent(out) :: status
        type(operator_sizes) :: sizes
        integer(c_int64_t) :: columns
        sizes = sizes_of_operator(matrix)
        columns = max(size(x, kind=c_int64_t)/max(sizes%nodes, 1_c_int64_t), 1_c_int64_t)
        call require_count('x', size(x, kind=c_int64_t), columns*sizes%nodes, status)
        call require_count('y', size(y, kind=c_int64_t), columns*sizes%nodes, status)
        if (status%code == KD_OK) status = status_of(c_operator_apply(matrix%handle, columns, c_loc(x), c_loc(y)))
    end subroutine
end module
