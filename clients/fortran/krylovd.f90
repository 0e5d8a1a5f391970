! Solves sparse linear systems on a krylovd daemon. docs/fortran.md is the manual.
module krylovd
    use krylovd_abi, only: KD_OK, KD_NOT_CONVERGED, KD_ERR_PRECONDITIONER, KD_ERR_INPUT, KD_ERR_MEMORY, &
                           KD_ERR_DEVICE, KD_ERR_UNREACHABLE, KD_ERR_LOST, KD_ERR_TIMEOUT, KD_ERR_CANCELLED, &
                           KD_ERR_REFUSED, KD_ERR_PROTOCOL, KD_ERR_INTERNAL, KD_ERR_NOT_FINITE
    use krylovd_abi, only: KD_GAUSS, KD_GAUSS_LOBATTO, KD_INTERPOLATE, KD_GRADIENT, KD_WEIGHTS
    use krylovd_clients
    use krylovd_complex_fp32
    use krylovd_complex_fp64
    use krylovd_dense, only: kd_dense_factor, kd_multiply
    use krylovd_dense_complex_fp32
    use krylovd_dense_complex_fp64
    use krylovd_dense_fp32
    use krylovd_dense_fp64
    use krylovd_fp32
    use krylovd_fp64
    use krylovd_int64
    use krylovd_int64_complex_fp32
    use krylovd_int64_complex_fp64
    use krylovd_int64_fp32
    use krylovd_int64_fp64
    use krylovd_jobs, only: kd_matrix_remove, kd_job_cancel, kd_job_remove
    use krylovd_matrices, only: kd_matrix, kd_matrix_release, kd_request, kd_request_wait, kd_request_cancel, &
                                kd_request_finish, kd_matrix_set_null_space, kd_matrix_set_cpr_weights, &
                                kd_matrix_set_fields, kd_matrix_set_coordinates, kd_matrix_open
    use krylovd_operators
    use krylovd_patterns, only: kd_pattern, kd_csr_pattern, kd_bsr_pattern, kd_coo_pattern, kd_member
    use krylovd_requests
    use krylovd_results, only: kd_status, kd_report, kd_result, kd_note, kd_fallback
    implicit none
    private :: submit_update, submit_solve
end module
