! gfortran solve.f90 $(pkg-config --cflags --libs krylovd-fortran) && ./a.out
program solve
    use krylovd
    implicit none
    integer, parameter :: row_start(*) = [1, 3, 6, 8], column(*) = [1, 2, 1, 2, 3, 2, 3]
    double precision :: values(7) = [4, -1, -2, 4, -1, -2, 4], b(3) = [2, 3, 8], x(3)
    type(kd_client) :: client
    type(kd_matrix) :: a
    type(kd_status) :: status

    call kd_connect(client, status)
    if (status%code == KD_OK) call kd_matrix_create(client, row_start, column, values, a, status)
    if (status%code == KD_OK) call kd_solve(a, b, x, status, options='rtol=1e-10')
    call kd_disconnect(client)
    if (status%code /= KD_OK) error stop status%message
    print '(a, 3f9.6)', 'x =', x
end program
