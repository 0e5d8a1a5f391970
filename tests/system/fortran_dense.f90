! Exercises the module's dense calls against the daemon whose address is the argument. The first wrong outcome stops it.
program fortran_dense
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use krylovd
    implicit none
    real(real64), parameter :: t(3, 3) = reshape([4, -2, 0, -1, 4, -2, 0, -1, 4], [3, 3]), ramp(3) = [1, 2, 3]
    type(kd_client) :: client
    type(kd_matrix) :: a, c
    type(kd_status) :: status
    type(kd_report) :: report
    character(200) :: address

    call get_command_argument(1, address)
    call kd_connect(client, status, address)
    call lu()
    call least_squares()
    call products()
    call kd_disconnect(client)
    print '(a)', 'done'

contains

    subroutine expect(fine, what)
        logical, intent(in) :: fine
        character(*), intent(in) :: what
        if (status%code /= KD_OK) error stop what//': '//status%message
        if (.not. fine) error stop what
    end subroutine

    subroutine expect_refusal(words)
        character(*), intent(in) :: words
        if (status%code /= KD_ERR_INPUT .or. index(status%message, words) == 0) error stop words//': '//status%message
    end subroutine

    subroutine lu()
        real(real64) :: padded(5, 3), x(3), both(3, 2)
        padded = 99
        padded(:3, :) = t
        call kd_dense_create(client, padded, a, status, rows=3)
        call kd_dense_factor(a, status, report=report)
        call expect(report%method == 'lu', 'factors')
        call kd_dense_solve(a, matmul(t, ramp), x, status, report=report)
        call expect(maxval(abs(x - ramp)) < 1e-14 .and. report%pc_reused, 'one solution')
        call kd_dense_solve(a, transpose(t(:2, :)), both, status, 'transpose=true')
        call expect(maxval(abs(both - reshape([1, 0, 0, 0, 1, 0], [3, 2]))) < 1e-14, 'transposed solutions')
        call kd_dense_solve(a, ramp(:2), x, status)
        call expect_refusal('is 2 x 1, but must be 3 x 1')
        call kd_solve(a, ramp, x, status)
        call expect_refusal('dense')
        call kd_solve(c, ramp, x, status)
        call expect_refusal('has not been created')
        call kd_dense_update(a, padded(:, [1, 2, 1]), status, rows=3)
        call kd_dense_download(a, padded, status, rows=3)
        call expect(all(nint(padded(:3, 3) - t(:, 1)) == 0) .and. all(nint(padded(4:, :)) == 99), 'download')
        call kd_dense_solve(a, ramp, x, status)
        call expect_refusal('column 3')
        call kd_matrix_release(a)
    end subroutine

    subroutine least_squares()
        complex(real64), parameter :: i = (0, 1)
        complex(real64) :: x(1)
        call kd_dense_create(client, [i, i, i], a, status)
        call kd_least_squares(a, cmplx(ramp, 0, real64), x, status, report=report)
        call expect(abs(x(1) + 2*i) < 1e-14, 'the mean')
        call expect(abs(report%results(1)%residual_norm - sqrt(2.0_real64)) < 1e-14, 'the residual norm')
        call kd_matrix_release(a)
    end subroutine

    subroutine products()
        real(real32) :: y(3), square(3, 3), two(2, 3)
        call kd_dense_create(client, real(t, real32), a, status)
        y = 1
        call kd_multiply(a, real(ramp, real32), y, status, alpha=2.0_real64, beta=-1.0_real64)
        call expect(all(nint(y) == [3, 5, 15]), 'a product with a vector')
        call kd_multiply(a, ramp, c, status)
        call expect_refusal('C cannot have 0 rows')
        call kd_dense_create(client, 3, 3, 0.0_real32, c, status)
        call kd_multiply(a, a, c, status)
        call kd_multiply(a, real(t, real32), c, status, beta=1.0_real64)
        call kd_dense_download(c, square, status)
        call expect(all(nint(square - 2*matmul(t, t)) == 0), 'resident products')
        call kd_matrix_release(c)

        call kd_rectangular_create(client, kd_coo_pattern(2, [1, 2], [3, 1]), 3, [1.0, 1.0], c, status)
        call kd_matrix_update(c, [2.0, -1.0], status)
        call kd_multiply(c, a, two, status)
        call expect(all(nint(two(1, :) - 2*t(3, :)) == 0) .and. all(nint(two(2, :) + t(1, :)) == 0), 'a sparse product')
    end subroutine
end program
