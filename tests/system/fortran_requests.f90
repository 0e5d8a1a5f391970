! A request is given each kind of array, against the daemon whose address is the argument. It must solve in place, or
! refuse the array: a temporary copy would be gone by the time that x arrives.
program fortran_requests
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use krylovd
    implicit none
    integer, parameter :: n = 4
    type :: cell
        real(real64) :: p, s
    end type
    type :: wave ! its size is no multiple of a complex number's
        complex(real64) :: z
        real(real64) :: k
    end type
    type :: fields
        real(real64), allocatable :: p(:)
        real(real64), pointer :: view(:)
    end type
    type(kd_client) :: client
    type(kd_matrix) :: a, complex_a
    type(kd_request) :: request
    type(kd_report) :: report
    type(kd_status) :: status
    real(real64), asynchronous :: b(n) = 6
    complex(real64), asynchronous :: z(n) = (6, 6)
    character(200) :: address
    integer :: i

    call get_command_argument(1, address)
    call kd_connect(client, status, address)
    call kd_matrix_create(client, kd_csr_pattern([(i, i=1, n + 1)], [(i, i=1, n)]), b/3, a, status)
    call kd_matrix_create(client, kd_csr_pattern([(i, i=1, n + 1)], [(i, i=1, n)]), z/3, complex_a, status)
    call contiguous_arrays()
    call allocated_arrays()
    call arrays_with_gaps()
    call optional_arguments()
    call kd_disconnect(client)

