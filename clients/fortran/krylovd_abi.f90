! krylovd.h, restated with c_ in place of kd_ in the names of functions. A test compares the layouts with C's.
module krylovd_abi
    use, intrinsic :: iso_c_binding
    implicit none

    enum, bind(c)
        enumerator :: KD_OK = 0, KD_NOT_CONVERGED, KD_ERR_PRECONDITIONER, KD_ERR_INPUT, KD_ERR_MEMORY, KD_ERR_DEVICE
        enumerator :: KD_ERR_UNREACHABLE, KD_ERR_LOST, KD_ERR_TIMEOUT, KD_ERR_CANCELLED, KD_ERR_REFUSED
        enumerator :: KD_ERR_PROTOCOL, KD_ERR_INTERNAL
        enumerator :: KD_CSR = 0, KD_BSR, KD_COO
        enumerator :: KD_ROW_MAJOR = 0, KD_COLUMN_MAJOR
        enumerator :: KD_INT32 = 0, KD_INT64
        enumerator :: KD_FP64 = 0, KD_FP32, KD_COMPLEX_FP64, KD_COMPLEX_FP32
        enumerator :: KD_GAUSS = 0, KD_GAUSS_LOBATTO
        enumerator :: KD_INTERPOLATE = 0, KD_GRADIENT, KD_WEIGHTS
        enumerator :: KD_LARGEST_BASIS = 32
    end enum

    type, bind(c) :: kd_member
        integer(c_size_t) :: struct_size = 0
        type(c_ptr) :: group = c_null_ptr
        integer(c_int32_t) :: number = 0, count = 0
        integer(c_int64_t) :: first_row = 0, rows = 0
    end type

    type, bind(c) :: kd_matrix_desc
        integer(c_size_t) :: struct_size = 0
        integer(c_int) :: format = KD_CSR, index_type = KD_INT32, value_type = KD_FP64, block_layout = KD_ROW_MAJOR
        integer(c_int32_t) :: index_base = 0, block_size = 0
        integer(c_int64_t) :: rows = 0, entries = 0
        type(c_ptr) :: row_index = c_null_ptr, column_index = c_null_ptr, values = c_null_ptr
        integer(c_int64_t) :: variable_block_count = 0
        type(c_ptr) :: variable_block_sizes = c_null_ptr
        integer(c_int64_t) :: row_range_count = 0
        type(c_ptr) :: row_ranges = c_null_ptr, member = c_null_ptr
    end type

    type, bind(c) :: kd_null_space_desc
        integer(c_size_t) :: struct_size = 0
        integer(c_int) :: value_type = KD_FP64
        integer(c_int32_t) :: constants = 0, transposed = 0
        integer(c_int64_t) :: count = 0
        type(c_ptr) :: vectors = c_null_ptr
    end type

    type, bind(c) :: kd_cpr_weights_desc
        integer(c_size_t) :: struct_size = 0
        integer(c_int) :: value_type = KD_FP64
        integer(c_int64_t) :: count = 0
        type(c_ptr) :: weights = c_null_ptr
    end type

    type, bind(c) :: kd_wells_desc
        integer(c_size_t) :: struct_size = 0
        integer(c_int) :: index_type = KD_INT32, value_type = KD_FP64, block_layout = KD_ROW_MAJOR
        integer(c_int64_t) :: count = 0
        type(c_ptr) :: sizes = c_null_ptr, perforation_counts = c_null_ptr, cells = c_null_ptr
        type(c_ptr) :: b = c_null_ptr, c = c_null_ptr, d = c_null_ptr
    end type

    type, bind(c) :: kd_solve_desc
        integer(c_size_t) :: struct_size = 0
        integer(c_int) :: value_type = KD_FP64
        integer(c_int64_t) :: columns = 0
        type(c_ptr) :: b = c_null_ptr, guess = c_null_ptr, x = c_null_ptr, preconditioner_source = c_null_ptr
    end type

    type, bind(c) :: kd_dense_desc
        integer(c_size_t) :: struct_size = 0
        integer(c_int) :: value_type = KD_FP64, layout = KD_ROW_MAJOR
        integer(c_int64_t) :: rows = 0, columns = 0, leading_dimension = 0
        type(c_ptr) :: values = c_null_ptr, resident = c_null_ptr
        integer(c_int32_t) :: index_base = 0
    end type

    type, bind(c) :: kd_result
        integer(c_int32_t) :: converged
        type(c_ptr) :: reason
        integer(c_int64_t) :: iterations
        real(c_double) :: residual_norm, relative_residual
        integer(c_int64_t) :: history_length
        type(c_ptr) :: history
    end type

    type, bind(c) :: kd_report
        integer(c_int32_t) :: converged
        type(c_ptr) :: reason
        integer(c_int64_t) :: iterations
        real(c_double) :: relative_residual
        integer(c_int64_t) :: result_count
        type(c_ptr) :: results, method, pc, device, kernels
        integer(c_int32_t) :: ranks, pc_reused, pc_stale
        integer(c_int64_t) :: analyses, device_bytes
        real(c_double) :: upload_seconds, assembly_seconds, analysis_seconds, setup_seconds, solve_seconds
        real(c_double) :: total_seconds
        integer(c_int64_t) :: note_count
        type(c_ptr) :: notes
        integer(c_int64_t) :: halo_rows, halo_neighbours
        integer(c_int64_t) :: amg_levels
        real(c_double) :: amg_operator_complexity
        integer(c_int64_t) :: cpr_pressure_index
        type(c_ptr) :: view
    end type

    type, bind(c) :: kd_progress
        type(c_ptr) :: phase
        integer(c_int64_t) :: done, total, iteration
        real(c_double) :: relative_residual
    end type

    type, bind(c) :: kd_basis
        integer(c_size_t) :: struct_size = 0
        integer(c_int32_t) :: dimension = 0, nodes = 0, points = 0
        integer(c_int) :: quadrature = KD_GAUSS
        type(c_ptr) :: interpolation = c_null_ptr, gradient = c_null_ptr, weights = c_null_ptr
    end type

    type, bind(c) :: kd_basis_batch
        integer(c_size_t) :: struct_size = 0
        integer(c_int) :: action = KD_INTERPOLATE
        integer(c_int32_t) :: transposed = 0
        integer(c_int64_t) :: elements = 0, components = 0
        type(c_ptr) :: input = c_null_ptr, output = c_null_ptr
    end type

    type, bind(c) :: kd_coefficients
        integer(c_size_t) :: struct_size = 0
        real(c_double) :: mass = 0, diffusion = 0
        type(c_ptr) :: mass_at_points = c_null_ptr, diffusion_at_points = c_null_ptr
    end type

    type, bind(c) :: kd_operator_desc
        integer(c_size_t) :: struct_size = 0
        type(c_ptr) :: basis = c_null_ptr, coefficients = c_null_ptr
        integer(c_int) :: index_type = KD_INT32
        integer(c_int32_t) :: index_base = 0
        integer(c_int64_t) :: elements = 0, nodes = 0
        type(c_ptr) :: connectivity = c_null_ptr, coordinates = c_null_ptr
        integer(c_int64_t) :: dirichlet_count = 0
        type(c_ptr) :: dirichlet_nodes = c_null_ptr
    end type

    type, bind(c) :: kd_matrix_info
        type(c_ptr) :: name
        integer(c_int64_t) :: id
        type(c_ptr) :: type
        integer(c_int64_t) :: rows, columns, entries
        integer(c_int32_t) :: block_size
        integer(c_int) :: value_type
        integer(c_int32_t) :: ranks
        type(c_ptr) :: device, options
        real(c_double) :: kept_time
    end type

    type, bind(c) :: kd_job_info
        integer(c_int64_t) :: id
        type(c_ptr) :: kind, matrix, options, state
        integer(c_int32_t) :: ended
        integer(c_int) :: status
        type(c_ptr) :: message, reason
        integer(c_int64_t) :: iterations
        real(c_double) :: relative_residual, accepted_time, ended_time
        integer(c_int64_t) :: result_rows, result_columns, result_bytes
        integer(c_int) :: value_type
    end type

    interface
        integer(c_int) function c_matrix_open(client, name, matrix) bind(c, name='kd_matrix_open')
            import
            type(c_ptr), value :: client
            character(kind=c_char), intent(in) :: name(*)
            type(c_ptr), intent(out) :: matrix
        end function

        integer(c_int) function c_matrix_remove(client, name) bind(c, name='kd_matrix_remove')
            import
            type(c_ptr), value :: client
            character(kind=c_char), intent(in) :: name(*)
        end function

        integer(c_int) function c_matrix_get_info(matrix, info) bind(c, name='kd_matrix_get_info')
            import
            type(c_ptr), value :: matrix
            type(c_ptr), intent(out) :: info
        end function

        subroutine c_matrix_info_free(info) bind(c, name='kd_matrix_info_free')
            import
            type(c_ptr), intent(inout) :: info
        end subroutine

        integer(c_int) function c_job_submit(matrix, desc, options, job) bind(c, name='kd_job_submit')
            import
            type(c_ptr), value :: matrix
            type(kd_solve_desc), intent(in) :: desc
            character(kind=c_char), intent(in) :: options(*)
            integer(c_int64_t), intent(out) :: job
        end function

        integer(c_int) function c_job_wait(client, job, seconds, info) bind(c, name='kd_job_wait')
            import
            type(c_ptr), value :: client
            integer(c_int64_t), value :: job
            real(c_double), value :: seconds
            type(c_ptr), intent(out) :: info
        end function

        subroutine c_job_info_free(info) bind(c, name='kd_job_info_free')
            import
            type(c_ptr), intent(inout) :: info
        end subroutine

        integer(c_int) function c_job_fetch(client, job, x, bytes, report) bind(c, name='kd_job_fetch')
            import
            type(c_ptr), value :: client
            integer(c_int64_t), value :: job
            type(c_ptr), value :: x
            integer(c_size_t), value :: bytes
            type(c_ptr), intent(out) :: report
        end function

        integer(c_int) function c_job_cancel(client, job) bind(c, name='kd_job_cancel')
            import
            type(c_ptr), value :: client
            integer(c_int64_t), value :: job
        end function

        integer(c_int) function c_job_remove(client, job) bind(c, name='kd_job_remove')
            import
            type(c_ptr), value :: client
            integer(c_int64_t), value :: job
        end function

        type(c_ptr) function c_last_error() bind(c, name='kd_last_error')
            import
        end function

        type(c_ptr) function c_version() bind(c, name='kd_version')
            import
        end function

        integer(c_int) function c_connect(address, options, client) bind(c, name='kd_connect')
            import
            character(kind=c_char), intent(in), optional :: address(*), options(*)
            type(c_ptr), intent(out) :: client
        end function

        subroutine c_disconnect(client) bind(c, name='kd_disconnect')
            import
            type(c_ptr), intent(inout) :: client
        end subroutine

        subroutine c_set_progress(client, callback, context) bind(c, name='kd_set_progress')
            import
            type(c_ptr), value :: client, context
            type(c_funptr), value :: callback
        end subroutine

        integer(c_int) function c_matrix_create(client, desc, options, matrix) bind(c, name='kd_matrix_create')
            import
            type(c_ptr), value :: client
            type(kd_matrix_desc), intent(in) :: desc
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: matrix
        end function

        integer(c_int) function c_matrix_update(matrix, values, count) bind(c, name='kd_matrix_update')
            import
            type(c_ptr), value :: matrix, values
            integer(c_int64_t), value :: count
        end function

        subroutine c_matrix_release(matrix) bind(c, name='kd_matrix_release')
            import
            type(c_ptr), intent(inout) :: matrix
        end subroutine

        integer(c_int) function c_matrix_set_null_space(matrix, desc) bind(c, name='kd_matrix_set_null_space')
            import
            type(c_ptr), value :: matrix
            type(kd_null_space_desc), intent(in) :: desc
        end function

        integer(c_int) function c_matrix_set_cpr_weights(matrix, desc) bind(c, name='kd_matrix_set_cpr_weights')
            import
            type(c_ptr), value :: matrix
            type(kd_cpr_weights_desc), intent(in) :: desc
        end function

        integer(c_int) function c_matrix_set_wells(matrix, desc) bind(c, name='kd_matrix_set_wells')
            import
            type(c_ptr), value :: matrix
            type(kd_wells_desc), intent(in) :: desc
        end function

        integer(c_int) function c_solve_with(matrix, desc, options, report) bind(c, name='kd_solve_with')
            import
            type(c_ptr), value :: matrix
            type(kd_solve_desc), intent(in), optional :: desc
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: report
        end function

        integer(c_int) function c_dense_create(client, desc, options, matrix) bind(c, name='kd_dense_create')
            import
            type(c_ptr), value :: client
            type(kd_dense_desc), intent(in) :: desc
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: matrix
        end function

        integer(c_int) function c_dense_update(matrix, desc) bind(c, name='kd_dense_update')
            import
            type(c_ptr), value :: matrix
            type(kd_dense_desc), intent(in) :: desc
        end function

        integer(c_int) function c_dense_download(matrix, desc) bind(c, name='kd_dense_download')
            import
            type(c_ptr), value :: matrix
            type(kd_dense_desc), intent(in) :: desc
        end function

        integer(c_int) function c_dense_factor(matrix, options, report) bind(c, name='kd_dense_factor')
            import
            type(c_ptr), value :: matrix
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: report
        end function

        integer(c_int) function c_dense_solve(matrix, b, x, options, report) bind(c, name='kd_dense_solve')
            import
            type(c_ptr), value :: matrix
            type(kd_dense_desc), intent(in) :: b, x
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: report
        end function

        integer(c_int) function c_least_squares(matrix, b, x, options, report) bind(c, name='kd_least_squares')
            import
            type(c_ptr), value :: matrix
            type(kd_dense_desc), intent(in) :: b, x
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: report
        end function

        integer(c_int) function c_rectangular_create(client, desc, columns, options, matrix) &
            bind(c, name='kd_rectangular_create')
            import
            type(c_ptr), value :: client
            type(kd_matrix_desc), intent(in) :: desc
            integer(c_int64_t), value :: columns
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: matrix
        end function

        integer(c_int) function c_multiply(alpha, a, b, beta, c, options, report) bind(c, name='kd_multiply')
            import
            real(c_double), value :: alpha, beta
            type(c_ptr), value :: a
            type(kd_dense_desc), intent(in) :: b, c
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: report
        end function

        subroutine c_report_free(report) bind(c, name='kd_report_free')
            import
            type(c_ptr), intent(inout) :: report
        end subroutine

        type(c_ptr) function c_client_address(client) bind(c, name='kd_client_address')
            import
            type(c_ptr), value :: client
        end function

        integer(c_int) function c_buffer_create(client, bytes, buffer) bind(c, name='kd_buffer_create')
            import
            type(c_ptr), value :: client
            integer(c_size_t), value :: bytes
            type(c_ptr), intent(out) :: buffer
        end function

        type(c_ptr) function c_buffer_data(buffer) bind(c, name='kd_buffer_data')
            import
            type(c_ptr), value :: buffer
        end function

        integer(c_int) function c_buffer_is_shared(buffer) bind(c, name='kd_buffer_is_shared')
            import
            type(c_ptr), value :: buffer
        end function

        subroutine c_buffer_free(buffer) bind(c, name='kd_buffer_free')
            import
            type(c_ptr), intent(inout) :: buffer
        end subroutine

        integer(c_int) function c_submit_update(matrix, values, count, request) bind(c, name='kd_submit_update')
            import
            type(c_ptr), value :: matrix, values
            integer(c_int64_t), value :: count
            type(c_ptr), intent(inout) :: request
        end function

        integer(c_int) function c_submit_solve(matrix, desc, options, request) bind(c, name='kd_submit_solve')
            import
            type(c_ptr), value :: matrix
            type(kd_solve_desc), intent(in) :: desc
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(inout) :: request
        end function

        integer(c_int) function c_request_wait(request, seconds) bind(c, name='kd_request_wait')
            import
            type(c_ptr), value :: request
            real(c_double), value :: seconds
        end function

        subroutine c_request_cancel(request) bind(c, name='kd_request_cancel')
            import
            type(c_ptr), value :: request
        end subroutine

        integer(c_int) function c_request_finish(request, report) bind(c, name='kd_request_finish')
            import
            type(c_ptr), intent(inout) :: request
            type(c_ptr), intent(out) :: report
        end function

        integer(c_int) function c_basis_lagrange(nodes, points, quadrature, node_positions, point_positions, weights, &
                                                 interpolation, gradient) bind(c, name='kd_basis_lagrange')
            import
            integer(c_int32_t), value :: nodes, points
            integer(c_int), value :: quadrature
            real(c_double) :: node_positions(*), point_positions(*), weights(*), interpolation(*), gradient(*)
        end function

        integer(c_int) function c_basis_apply(client, basis, batch, options) bind(c, name='kd_basis_apply')
            import
            type(c_ptr), value :: client
            type(kd_basis), intent(in) :: basis
            type(kd_basis_batch), intent(in) :: batch
            character(kind=c_char), intent(in) :: options(*)
        end function

        integer(c_int) function c_operator_create(client, desc, options, matrix) bind(c, name='kd_operator_create')
            import
            type(c_ptr), value :: client
            type(kd_operator_desc), intent(in) :: desc
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: matrix
        end function

        integer(c_int) function c_operator_update(matrix, coefficients) bind(c, name='kd_operator_update')
            import
            type(c_ptr), value :: matrix
            type(kd_coefficients), intent(in) :: coefficients
        end function

        integer(c_int) function c_operator_apply(matrix, columns, x, y) bind(c, name='kd_operator_apply')
            import
            type(c_ptr), value :: matrix, x, y
            integer(c_int64_t), value :: columns
        end function
    end interface
end module
