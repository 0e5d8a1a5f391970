! Bases and operators through the Fortran module, on two line elements with known answers.
program fortran_operators
    use krylovd
    implicit none
    integer, parameter :: connectivity(2, 2) = reshape([1, 2, 2, 3], [2, 2])
    double precision, parameter :: coordinates(1, 3) = reshape([0d0, 1d0, 3d0], [1, 3])
    double precision :: at_points(3, 2), at_nodes(2, 2), weights(3), y(3, 2)
    character(256) :: address
    type(kd_basis) :: basis, unfinished
    type(kd_client) :: client
    type(kd_matrix) :: a
    type(kd_status) :: status
    integer :: rule = KD_GAUSS_LOBATTO, action = KD_WEIGHTS

    call get_command_argument(1, address)
    call kd_connect(client, status, address)
    call kd_basis_lagrange(1, 2, 33, basis, status)
    call expect_refusal('Q = 33')
    call kd_basis_lagrange(1, 2, 2, basis, status, KD_GAUSS_LOBATTO)
    call expect(basis%point_positions, [-1d0, 1d0])
    call kd_basis_lagrange(1, 2, 3, basis, status, rule)
    call expect(basis%point_positions, [-1d0, 0d0, 1d0])

    call kd_basis_apply(client, basis, action, weights, status)
    call expect(3*weights, [1d0, 4d0, 1d0])
    call kd_basis_apply(client, basis, KD_INTERPOLATE, at_points, status, input=[1d0, 3d0, 0d0, 8d0])
    call expect([at_points], [1d0, 2d0, 3d0, 0d0, 4d0, 8d0])
    call kd_basis_apply(client, basis, KD_GRADIENT, at_nodes, status, input=at_points, transposed=.true.)
    call expect([at_nodes], [-3d0, 3d0, -6d0, 6d0])
    call kd_basis_apply(client, basis, KD_GRADIENT, at_points, status, input=weights)
    call expect_refusal('input has 3 numbers, but needs 4')
    unfinished%dimension = 1
    call kd_basis_apply(client, unfinished, KD_WEIGHTS, weights, status)
    call expect_refusal('a basis needs')

    call kd_operator_create(client, basis, connectivity(:, [2, 1]), -coordinates, a, status, mass=1d0)
    call expect_refusal('element 1 is inverted')
    call kd_operator_create(client, basis, connectivity(:1, :), coordinates, a, status, mass=1d0)
    call expect_refusal('connectivity has 1 numbers, but needs 2')
    call kd_operator_create(client, basis, connectivity, coordinates, a, status, mass=6d0, options='ranks=all')
    call kd_operator_apply(a, [1d0, 0d0, 0d0, 0d0, 1d0, 0d0], y, status)
    call expect([y], [2d0, 1d0, 0d0, 1d0, 6d0, 2d0])
    call kd_operator_update(a, status, diffusion_at_points=at_points(:, :1))
    call expect_refusal('diffusion_at_points has 3 numbers, but needs 6')
    at_points(:, 1) = 1
    at_points(:, 2) = 10
    call kd_operator_update(a, status, diffusion_at_points=at_points(3:1:-1, :))
    call kd_operator_apply(a, [0d0, 1d0, 0d0], y(:, 1), status)
    call expect(y(:, 1), [-1d0, 6d0, -5d0])
    call kd_operator_apply(a, weights, y, status)
    call expect_refusal('y has 6 numbers, but needs 3')
    call kd_operator_create(client, basis, connectivity, coordinates, a, status, mass=6d0, dirichlet_nodes=[3])
    call kd_operator_apply(a, [1d0, 1d0, 0d0], y(:, 1), status)
    call expect(y(:, 1), [3d0, 7d0, 0d0])
    call kd_disconnect(client)

contains

    subroutine expect(got, right)
        double precision, intent(in) :: got(:), right(:)
        if (status%code /= KD_OK) error stop status%message
        if (.not. all(abs(got - right) < 1d-13)) error stop 'wrong numbers'
    end subroutine

    subroutine expect_refusal(words)
        character(*), intent(in) :: words
        if (status%code /= KD_ERR_INPUT .or. index(status%message, words) == 0) error stop words//': '//status%message
    end subroutine
end program