contains

    subroutine finish()
        if (status%code /= KD_OK) error stop status%message
        call kd_request_finish(request, status, report)
        if (status%code /= KD_OK) error stop status%message
    end subroutine

    subroutine expect_threes(x, what)
        real(real64), intent(in) :: x(:)
        character(*), intent(in) :: what
        if (size(x) /= n .or. any(abs(x - 3) > 1d-6)) error stop 'a wrong x in '//what
    end subroutine

    subroutine expect_refusal(what)
        character(*), intent(in) :: what
        if (status%code /= KD_ERR_INPUT .or. index(status%message, 'contiguous') == 0) error stop 'accepted '//what
    end subroutine

    subroutine solve_into(x, options, x_is_guess)
        real(real64), intent(inout), asynchronous :: x(:)
        character(*), intent(in), optional :: options
        logical, intent(in), optional :: x_is_guess
        call kd_submit_solve(a, b, x, request, status, options, x_is_guess)
        call finish()
    end subroutine

    ! Most have no target attribute, which the manual does not ask for.
    subroutine contiguous_arrays()
        real(real64), asynchronous :: table(n, 2), cube(2, 1, 2)
        real(real64), asynchronous, target :: flat(n)
        real(real64), asynchronous, pointer :: square(:, :)
        real(real32), asynchronous :: short_b(n), short_x(n)
        complex(real64), asynchronous :: complex_x(n)
        type(fields), asynchronous :: state
        call kd_submit_solve(a, b, table(:, 2), request, status)
        call finish()
        call expect_threes(table(:, 2), 'a column')
        call solve_into(table(:, 1))
        call expect_threes(table(:, 1), 'a dummy')
        call kd_submit_solve(a, b, cube, request, status)
        call finish()
        call expect_threes([cube], 'rank 3')
        square(0:1, 0:1) => flat
        call kd_submit_solve(a, b, square, request, status)
        call finish()
        call expect_threes(flat, 'a pointer with new bounds')
        allocate (state%p(n))
        call kd_submit_solve(a, b, state%p, request, status)
        call finish()
        call expect_threes(state%p, 'an array component')
        short_b = 6
        call kd_submit_solve(a, short_b, short_x, request, status, 'rtol=1e-6')
        call finish()
        call expect_threes(real(short_x, real64), 'single precision')
        call kd_submit_solve(complex_a, z, complex_x, request, status)
        call finish()
        call expect_threes(real(complex_x), 'complex numbers')
    end subroutine

    ! The compiler fills in their descriptors in different ways.
    subroutine allocated_arrays()
        real(real64), allocatable, asynchronous :: assigned(:), moved(:), returned(:), table(:, :)
        type(fields), asynchronous :: state, copy
        assigned = b
        returned = sixes()
        table = transpose(reshape([b, b], [2, n]))
        state = fields(sixes(), null())
        copy = state
        call kd_submit_solve(a, returned, assigned, request, status)
        call finish()
        call expect_threes(assigned, 'an array that was allocated by assignment')
        call move_alloc(assigned, moved)
        call kd_submit_solve(a, state%p, moved, request, status)
        call finish()
        call kd_submit_solve(a, table(:, 2), copy%p, request, status)
        call finish()
        call expect_threes(copy%p, 'a copied component')
        call solve_from(b + 0, table(:, 1))
        call solve_from(sixes(), table(:, 2))
        call expect_threes(table(:, 1)/2 + table(:, 2)/2, 'dummies for expressions')
        call kd_submit_solve(a, table, table, request, status)
        call finish()
    end subroutine

    function sixes()
        real(real64), allocatable :: sixes(:)
        sixes = spread(6d0, 1, n)
    end function

    subroutine solve_from(rhs, x)
        real(real64), asynchronous :: rhs(:), x(n)
        call kd_submit_solve(a, rhs, x, request, status)
        call finish()
    end subroutine

    subroutine arrays_with_gaps()
        type(cell), asynchronous, target :: cells(n), grid(2, 2)
        type(wave), asynchronous :: waves(n)
        type(fields), asynchronous :: state
        real(real64), asynchronous :: x(n), table(2, n)
        real(real64), asynchronous, pointer :: view(:)
        cells = cell(6, 6)
        view => cells%s
        state%view => cells%s
        call kd_submit_solve(a, b, cells%p, request, status)
        call expect_refusal('a component as x')
        call kd_submit_solve(a, cells(:)%s, x, request, status)
        call expect_refusal('a component as b')
        call kd_submit_update(a, cells%s, request, status)
        call expect_refusal('a component as values')
        call kd_submit_solve(a, b, grid%s, request, status)
        call expect_refusal('a component of rank 2')
        call kd_submit_solve(a, b, z%re, request, status)
        call expect_refusal('real parts')
        call kd_submit_solve(complex_a, z, waves%z, request, status)
        call expect_refusal('a complex component')
        call kd_submit_solve(a, b, view, request, status)
        call expect_refusal('a pointer to a component')
        call kd_submit_solve(a, b, state%view, request, status)
        call expect_refusal('such a pointer in a structure')
        associate (s => cells%s)
            call kd_submit_solve(a, b, s, request, status)
        end associate
        call expect_refusal('an associate name')
        call kd_submit_solve(a, b, table(1, :), request, status)
        call expect_refusal('a row')
        call kd_submit_solve(a, b, x(n:1:-1), request, status)
        call expect_refusal('a reversed array')

        cells = cell(6, 0)
        call kd_solve(a, cells%p, cells%s, status)
        call expect_threes(cells%s, 'a blocking call')
    end subroutine

    subroutine optional_arguments()
        real(real64), asynchronous :: x(n)
        character(:), allocatable :: options
        x = 3
        call kd_submit_solve(a, b, x, request, status, x_is_guess=.true.)
        call finish()
        if (report%iterations /= 0) error stop 'the guess was ignored'
        call solve_into(x, 'method=gmres  ', .false.)
        if (report%iterations == 0 .or. report%method /= 'gmres') error stop 'an argument was lost'
        call kd_submit_solve(a, b, x, request, status, preconditioner_source=complex_a)
        call kd_request_finish(request, status)
        if (status%code /= KD_ERR_INPUT) error stop 'the source was ignored'
        options = 'pc=none'
        call kd_submit_solve(a, b, x, request, status, options//' method=cg')
        call finish()
        call kd_submit_solve(a, b, x, request, status, options)
        call finish()
        if (report%pc /= 'none') error stop 'options of deferred length were lost'
        call kd_submit_solve(a, b, x, request, status, '')
        call finish()
    end subroutine
end program
