! gfortran poisson.f90 $(pkg-config --cflags --libs krylovd-fortran) && ./a.out
!
! Solves -div(grad u) = f on a deformed box without a matrix, where the answer is u = sin(x) sin(y) sin(z).
program poisson
    use krylovd
    implicit none
    integer, parameter :: order = 4, elements = 3 ! along each side
    integer, parameter :: side = order*elements + 1, nodes = side**3
    integer :: numbers(side, side, side), connectivity((order + 1)**3, elements**3), i, j, k, e
    integer, allocatable :: boundary(:)
    logical :: on_boundary(side, side, side)
    double precision :: line(side), coordinates(3, nodes), exact(nodes), b(nodes), u(nodes)
    type(kd_basis) :: basis
    type(kd_client) :: client
    type(kd_matrix) :: a
    type(kd_status) :: status

    call kd_basis_lagrange(3, order + 1, order + 2, basis, status)
    call check
    line = [(e + (1 + basis%node_positions(:order))/2, e=0, elements - 1), dble(elements)]/elements
    numbers = reshape([(i, i=1, nodes)], shape(numbers))
    do concurrent(i=1:side, j=1:side, k=1:side)
        coordinates(:, numbers(i, j, k)) = [line(i) + 0.2d0*sin(3*line(j)), line(j) + 0.2d0*line(k)**2, &
                                            line(k)*(1 + 0.3d0*line(i))]
        on_boundary(i, j, k) = any([i, j, k] == 1 .or. [i, j, k] == side)
    end do
    do e = 0, elements**3 - 1
        i = 1 + order*mod(e, elements)
        j = 1 + order*mod(e/elements, elements)
        k = 1 + order*(e/elements/elements)
        connectivity(:, e + 1) = [numbers(i:i + order, j:j + order, k:k + order)]
    end do
    boundary = pack(numbers, on_boundary)
    exact = product(sin(coordinates), dim=1)

    call kd_connect(client, status)
    call check
    ! The mass matrix turns f at the nodes into the right-hand side.
    call kd_operator_create(client, basis, connectivity, coordinates, a, status, mass=1d0, dirichlet_nodes=boundary)
    call check
    call kd_operator_apply(a, 3*exact, b, status)
    call check
    b(boundary) = exact(boundary)
    call kd_operator_update(a, status, diffusion=1d0)
    call check
    call kd_solve(a, b, u, status, options='rtol=1e-12')
    call check
    call kd_disconnect(client)
    print '(a, es7.1)', 'largest error: ', maxval(abs(u - exact))

contains

    subroutine check
        if (status%code /= KD_OK) error stop status%message
    end subroutine
end program
