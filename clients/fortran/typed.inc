! The body of a module with the entry points for one type of number, given as the macros NUMBER and VALUE_TYPE.
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: KD_OK, number_type => VALUE_TYPE, c_buffer_create, c_buffer_create_on_gpu, c_buffer_data
    use krylovd_clients, only: kd_client, kd_buffer
    use krylovd_jobs, only: fetch
    use krylovd_kinds, only: logical32
    use krylovd_matrices, only: kd_matrix, kd_request, numbers, create, update, set_null_space, set_wells, solve, &
                                set_cpr_weights, detach
    use krylovd_patterns, only: kd_pattern, csr_in_place, indices_at
    use krylovd_results, only: kd_status, kd_report, status_of, refusal
    implicit none
    private
    public :: kd_buffer_create_on_gpu
    public :: kd_buffer_create, kd_matrix_create, kd_matrix_update, kd_solve, submit_update, submit_solve
    public :: kd_matrix_set_null_space, kd_matrix_set_wells, kd_matrix_set_cpr_weights, kd_job_submit, kd_job_fetch
    public :: kd_matrix_set_near_null_space

    interface kd_buffer_create_on_gpu
        module procedure typed_gpu_buffer
    end interface
    interface kd_buffer_create
        module procedure typed_buffer
    end interface
    interface kd_matrix_create
        module procedure typed_create, typed_create_csr_32, typed_create_csr_64
    end interface
    interface kd_matrix_update
        module procedure typed_update
    end interface
    interface kd_matrix_set_null_space
        module procedure typed_null_space
    end interface
    interface kd_matrix_set_near_null_space
        module procedure typed_near_null_space
    end interface
    interface kd_matrix_set_wells
        module procedure typed_wells
    end interface
    interface kd_job_submit
        module procedure typed_job_submit
    end interface
    interface kd_job_fetch
        module procedure typed_job_fetch
    end interface
    interface kd_matrix_set_cpr_weights
        module procedure typed_cpr_weights
    end interface
    interface kd_solve
        module procedure typed_solve
    end interface
    interface submit_update
        module procedure typed_submit_update
    end interface
    interface submit_solve
        module procedure typed_submit_solve
    end interface

