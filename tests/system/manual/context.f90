! What the manual's Fortran snippets take for granted. test_manual.py puts each in place of its marker.
module simulation
    use, intrinsic :: iso_fortran_env, only: int64, real64
    implicit none
    integer, parameter :: row_start(3) = [1, 2, 3], column(2) = [1, 2], steps = 2
    integer(int64), parameter :: entries = 2
    integer :: step
    real(real64) :: u(3, 2) = 0, du(3, 2), residual(3, 2)
    real(real64), pointer, contiguous :: jacobian(:, :, :), flat(:)
contains
    ! The equations are 2 u = 6.
    subroutine assemble(unknowns, derivatives, misfit)
        real(real64), intent(in) :: unknowns(:, :)
        real(real64), intent(out) :: derivatives(:, :, :), misfit(:, :)
        derivatives = reshape([2, 0, 0, 0, 2, 0, 0, 0, 2, 2, 0, 0, 0, 2, 0, 0, 0, 2], [3, 3, 2])
        misfit = 2*unknowns - 6
    end subroutine

    subroutine newton_loop()
        ! snippet: fortran 1
        if (maxval(abs(u - 3)) > 1e-6) error stop 'the Newton loop'
    end subroutine
end module

program manual
    use krylovd
    use simulation
    implicit none
    integer, parameter :: my_row_start(3) = row_start, my_column(2) = column, rank = 0, size = 1, first = 1, my_rows = 2, n = 2
    real(real64) :: tall(3, 2) = reshape([1, 1, 1, 0, 1, 2], [3, 2]), b(3) = [1, 3, 5], x(2)
    type(kd_client) :: client
    type(kd_buffer) :: buffer
    type(kd_matrix) :: a
    type(kd_pattern) :: pattern
    type(kd_report) :: report
    type(kd_status) :: status

    call kd_connect(client, status)
    ! snippet: fortran 2
    if (status%code /= KD_OK) error stop status%message
    call newton_loop()

    ! snippet: fortran 3
    call kd_matrix_create(client, pattern, [1.0_real64, 1.5_real64], a, status)
    if (status%code == KD_OK) call kd_solve(a, b(1:2), x, status)
    if (status%code /= KD_OK .or. maxval(abs(x - [1, 2])) > 1e-6) error stop 'the group'

    x = 0
    ! snippet: dense 1
    if (status%code /= KD_OK .or. maxval(abs(x - [1, 2])) > 1e-6) error stop 'least squares'
    call kd_disconnect(client)
end program
