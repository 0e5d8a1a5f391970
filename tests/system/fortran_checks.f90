! Exercises the Fortran module against the daemon whose address is the argument. The first wrong outcome stops it.
program fortran_checks
    use, intrinsic :: iso_fortran_env, only: int32, int64, real32, real64
    use krylovd
    implicit none
    integer, parameter :: row_start(*) = [1, 3, 6, 8], column(*) = [1, 2, 1, 2, 3, 2, 3]
    integer, parameter :: row(*) = [1, 1, 2, 2, 2, 3, 3]
    real(real64), parameter :: values(*) = [4, -1, -2, 4, -1, -2, 4], b(*) = [2, 3, 8], expected(*) = [1, 2, 3]
    type(kd_client) :: client
    type(kd_matrix) :: a
    type(kd_status) :: status
    type(kd_report) :: report
    real(real64) :: x(3)
    character(200) :: address

    call kd_connect(client, status, 'ipc:///nonexistent/socket', 'connect_timeout=0.1')
    call expect(KD_ERR_UNREACHABLE, 'nonexistent')
    call get_command_argument(1, address)
    call kd_connect(client, status, address)
    call expect(KD_OK)
    call check(kd_client_address(client) == address, 'a wrong address')

    call formats()
    call blocks()
    call single_precision()
    call complex_numbers()
    call cpr_weights()
    call fields()
    call coordinates()
    call null_space()
    call wells()
    call sections_and_columns()
    call reports()
    call mistakes()
    call shared_memory_and_requests()
    call detached_jobs()
    call cancelling()
    call kd_disconnect(client)
    print '(a)', kd_version()

