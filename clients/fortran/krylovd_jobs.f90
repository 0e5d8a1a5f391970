! Kept matrices and detached jobs, where they need no handle of a matrix.
module krylovd_jobs
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: KD_OK, kd_job_info, c_matrix_remove, c_job_wait, c_job_info_free, c_job_fetch, &
                           c_job_cancel, c_job_remove
    use krylovd_clients, only: kd_client
    use krylovd_matrices, only: numbers
    use krylovd_results, only: kd_status, kd_report, status_of, refusal, decimal, to_c, take_report
    implicit none
    private
    public :: kd_matrix_remove, kd_job_cancel, kd_job_remove, fetch

contains

    subroutine kd_matrix_remove(client, name, status)
        type(kd_client), intent(in) :: client
        character(*), intent(in) :: name
        type(kd_status), intent(out) :: status
        status = status_of(c_matrix_remove(client%handle, to_c(name)))
    end subroutine

    subroutine kd_job_cancel(client, job, status)
        type(kd_client), intent(in) :: client
        integer(c_int64_t), intent(in) :: job
        type(kd_status), intent(out) :: status
        status = status_of(c_job_cancel(client%handle, job))
    end subroutine

    subroutine kd_job_remove(client, job, status)
        type(kd_client), intent(in) :: client
        integer(c_int64_t), intent(in) :: job
        type(kd_status), intent(out) :: status
        status = status_of(c_job_remove(client%handle, job))
    end subroutine

    type(kd_status) function fetch(client, job, x, report) result(status)
        type(kd_client), intent(in) :: client
        integer(c_int64_t), intent(in) :: job
        type(numbers), intent(in) :: x
        type(kd_report), intent(out), optional :: report
        type(c_ptr) :: c_info, c_report
        type(kd_job_info), pointer :: info
        status = status_of(c_job_wait(client%handle, job, -1.0_c_double, c_info))
        if (status%code /= KD_OK) return
        call c_f_pointer(c_info, info)
        if (x%value_type == info%value_type .and. x%count == info%result_rows*info%result_columns) then
            status = status_of(c_job_fetch(client%handle, job, x%address, int(info%result_bytes, c_size_t), c_report))
            call take_report(c_report, report)
        else
            status = refusal('x must be of the type and kind of b, and have '// &
                             trim(decimal(info%result_rows*info%result_columns))//' numbers')
        end if
        call c_job_info_free(c_info)
    end function
end module
