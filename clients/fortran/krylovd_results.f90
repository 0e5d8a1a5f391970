! What the library reports, copied into Fortran's own strings and arrays.
module krylovd_results
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: KD_OK, KD_ERR_INPUT, c_last_error, c_report_free, c_report => kd_report, &
                           c_result => kd_result
    implicit none
    private
    public :: kd_status, kd_note, kd_fallback, kd_result, kd_report
    public :: from_c, to_c, decimal, status_of, refusal, take_report

    type :: kd_status
        integer :: code = KD_OK
        character(:), allocatable :: message
    end type

    type :: kd_note
        character(:), allocatable :: text
    end type

    type :: kd_fallback
        integer(c_int64_t) :: iteration = 0
        character(:), allocatable :: method, pc
    end type

    type :: kd_result
        logical :: converged = .false.
        character(:), allocatable :: reason
        integer(c_int64_t) :: iterations = 0
        real(c_double) :: residual_norm = 0, relative_residual = 0
        real(c_double), allocatable :: history(:)
        type(kd_fallback), allocatable :: fallbacks(:)
    end type

    type :: kd_report
        logical :: converged = .false., pc_reused = .false., pc_stale = .false.
        character(:), allocatable :: reason, method, pc, device, kernels, view
        integer :: ranks = 0
        integer(c_int64_t) :: amg_levels = 0, cpr_pressure_index = -1
        integer(c_int64_t) :: iterations = 0, analyses = 0, device_bytes = 0, halo_rows = 0, halo_neighbours = 0
        real(c_double) :: relative_residual = 0, amg_operator_complexity = 0
        real(c_double) :: upload_seconds = 0, assembly_seconds = 0, analysis_seconds = 0, setup_seconds = 0
        real(c_double) :: solve_seconds = 0, total_seconds = 0
        type(kd_result), allocatable :: results(:)
        type(kd_note), allocatable :: notes(:)
        integer(c_int64_t) :: synchronisations = 0
    end type

    interface
        pure integer(c_size_t) function strlen(string) bind(c)
            import
            type(c_ptr), value :: string
        end function
    end interface

contains

    ! The lengths of these results are stated, not deferred: gfortran keeps a deferred one in a static variable,
    ! which threads would share.
    function from_c(string) result(text)
        type(c_ptr), intent(in) :: string
        character(strlen(string)) :: text
        character(kind=c_char), pointer :: letters(:)
        call c_f_pointer(string, letters, [len(text)])
        text = transfer(letters, text)
    end function

    pure function decimal(number) result(text)
        integer(c_int64_t), intent(in) :: number
        character(20) :: text
        write (text, '(i0)') number
    end function

    pure function to_c(text) result(string)
        character(*), intent(in), optional :: text
        character(kind=c_char), allocatable :: string(:)
        string = [c_null_char]
        if (present(text)) string = transfer(trim(text)//c_null_char, string)
    end function

    type(kd_status) function status_of(code) result(status)
        integer(c_int), intent(in) :: code
        status%code = code
        status%message = ''
        if (code /= KD_OK) status%message = from_c(c_last_error())
    end function

    pure type(kd_status) function refusal(message) result(status)
        character(*), intent(in) :: message
        status%code = KD_ERR_INPUT
        status%message = message
    end function

    subroutine copy_fallbacks(source, copy)
        type(c_result), intent(in) :: source
        type(kd_fallback), allocatable, intent(out) :: copy(:)
        integer(c_int64_t), pointer :: iterations(:)
        type(c_ptr), pointer :: methods(:), pcs(:)
        integer :: i
        allocate (copy(source%fallback_count))
        if (size(copy) == 0) return
        call c_f_pointer(source%fallback_iterations, iterations, shape(copy))
        call c_f_pointer(source%fallback_methods, methods, shape(copy))
        call c_f_pointer(source%fallback_pcs, pcs, shape(copy))
        do i = 1, size(copy)
            copy(i)%iteration = iterations(i)
            copy(i)%method = from_c(methods(i))
            copy(i)%pc = from_c(pcs(i))
        end do
    end subroutine

    subroutine copy_result(address, copy)
        type(c_ptr), intent(in) :: address
        type(kd_result), intent(out) :: copy
        type(c_result), pointer :: source
        real(c_double), pointer :: history(:)
        call c_f_pointer(address, source)
        copy%converged = source%converged /= 0
        copy%reason = from_c(source%reason)
        copy%iterations = source%iterations
        copy%residual_norm = source%residual_norm
        copy%relative_residual = source%relative_residual
        call copy_fallbacks(source, copy%fallbacks)
        allocate (copy%history(0:source%history_length - 1))
        if (source%history_length == 0) return
        call c_f_pointer(source%history, history, [source%history_length])
        copy%history(:) = history
    end subroutine

    subroutine copy_lists(source, copy)
        type(c_report), intent(in) :: source
        type(kd_report), intent(inout) :: copy
        type(c_ptr), pointer :: items(:)
        integer :: i
        allocate (copy%results(source%result_count), copy%notes(source%note_count))
        call c_f_pointer(source%results, items, [source%result_count])
        do i = 1, size(copy%results)
            call copy_result(items(i), copy%results(i))
        end do
        if (source%note_count > 0) call c_f_pointer(source%notes, items, [source%note_count])
        do i = 1, size(copy%notes)
            copy%notes(i)%text = from_c(items(i))
        end do
    end subroutine

    ! Copies the library's report, if there is one and it is wanted, and frees it.
    subroutine take_report(address, copy)
        type(c_ptr), intent(inout) :: address
        type(kd_report), intent(out), optional :: copy
        type(c_report), pointer :: source
        if (present(copy) .and. c_associated(address)) then
            call c_f_pointer(address, source)
            copy = kd_report(converged=source%converged /= 0, pc_reused=source%pc_reused /= 0, &
                             pc_stale=source%pc_stale /= 0, ranks=source%ranks, iterations=source%iterations, &
                             analyses=source%analyses, device_bytes=source%device_bytes, &
                             relative_residual=source%relative_residual, upload_seconds=source%upload_seconds, &
                             assembly_seconds=source%assembly_seconds, analysis_seconds=source%analysis_seconds, &
                             setup_seconds=source%setup_seconds, solve_seconds=source%solve_seconds, &
                             total_seconds=source%total_seconds, halo_rows=source%halo_rows, &
                             halo_neighbours=source%halo_neighbours, amg_levels=source%amg_levels, &
                             amg_operator_complexity=source%amg_operator_complexity, &
                             cpr_pressure_index=source%cpr_pressure_index, synchronisations=source%synchronisations)
            copy%reason = from_c(source%reason)
            copy%method = from_c(source%method)
            copy%pc = from_c(source%pc)
            copy%device = from_c(source%device)
            copy%kernels = from_c(source%kernels)
            copy%view = from_c(source%view)
            call copy_lists(source, copy)
        end if
        call c_report_free(address)
    end subroutine
end module
