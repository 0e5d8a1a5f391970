! Matrices that stay on the daemon, their solves and their requests, for numbers of any type.
module krylovd_matrices
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: KD_OK, KD_FP64, KD_COLUMN_MAJOR, kd_null_space_desc, kd_solve_desc, kd_wells_desc, &
                           c_matrix_create, c_matrix_update, c_matrix_release, c_matrix_set_null_space, &
                           c_matrix_set_wells, c_solve_with, c_submit_update, c_submit_solve, c_request_wait, &
                           c_request_cancel, c_request_finish, kd_matrix_info, c_matrix_open, c_matrix_get_info, &
                           c_matrix_info_free, c_job_submit, c_rectangular_create, kd_cpr_weights_desc, &
                           c_matrix_set_cpr_weights, c_matrix_set_fields, c_matrix_fail, c_member_fail, &
                           c_matrix_set_coordinates, c_matrix_set_near_null_space
    use krylovd_clients, only: kd_client
    use krylovd_kinds, only: logical32
    use krylovd_patterns, only: kd_pattern, description, describe
    use krylovd_results, only: kd_status, kd_report, status_of, refusal, decimal, to_c, take_report
    implicit none
    private
    public :: kd_matrix, kd_matrix_release, kd_request, kd_request_wait, kd_request_cancel, kd_request_finish
    public :: kd_matrix_open, kd_matrix_set_cpr_weights, kd_matrix_set_fields, kd_matrix_set_null_space
    public :: kd_matrix_set_coordinates
    public :: numbers, NOT_NUMBERS, WITH_GAPS, create, update, set_null_space, set_wells, set_cpr_weights, solve, detach
    public :: operator_sizes, operator_matrix, sizes_of_operator, dense_matrix

    type, bind(c) :: kd_matrix
        type(c_ptr) :: handle = c_null_ptr
        integer(c_int64_t), private :: rows = 0, block_size = 1, points = 0
        integer(c_int), private :: value_type = KD_FP64
    end type

    type :: operator_sizes
        integer(c_int64_t) :: nodes, points ! of all elements
    end type

    type, bind(c) :: kd_request
        type(c_ptr) :: handle = c_null_ptr
    end type

    ! An array of the caller's.
    type :: numbers
        integer(c_int) :: value_type
        type(c_ptr) :: address
        integer(c_int64_t) :: count, last_extent
        logical :: contiguous
    end type

    integer(c_int), parameter :: NOT_NUMBERS = -1 ! as a value_type
    type(numbers), parameter :: WITH_GAPS = numbers(NOT_NUMBERS, c_null_ptr, 0, 0, .false.)

    interface kd_matrix_set_cpr_weights
        module procedure withdraw_cpr_weights
    end interface
    interface kd_matrix_set_fields
        module procedure set_fields, set_wide_fields, withdraw_fields
    end interface
    interface kd_matrix_set_coordinates
        module procedure set_coordinates, set_single_coordinates, withdraw_coordinates
    end interface
    interface kd_matrix_set_null_space
        module procedure set_constant_null_space
    end interface

    character(*), parameter :: scattered = 'the arrays of a request must be contiguous'