contains

    type(numbers) function numbers_in(array)
        NUMBER, intent(in), target :: array(..)
        numbers_in = numbers(number_type, c_loc(array), size(array, kind=c_int64_t), 1, is_contiguous(array))
        if (rank(array) > 1) numbers_in%last_extent = size(array, rank(array), c_int64_t)
        if (numbers_in%count == 0) numbers_in%contiguous = .true.
    end function

    subroutine typed_buffer(client, count, buffer, array, status)
        type(kd_client), intent(in) :: client
        integer(c_int64_t), intent(in) :: count
        type(kd_buffer), intent(out) :: buffer
        NUMBER, pointer, contiguous, intent(out) :: array(:)
        type(kd_status), intent(out) :: status
        call new_buffer(c_buffer_create, client, count, buffer, array, status)
    end subroutine

    subroutine typed_gpu_buffer(client, count, buffer, array, status)
        type(kd_client), intent(in) :: client
        integer(c_int64_t), intent(in) :: count
        type(kd_buffer), intent(out) :: buffer
        NUMBER, pointer, contiguous, intent(out) :: array(:)
        type(kd_status), intent(out) :: status
        call new_buffer(c_buffer_create_on_gpu, client, count, buffer, array, status)
    end subroutine

    subroutine new_buffer(create, client, count, buffer, array, status)
        procedure(c_buffer_create) :: create
        type(kd_client), intent(in) :: client
        integer(c_int64_t), intent(in) :: count
        type(kd_buffer), intent(out) :: buffer
        NUMBER, pointer, contiguous, intent(out) :: array(:)
        type(kd_status), intent(out) :: status
        nullify (array)
        if (count < 0 .or. count > shiftr(huge(count), 5)) then
            status = refusal('the length of a buffer is negative, or too large for any memory')
        else
            status = status_of(create(client%handle, count*(storage_size(array)/8), buffer%handle))
        end if
        if (status%code == KD_OK) call c_f_pointer(c_buffer_data(buffer%handle), array, [count])
    end subroutine

    subroutine typed_create(client, pattern, values, matrix, status, options)
        type(kd_client), intent(in) :: client
        type(kd_pattern), intent(in) :: pattern
        NUMBER, intent(in), contiguous, target :: values(..)
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        status = create(client, pattern, numbers_in(values), matrix, options)
    end subroutine

    subroutine typed_create_csr_32(client, row_start, column, values, matrix, status, options)
        type(kd_client), intent(in) :: client
        integer(c_int32_t), intent(in), contiguous, target :: row_start(:), column(:)
        NUMBER, intent(in), contiguous, target :: values(..)
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        status = create(client, csr_in_place(indices_at(row_start), indices_at(column)), numbers_in(values), matrix, &
                        options)
    end subroutine

    subroutine typed_create_csr_64(client, row_start, column, values, matrix, status, options)
        type(kd_client), intent(in) :: client
        integer(c_int64_t), intent(in), contiguous, target :: row_start(:), column(:)
        NUMBER, intent(in), contiguous, target :: values(..)
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        status = create(client, csr_in_place(indices_at(row_start), indices_at(column)), numbers_in(values), matrix, &
                        options)
    end subroutine

    subroutine typed_update(matrix, values, status)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous, target :: values(..)
        type(kd_status), intent(out) :: status
        status = update(matrix, numbers_in(values))
    end subroutine

    subroutine typed_null_space(matrix, vectors, status, constants, transposed)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous, target :: vectors(..)
        type(kd_status), intent(out) :: status
        logical(logical32), intent(in), optional :: constants, transposed
        status = set_null_space(matrix, numbers_in(vectors), constants, transposed)
    end subroutine

    subroutine typed_near_null_space(matrix, vectors, status)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous, target :: vectors(..)
        type(kd_status), intent(out) :: status
        status = set_null_space(matrix, numbers_in(vectors), near=.true.)
    end subroutine

    subroutine typed_cpr_weights(matrix, weights, status)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous, target :: weights(..)
        type(kd_status), intent(out) :: status
        status = set_cpr_weights(matrix, numbers_in(weights))
    end subroutine

    subroutine typed_wells(matrix, sizes, perforation_counts, cells, b, c, d, status)
        type(kd_matrix), intent(in) :: matrix
        integer(c_int32_t), intent(in) :: sizes(:), perforation_counts(:), cells(:)
        NUMBER, intent(in), contiguous, target :: b(..), c(..), d(..)
        type(kd_status), intent(out) :: status
        status = set_wells(matrix, sizes, perforation_counts, cells, numbers_in(b), numbers_in(c), numbers_in(d))
    end subroutine

    subroutine typed_solve(matrix, b, x, status, options, report, x_is_guess, preconditioner_source)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous, target :: b(..)
        NUMBER, intent(inout), contiguous, target :: x(..)
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        type(kd_report), intent(out), optional :: report
        logical(logical32), intent(in), optional :: x_is_guess
        type(kd_matrix), intent(in), optional :: preconditioner_source
        status = solve(matrix, numbers_in(b), numbers_in(x), options, x_is_guess, preconditioner_source, report)
    end subroutine

    subroutine typed_job_submit(matrix, b, job, status, options)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(in), contiguous, target :: b(..)
        integer(c_int64_t), intent(out) :: job
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        status = detach(matrix, numbers_in(b), job, options)
    end subroutine

    subroutine typed_job_fetch(client, job, x, status, report)
        type(kd_client), intent(in) :: client
        integer(c_int64_t), intent(in) :: job
        NUMBER, intent(inout), contiguous, target :: x(..)
        type(kd_status), intent(out) :: status
        type(kd_report), intent(out), optional :: report
        status = fetch(client, job, numbers_in(x), report)
    end subroutine

    ! These two serve typed_requests.inc. Declaring their arrays contiguous would invite a temporary copy.
    subroutine typed_submit_update(matrix, values, request, status)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(inout), asynchronous, target :: values(..)
        type(kd_request), intent(out) :: request
        type(kd_status), intent(out) :: status
        status = update(matrix, numbers_in(values), request)
    end subroutine

    subroutine typed_submit_solve(matrix, b, x, request, status, options, x_is_guess, preconditioner_source)
        type(kd_matrix), intent(in) :: matrix
        NUMBER, intent(inout), asynchronous, target :: b(..), x(..)
        type(kd_request), intent(out) :: request
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: options
        logical(logical32), intent(in), optional :: x_is_guess
        type(kd_matrix), intent(in), optional :: preconditioner_source
        status = solve(matrix, numbers_in(b), numbers_in(x), options, x_is_guess, preconditioner_source, &
                       request=request)
    end subroutine
#undef NUMBER
#undef VALUE_TYPE