contains

    subroutine check(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what
        if (.not. holds) error stop what
    end subroutine

    subroutine expect(code, words)
        integer(int32), intent(in) :: code
        character(*), intent(in), optional :: words
        call check(status%code == code, 'an unexpected status: '//status%message)
        if (present(words)) call check(index(status%message, words) > 0, 'an unexpected message: '//status%message)
    end subroutine

    subroutine expect_solution(found, wanted)
        real(real64), intent(in) :: found(:), wanted(:)
        call expect(KD_OK)
        call check(maxval(abs(found - wanted)) < 1d-5, 'a wrong solution')
    end subroutine

    subroutine solve_t(pattern, entries)
        type(kd_pattern), intent(in) :: pattern
        real(real64), intent(in), contiguous :: entries(..)
        call kd_matrix_release(a)
        call kd_matrix_create(client, pattern, entries, a, status, 'ranks=all')
        call expect(KD_OK)
        call kd_solve(a, b, x, status, report=report)
        call expect_solution(x, expected)
    end subroutine

    subroutine formats()
        type(kd_pattern) :: pattern
        call kd_matrix_create(client, int(row_start, int32), int(column, int32), values, a, status)
        call kd_solve(a, b, x, status)
        call expect_solution(x, expected)
        call kd_matrix_release(a)
        call kd_matrix_create(client, int(row_start, int64), int(column, int64), 2*values, a, status)
        call kd_solve(a, b, x, status)
        call expect_solution(x, expected/2)
        call solve_t(kd_csr_pattern(row_start, column), values)
        call solve_t(kd_csr_pattern(int(row_start, int64), int(column, int64)), values)
        call solve_t(kd_coo_pattern(3, row(7:1:-1), column(7:1:-1)), values(7:1:-1))
        call solve_t(kd_coo_pattern(3, int(row, int32), int(column, int32)), values)
        call solve_t(kd_coo_pattern(3, int(row, int64), int(column, int64)), values)
        pattern = kd_csr_pattern(row_start - 1, column - 1)
        pattern%index_base = 0
        pattern%rows_of_rank = [1, 2]
        pattern%block_sizes = [1_int32, 2_int32]
        call solve_t(pattern, values)
        call check(report%halo_rows == 1 .and. report%halo_neighbours == 1, 'a wrong halo')
        call kd_solve(a, [4d0, 0d0, 0d0], x, status, 'method=gmres pc=vpbjacobi max_iter=1')
        call expect(KD_NOT_CONVERGED)
    end subroutine

    subroutine blocks()
        real(real64), parameter :: dense(3, 3) = reshape([4, -2, 0, -1, 4, -2, 0, -1, 4], [3, 3])
        type(kd_pattern) :: pattern
        pattern = kd_bsr_pattern([1, 2], [1], 3)
        call solve_t(pattern, dense)
        call solve_t(kd_bsr_pattern([1_int32, 2_int32], [1_int32], 3), dense)
        call kd_matrix_create(client, kd_bsr_pattern([1, 2], [1], 2_int64**32 + 3), dense, a, status)
        call expect(KD_ERR_INPUT, 'block size')
        pattern%row_major = .true.
        call solve_t(pattern, transpose(dense))
    end subroutine

    subroutine single_precision()
        real(real32) :: short(3)
        call kd_matrix_release(a)
        call kd_matrix_create(client, kd_csr_pattern(row_start, column), real(values, real32), a, status)
        call kd_matrix_update(a, real(2*values, real32), status)
        call kd_solve(a, real(b, real32), short, status, 'rtol=1e-6')
        call expect_solution(real(short, real64), expected/2)
        call kd_matrix_update(a, values, status)
        call expect(KD_ERR_INPUT, 'kind')
    end subroutine

    subroutine complex_numbers()
        complex(real32) :: z(3)
        call kd_matrix_create(client, kd_csr_pattern(row_start, column), values*(0, 1), a, status)
        call kd_solve(a, cmplx(b, 2*b, real32), z, status)
        call expect_solution(real([z%re, z%im], real64), [2*expected, -expected])
        call kd_solve(a, b, x, status)
        call expect(KD_ERR_INPUT, 'complex')
    end subroutine

    subroutine fields()
        type(kd_matrix) :: own
        type(kd_pattern) :: pattern
        pattern = kd_csr_pattern(row_start, column)
        pattern%fields = [0_int32, 0_int32, 2_int32]
        call kd_matrix_create(client, pattern, values, own, status)
        call expect(KD_ERR_INPUT, 'field 1 is empty')
        call kd_matrix_create(client, kd_csr_pattern(row_start, column), values, own, status)
        call kd_matrix_set_fields(own, [0_int32, 1_int32], status)
        call expect(KD_ERR_INPUT, '2 field labels for 3 rows')
        call kd_matrix_set_fields(own, [0_int64, 1_int64, 0_int64], status)
        call kd_solve(own, b, x, status, options='pc=fieldsplit', report=report)
        call expect_solution(x, expected)
        call check(size(report%notes) == 0, 'the fields are not used')
        call kd_matrix_set_fields(own, status)
        call kd_solve(own, b, x, status, options='pc=fieldsplit', report=report)
        call check(size(report%notes) == 1, 'the fields are not withdrawn')
        call kd_matrix_release(own)
    end subroutine

    subroutine coordinates()
        type(kd_matrix) :: own
        type(kd_pattern) :: pattern
        pattern = kd_csr_pattern(row_start, column)
        pattern%coordinates = reshape([0d0, 0d0, 1d0, 0d0], [2, 2])
        call kd_matrix_create(client, pattern, values, own, status)
        call expect(KD_ERR_INPUT, '2 points for 3 rows')
        pattern%coordinates = reshape([0d0, 1d0, 2d0], [3, 1])
        call kd_matrix_create(client, pattern, values, own, status)
        call kd_matrix_set_coordinates(own, reshape([0.0, 1.0, 2.0, 3.0], [4, 1]), status)
        call expect(KD_ERR_INPUT, '1, 2 or 3 coordinates, not 4')
        call kd_matrix_set_near_null_space(own, [0d0, 0d0, 0d0], status)
        call expect(KD_ERR_INPUT, 'is zero')
        call kd_matrix_set_near_null_space(own, expected, status)
        call expect(KD_OK)
        call kd_solve(own, b, x, status, options='pc=amg')
        call expect_solution(x, expected)
        call kd_matrix_set_coordinates(own, status)
        call expect(KD_OK)
        call kd_matrix_release(own)
    end subroutine

    subroutine cpr_weights()
        type(kd_matrix) :: own
        call kd_matrix_create(client, kd_csr_pattern(row_start, column), values, own, status)
        call kd_matrix_set_cpr_weights(own, [1.0, 2.0], status)
        call expect(KD_ERR_INPUT, '2 weights for 3 rows')
        call kd_matrix_set_cpr_weights(own, [1.0, 2.0, 1.0], status)
        call kd_solve(own, b, x, status, report=report)
        call expect_solution(x, expected)
        call check(report%pc == 'cpr' .and. report%cpr_pressure_index == 0, 'the weights are not used')
        call check(report%amg_levels == 1 .and. report%amg_operator_complexity > 0.99, 'a wrong hierarchy')
        call kd_matrix_set_cpr_weights(own, status)
        call kd_solve(own, b, x, status, report=report)
        call check(report%amg_levels == 0 .and. report%cpr_pressure_index == -1, 'the weights are not withdrawn')
        call kd_matrix_release(own)
    end subroutine

    subroutine null_space()
        call kd_matrix_create(client, kd_csr_pattern(row_start, column), [1, -1, -1, 2, -1, -1, 1]*1d0, a, status)
        call kd_matrix_set_null_space(a, status, constants=.true.)
        call kd_solve(a, [-1d0, 0d0, 1d0], x, status)
        call expect_solution(x, [-1d0, 0d0, 1d0])
        call kd_matrix_set_null_space(a, status, transposed=.true.)
        call kd_matrix_set_null_space(a, [1d0, 1d0, 1d0], status, constants=.false., transposed=.false.)
        call kd_matrix_set_null_space(a, [1d0, 1d0, 1d0], status, transposed=.true.)
        call kd_solve(a, [-1d0, 0d0, 1d0], x, status)
        call expect_solution(x, [-1d0, 0d0, 1d0])
        call kd_matrix_set_null_space(a, [2.0, 2.0], status)
        call expect(KD_ERR_INPUT, 'multiple of 3')
        call kd_matrix_set_null_space(a, expected, status)
        call kd_solve(a, b, x, status)
        call expect(KD_ERR_INPUT, 'null')
    end subroutine

    subroutine wells()
        real(real64), parameter :: to_well(2, 2) = reshape([1, 0, 2, 1], [2, 2])
        real(real64), parameter :: d(2, 2) = reshape([1, 0, 3, 1], [2, 2])
        real(real64), parameter :: from_well(2, 2) = reshape([1, 2, 0, 1], [2, 2])
        real(real64), parameter :: inverse(2, 2) = reshape([1, 0, -3, 1], [2, 2])
        real(real64) :: rhs(3)
        call solve_t(kd_csr_pattern(row_start, column), values)
        call kd_matrix_set_wells(a, [2], [2], [1, 3], from_well, to_well, d, status)
        rhs = b
        rhs(::2) = rhs(::2) - matmul(transpose(from_well), matmul(inverse, matmul(to_well, expected(::2))))
        call kd_solve(a, rhs, x, status, 'method=gmres')
        call expect_solution(x, expected)
        call kd_matrix_set_wells(a, [2], [2], [1, 3], from_well, to_well(1, :), d, status)
        call expect(KD_ERR_INPUT, '4 numbers')
    end subroutine

    subroutine sections_and_columns()
        real(real64) :: table(2, 3), several(3, 2)
        call solve_t(kd_csr_pattern(row_start, column), values)
        table(1, :) = b
        call kd_solve(a, table(1, :), table(2, :), status)
        call expect_solution(table(2, :), expected)
        call kd_solve(a, table(1, :), table(2, :), status, 'rtol=1e-6', report, x_is_guess=.true.)
        call check(report%iterations == 0, 'the guess was ignored')
        call kd_solve(a, reshape([b, 2*b], [3, 2]), several, status, report=report)
        call expect_solution([several], [expected, 2*expected])
        call check(size(report%results) == 2, 'not one result for each column')
    end subroutine

    subroutine reports()
        type(kd_matrix) :: source
        call kd_solve(a, b, x, status, 'method=gmres pc=none max_iter=1 history=true view=true', report)
        call expect(KD_NOT_CONVERGED)
        call check(.not. report%converged .and. report%reason == 'max_iterations', 'a wrong reason')
        call check(report%method == 'gmres' .and. report%pc == 'none' .and. report%ranks == 2, 'a wrong report')
        call check(index(report%view, 'gmres') > 0, 'a wrong view')
        call check(abs(report%results(1)%history(0) - 1) < 1d-12, 'the history does not start at 1')
        call check(abs(report%results(1)%history(1) - report%relative_residual) < 1d-12, 'a wrong history')

        call kd_matrix_create(client, row_start, column, [1d0, -2d0, -2d0, 1d0, -2d0, -2d0, 1d0], source, status)
        call kd_solve(source, b, x, status, 'pc=jacobi history=true', report) ! indefinite, which CG finds out
        call check(size(report%results(1)%fallbacks) == 1, 'not one fallback')
        associate (fallback => report%results(1)%fallbacks(1))
            call check(fallback%method == report%method .and. fallback%pc == 'jacobi', 'a wrong fallback')
        end associate
        call kd_matrix_release(source)

        call kd_matrix_create(client, kd_csr_pattern(row_start, column), 0*values, source, status, 'ranks=all')
        call kd_solve(a, b, x, status, 'pc=jacobi', preconditioner_source=source)
        call expect(KD_ERR_PRECONDITIONER, 'row 1')
    end subroutine

    subroutine mistakes()
        type(kd_matrix) :: never
        type(kd_pattern) :: empty
        call kd_solve(a, b, x(:2), status)
        call expect(KD_ERR_INPUT, 'x has 2')
        call kd_solve(a, b(:2), x(:2), status)
        call expect(KD_ERR_INPUT, 'multiple of 3')
        call kd_solve(a, b, x, status, 'rtoll=1')
        call expect(KD_ERR_INPUT, 'rtoll')
        call kd_matrix_update(a, values(:6), status)
        call expect(KD_ERR_INPUT, '6')
        call kd_matrix_create(client, kd_csr_pattern(row_start, column), values(:6), never, status)
        call expect(KD_ERR_INPUT, 'needs 7')
        call kd_matrix_create(client, kd_coo_pattern(3, row(:6), column), values, never, status)
        call expect(KD_ERR_INPUT, 'length')
        call kd_matrix_create(client, empty, values, never, status)
        call expect(KD_ERR_INPUT, 'kd_csr_pattern')
        call kd_solve(never, b, x, status)
        call expect(KD_ERR_INPUT)
        call kd_solve(a, b, x, status)
        call expect_solution(x, expected)
    end subroutine

    subroutine shared_memory_and_requests()
        type(kd_buffer) :: buffer
        type(kd_client) :: unconnected
        type(kd_request) :: updating, solving
        real(real64), pointer, contiguous, asynchronous :: shared(:)
        call kd_buffer_create(client, 13_int64, buffer, shared, status)
        call check(kd_buffer_is_shared(buffer) .and. size(shared) == 13, 'the buffer is not shared')
        shared(:10) = [4*values, b]
        call kd_submit_update(a, shared(:7), updating, status)
        call kd_submit_solve(a, shared(8:10), shared(11:), solving, status, 'method=gmres')
        if (.not. kd_request_wait(solving, 100d0)) error stop 'the request has not ended'
        call kd_request_finish(updating, status)
        call expect(KD_OK)
        call kd_request_finish(solving, status, report)
        call expect_solution(shared(11:), expected/4)
        call check(report%method == 'gmres', 'the options were lost')
        call kd_submit_update(a, shared(::2), updating, status)
        call expect(KD_ERR_INPUT, 'contiguous')
        call kd_buffer_free(buffer)
        call kd_buffer_create_on_gpu(client, 13_int64, buffer, shared, status)
        call expect(KD_ERR_INPUT, 'kd_use_gpu')
        call kd_use_gpu(unconnected, 0, status)
        call expect(KD_ERR_INPUT, 'NULL')
    end subroutine

    subroutine detached_jobs()
        integer(int64) :: job
        real(real32) :: narrow(6)
        call kd_matrix_create(client, kd_coo_pattern(3, row, column), values, a, status, 'keep=fortran')
        call kd_matrix_release(a)
        call kd_matrix_open(client, 'fortran', a, status)
        call kd_job_submit(a, b(:2), job, status)
        call expect(KD_ERR_INPUT, 'multiple of 3')
        call kd_job_submit(a, 2*b, job, status, 'rtol=1e-12')
        call kd_job_fetch(client, job, narrow, status)
        call expect(KD_ERR_INPUT, 'type and kind')
        call kd_job_cancel(client, job, status)
        call kd_job_fetch(client, job, x, status, report)
        call expect(KD_OK)
        call check(report%converged .and. all(abs(x - 2*expected) < 1d-9), 'a wrong result')
        call kd_job_remove(client, job, status)
        call expect(KD_OK)
        call kd_matrix_remove(client, 'fortran', status)
        call expect(KD_OK)
        call kd_matrix_open(client, 'fortran', a, status)
        call expect(KD_ERR_INPUT, 'has no matrix')
    end subroutine

    subroutine cancelling()
        integer, parameter :: n = 20000
        logical, external :: is_iterating
        character(*), parameter :: endless = 'method=gmres restart=2 pc=none max_iter=1000000000'
        real(real64), allocatable, asynchronous :: ones(:), long(:)
        type(kd_request) :: request
        integer :: i
        call kd_matrix_create(client, kd_coo_pattern(n, [(i, i=1, n), (i, i=2, n), (i, i=1, n - 1)], &
                                                     [(i, i=1, n), (i, i=1, n - 1), (i, i=2, n)]), &
                              [spread(2d0, 1, n), spread(-1d0, 1, 2*n - 2)], a, status)
        allocate (ones(n), long(n), source=1d0)
        call kd_submit_solve(a, ones, long, request, status, endless)
        if (kd_request_wait(request, 0.05d0)) error stop 'an endless solve has ended'
        call kd_request_cancel(request)
        call kd_request_finish(request, status)
        call expect(KD_ERR_CANCELLED)
        call kd_set_progress(client, is_iterating)
        call kd_solve(a, ones, long, status, endless)
        call expect(KD_ERR_CANCELLED)
        call kd_set_progress(client)
    end subroutine
end program

logical function is_iterating(progress)
    use krylovd, only: kd_progress
    type(kd_progress), intent(in) :: progress
    is_iterating = progress%phase == 'solve' .and. progress%iteration > 0
end function