contains

    ! For a call that is refused here: the other members of a group would wait for it.
    subroutine fail_for_all(matrix, status)
        type(kd_matrix), intent(in) :: matrix
        type(kd_status), intent(inout) :: status
        if (c_associated(matrix%handle)) status = status_of(c_matrix_fail(matrix%handle, to_c(status%message)))
    end subroutine

    ! A matrix that does not exist has no sizes and no type for an array to fit.
    pure type(kd_status) function mismatch(matrix, message) result(status)
        type(kd_matrix), intent(in) :: matrix
        character(*), intent(in) :: message
        status = refusal('the matrix has not been created, or has been released')
        if (c_associated(matrix%handle)) status = refusal(message)
    end function

    ! With `columns`, a matrix for products.
    type(kd_status) function create(client, pattern, values, matrix, options, columns) result(status)
        type(kd_client), intent(in) :: client
        type(kd_pattern), intent(in), target :: pattern
        type(numbers), intent(in) :: values
        type(kd_matrix), intent(out) :: matrix
        character(*), intent(in), optional :: options
        integer(c_int32_t), intent(in), optional :: columns
        type(description), target :: upload
        call describe(pattern, values%count, upload, status)
        upload%desc%value_type = values%value_type
        upload%desc%values = values%address
        if (status%code /= KD_OK) then
            if (allocated(pattern%member)) &
                status = status_of(c_member_fail(client%handle, upload%member, to_c(status%message)))
        else if (present(columns)) then
            status = status_of(c_rectangular_create(client%handle, upload%desc, int(columns, c_int64_t), &
                                                    to_c(options), matrix%handle))
        else
            status = status_of(c_matrix_create(client%handle, upload%desc, to_c(options), matrix%handle))
        end if
        matrix%rows = merge(upload%member%rows, upload%desc%rows, allocated(pattern%member))
        matrix%block_size = pattern%block_size
        matrix%value_type = values%value_type
    end function

    type(kd_matrix) function dense_matrix(rows, value_type)
        integer(c_int64_t), intent(in) :: rows
        integer(c_int), intent(in) :: value_type
        dense_matrix = kd_matrix(rows=rows, value_type=value_type)
    end function

    type(kd_matrix) function operator_matrix(sizes)
        type(operator_sizes), intent(in) :: sizes
        operator_matrix = kd_matrix(rows=sizes%nodes, points=sizes%points)
    end function

    type(operator_sizes) function sizes_of_operator(matrix)
        type(kd_matrix), intent(in) :: matrix
        sizes_of_operator = operator_sizes(matrix%rows, matrix%points)
    end function

    subroutine kd_matrix_open(client, name, matrix, status)
        type(kd_client), intent(in) :: client
        character(*), intent(in) :: name
        type(kd_matrix), intent(out) :: matrix
        type(kd_status), intent(out) :: status
        type(c_ptr) :: c_info
        type(kd_matrix_info), pointer :: info
        status = status_of(c_matrix_open(client%handle, to_c(name), matrix%handle))
        if (status%code == KD_OK) status = status_of(c_matrix_get_info(matrix%handle, c_info))
        if (status%code /= KD_OK) then
            call kd_matrix_release(matrix)
            return
        end if
        call c_f_pointer(c_info, info)
        matrix%rows = info%rows
        matrix%block_size = info%block_size
        matrix%value_type = info%value_type
        call c_matrix_info_free(c_info)
    end subroutine

    type(kd_status) function detach(matrix, b, job, options) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(numbers), intent(in) :: b
        integer(c_int64_t), intent(out), target :: job
        character(*), intent(in), optional :: options
        type(kd_solve_desc) :: desc
        desc = kd_solve_desc(struct_size=c_sizeof(desc), value_type=b%value_type, b=b%address, x=c_null_ptr, &
                             columns=columns_in(b, matrix))
        job = 0
        if (b%count == desc%columns*matrix%rows) then
            status = status_of(c_job_submit(matrix%handle, desc, to_c(options), c_loc(job)))
        else
            status = mismatch(matrix, 'b has '//trim(decimal(b%count))//' numbers, but needs a multiple of '// &
                              trim(decimal(matrix%rows)))
        end if
    end function

    subroutine kd_matrix_release(matrix)
        type(kd_matrix), intent(inout) :: matrix
        call c_matrix_release(matrix%handle)
    end subroutine

    type(kd_status) function update(matrix, values, request) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(numbers), intent(in) :: values
        type(kd_request), intent(out), optional :: request
        if (values%value_type /= matrix%value_type) &
            status = mismatch(matrix, 'the new values are not of the type and kind that the matrix was created with')
        if (.not. values%contiguous) status = refusal(scattered)
        if (status%code /= KD_OK) then
            call fail_for_all(matrix, status)
        else if (present(request)) then
            status = status_of(c_submit_update(matrix%handle, values%address, values%count, request%handle))
        else
            status = status_of(c_matrix_update(matrix%handle, values%address, values%count))
        end if
    end function

    ! A member with no rows can tell the number of vectors only by the array's shape.
    pure integer(c_int64_t) function columns_in(vectors, matrix) result(columns)
        type(numbers), intent(in) :: vectors
        type(kd_matrix), intent(in) :: matrix
        columns = vectors%last_extent
        if (matrix%rows > 0) columns = vectors%count/matrix%rows
        columns = max(columns, 1_c_int64_t)
    end function

    type(kd_status) function set_null_space(matrix, vectors, constants, transposed, near) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(numbers), intent(in), optional :: vectors
        logical(logical32), intent(in), optional :: constants, transposed
        logical, intent(in), optional :: near ! only its presence counts
        type(kd_null_space_desc) :: desc
        desc = kd_null_space_desc(struct_size=c_sizeof(desc), value_type=matrix%value_type)
        if (present(constants)) desc%constants = merge(1, 0, constants)
        if (present(transposed)) desc%transposed = merge(1, 0, transposed)
        if (present(vectors)) then
            desc%value_type = vectors%value_type
            desc%vectors = vectors%address
            desc%count = columns_in(vectors, matrix)
            if (vectors%count /= desc%count*matrix%rows) then
                status = mismatch(matrix, 'the vectors have '//trim(decimal(vectors%count))// &
                                  ' numbers, but need a multiple of '//trim(decimal(matrix%rows)))
                call fail_for_all(matrix, status)
                return
            end if
        end if
        if (present(near)) then
            status = status_of(c_matrix_set_near_null_space(matrix%handle, desc))
        else
            status = status_of(c_matrix_set_null_space(matrix%handle, desc))
        end if
    end function

    subroutine set_constant_null_space(matrix, status, constants, transposed)
        type(kd_matrix), intent(in) :: matrix
        type(kd_status), intent(out) :: status
        logical(logical32), intent(in), optional :: constants, transposed
        status = set_null_space(matrix, constants=constants, transposed=transposed)
    end subroutine

    type(kd_status) function set_cpr_weights(matrix, weights) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(numbers), intent(in) :: weights
        type(kd_cpr_weights_desc) :: desc
        desc = kd_cpr_weights_desc(c_sizeof(desc), weights%value_type, weights%count, weights%address)
        status = status_of(c_matrix_set_cpr_weights(matrix%handle, desc))
    end function

    subroutine withdraw_cpr_weights(matrix, status)
        type(kd_matrix), intent(in) :: matrix
        type(kd_status), intent(out) :: status
        status = set_cpr_weights(matrix, numbers(KD_FP64, c_null_ptr, 0, 0, .true.))
    end subroutine

    subroutine set_fields(matrix, labels, status)
        type(kd_matrix), intent(in) :: matrix
        integer(c_int32_t), intent(in), contiguous, target :: labels(:)
        type(kd_status), intent(out) :: status
        status = status_of(c_matrix_set_fields(matrix%handle, c_loc(labels), size(labels, kind=c_int64_t)))
    end subroutine

    ! A label beyond 32 bits stays out of range.
    subroutine set_wide_fields(matrix, labels, status)
        type(kd_matrix), intent(in) :: matrix
        integer(c_int64_t), intent(in) :: labels(:)
        type(kd_status), intent(out) :: status
        integer(c_int64_t), parameter :: limit = huge(0_c_int32_t)
        call set_fields(matrix, int(max(-limit, min(limit, labels)), c_int32_t), status)
    end subroutine

    subroutine withdraw_fields(matrix, status)
        type(kd_matrix), intent(in) :: matrix
        type(kd_status), intent(out) :: status
        status = status_of(c_matrix_set_fields(matrix%handle, c_null_ptr, 0_c_int64_t))
    end subroutine

    subroutine set_coordinates(matrix, points, status)
        type(kd_matrix), intent(in) :: matrix
        real(c_double), intent(in), contiguous, target :: points(:, :)
        type(kd_status), intent(out) :: status
        status = status_of(c_matrix_set_coordinates(matrix%handle, c_loc(points), size(points, 2, kind=c_int64_t), &
                                                    size(points, 1, kind=c_int32_t)))
    end subroutine

    subroutine set_single_coordinates(matrix, points, status)
        type(kd_matrix), intent(in) :: matrix
        real(c_float), intent(in) :: points(:, :)
        type(kd_status), intent(out) :: status
        call set_coordinates(matrix, real(points, c_double), status)
    end subroutine

    subroutine withdraw_coordinates(matrix, status)
        type(kd_matrix), intent(in) :: matrix
        type(kd_status), intent(out) :: status
        status = status_of(c_matrix_set_coordinates(matrix%handle, c_null_ptr, 0_c_int64_t, 0_c_int32_t))
    end subroutine

    type(kd_status) function set_wells(matrix, sizes, perforations, cells, b, c, d) result(status)
        type(kd_matrix), intent(in) :: matrix
        integer(c_int32_t), intent(in), contiguous, target :: sizes(:), perforations(:), cells(:)
        type(numbers), intent(in) :: b, c, d
        type(kd_wells_desc) :: desc
        integer(c_int64_t) :: needed(3)
        desc = kd_wells_desc(struct_size=c_sizeof(desc), value_type=d%value_type, block_layout=KD_COLUMN_MAJOR, &
                             count=size(sizes), sizes=c_loc(sizes), perforation_counts=c_loc(perforations), &
                             cells=c_loc(cells), b=b%address, c=c%address, d=d%address)
        if (size(perforations) /= size(sizes)) then
            status = refusal('sizes and perforation_counts differ in length')
        else
            needed = [sum(int(perforations, c_int64_t)), sum(matrix%block_size*perforations*sizes), &
                      sum(int(sizes, c_int64_t)**2)]
            if (any([size(cells, kind=c_int64_t), b%count, d%count] /= needed) .or. c%count /= b%count) &
                status = refusal('these wells need '//trim(decimal(needed(1)))//' cells, '//trim(decimal(needed(2)))// &
                                 ' numbers in each of b and c, and '//trim(decimal(needed(3)))//' in d')
        end if
        if (status%code /= KD_OK) then
            call fail_for_all(matrix, status)
        else
            status = status_of(c_matrix_set_wells(matrix%handle, desc))
        end if
    end function

    type(kd_status) function solve(matrix, b, x, options, x_is_guess, source, report, request) result(status)
        type(kd_matrix), intent(in) :: matrix
        type(numbers), intent(in) :: b, x
        character(*), intent(in), optional :: options
        logical(logical32), intent(in), optional :: x_is_guess
        type(kd_matrix), intent(in), optional :: source
        type(kd_report), intent(out), optional :: report
        type(kd_request), intent(out), optional :: request
        type(kd_solve_desc) :: desc
        type(c_ptr) :: c_report
        desc = kd_solve_desc(struct_size=c_sizeof(desc), value_type=b%value_type, b=b%address, x=x%address, &
                             columns=columns_in(b, matrix))
        if (present(x_is_guess)) desc%guess = merge(x%address, c_null_ptr, x_is_guess)
        if (present(source)) desc%preconditioner_source = source%handle
        if (b%count /= desc%columns*matrix%rows .or. x%count /= b%count) &
            status = mismatch(matrix, 'b has '//trim(decimal(b%count))//' numbers and x has '// &
                              trim(decimal(x%count))//', but both need the same multiple of '// &
                              trim(decimal(matrix%rows)))
        if (b%value_type == NOT_NUMBERS .or. x%value_type /= b%value_type) &
            status = refusal('b and x must be real or complex, and both of the kind real32 or both of real64')
        if (.not. (b%contiguous .and. x%contiguous)) status = refusal(scattered)
        if (status%code /= KD_OK) then
            call fail_for_all(matrix, status)
        else if (present(request)) then
            status = status_of(c_submit_solve(matrix%handle, desc, to_c(options), request%handle))
        else
            status = status_of(c_solve_with(matrix%handle, desc, to_c(options), c_report))
            call take_report(c_report, report)
        end if
    end function

    logical function kd_request_wait(request, seconds) result(ended)
        type(kd_request), intent(in) :: request
        real(c_double), intent(in) :: seconds
        ended = c_request_wait(request%handle, seconds) /= 0
    end function

    subroutine kd_request_cancel(request)
        type(kd_request), intent(in) :: request
        call c_request_cancel(request%handle)
    end subroutine

    subroutine kd_request_finish(request, status, report)
        type(kd_request), intent(inout) :: request
        type(kd_status), intent(out) :: status
        type(kd_report), intent(out), optional :: report
        type(c_ptr) :: c_report
        status = status_of(c_request_finish(request%handle, c_report))
        call take_report(c_report, report)
    end subroutine
end module
