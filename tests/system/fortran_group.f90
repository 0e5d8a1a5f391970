! One member of three, the middle one with no rows. The arguments are the daemon's address, the group and the member.
program fortran_group
    use krylovd
    implicit none
    integer, parameter :: bounds(0:3) = [1, 3, 3, 4], row_start(*) = [1, 3, 6, 8], column(*) = [1, 2, 1, 2, 3, 2, 3]
    double precision, parameter :: values(*) = [4, -1, -2, 4, -1, -2, 4], b(3, 2) = reshape([2, 3, 8, 4, 6, 16], [3, 2])
    character(200) :: words(3)
    type(kd_client) :: client
    type(kd_pattern) :: pattern
    type(kd_matrix) :: a
    type(kd_status) :: status
    double precision :: x(3, 2)
    integer :: i, me, first, last

    do i = 1, 3
        call get_command_argument(i, words(i))
    end do
    read (words(3), *) me
    first = bounds(me)
    last = bounds(me + 1) - 1
    call kd_connect(client, status, words(1))

    associate (from => row_start(first), to => row_start(last + 1) - 1)
        pattern = kd_csr_pattern(row_start(first:last + 1) - from + 1, column(from:to))
        pattern%member = kd_member(words(2), me, 3, first_row=first, rows=last - first + 1, total_rows=3)
        call kd_matrix_create(client, pattern, values(:merge(0, to - from + 1, me == 0)), a, status)
        if (status%code /= KD_ERR_INPUT .or. index(status%message, 'member 0: there are 0 values') /= 1) &
            error stop status%message
        if (me == 2) then ! its columns 2 and 3, in local indices
            pattern = kd_csr_pattern([1, 3], [2, 1])
            pattern%member = kd_member(words(2), me, 3, first_row=3, rows=1, total_rows=3)
            pattern%ghosts = [2]
        end if
        call kd_matrix_create(client, pattern, values(from:to), a, status)
    end associate
    if (status%code /= KD_OK) error stop status%message

    call kd_solve(a, b(first:last, 1), x(:merge(0, last - first + 1, me == 2), 1), status)
    if (status%code /= KD_ERR_INPUT .or. index(status%message, 'member 2: b has 1 ') /= 1) error stop status%message
    call kd_solve(a, b(first:last, :), x(first:last, :), status)
    if (status%code /= KD_OK) error stop status%message
    print '(*(i2))', nint(x(first:last, :))
    call kd_disconnect(client)
end program
