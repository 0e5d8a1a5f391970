! Connections to a daemon, and the memory that they share with it.
module krylovd_clients
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: c_connect, c_disconnect, c_version, c_set_progress, c_client_address, c_buffer_free, &
                           c_buffer_is_shared, c_use_gpu, c_progress => kd_progress
    use krylovd_kinds, only: logical32, logical64
    use krylovd_results, only: kd_status, status_of, from_c, to_c
    implicit none
    private
    public :: kd_client, kd_progress, kd_progress_fn, kd_connect, kd_disconnect, kd_set_progress, kd_version
    public :: kd_client_address, kd_buffer, kd_buffer_is_shared, kd_buffer_free, kd_use_gpu

    type :: kd_progress
        character(:), allocatable :: phase
        integer(c_int64_t) :: done = 0, total = 0, iteration = 0
        real(c_double) :: relative_residual = 0
    end type

    abstract interface
        logical(logical32) function kd_progress_fn(progress) result(cancel)
            import
            type(kd_progress), intent(in) :: progress
        end function

        logical(logical64) function progress_fn_64(progress) result(cancel)
            import
            type(kd_progress), intent(in) :: progress
        end function
    end interface

    interface kd_set_progress
        module procedure kd_set_progress, set_progress_64
    end interface

    ! One of the two is set.
    type :: listener
        procedure(kd_progress_fn), pointer, nopass :: callback => null()
        procedure(progress_fn_64), pointer, nopass :: callback_64 => null()
    end type

    type :: kd_client
        type(c_ptr) :: handle = c_null_ptr
        type(listener), pointer, private :: listening => null() ! on the heap, since the C library keeps its address
    end type

    interface kd_use_gpu
        module procedure kd_use_gpu, use_gpu_64
    end interface

    type :: kd_buffer
        type(c_ptr) :: handle = c_null_ptr
    end type

contains

    function kd_version() result(version)
        character(:), allocatable :: version
        version = from_c(c_version())
    end function

    function kd_client_address(client) result(address)
        type(kd_client), intent(in) :: client
        character(:), allocatable :: address
        address = ''
        if (c_associated(client%handle)) address = from_c(c_client_address(client%handle))
    end function

    logical function kd_buffer_is_shared(buffer)
        type(kd_buffer), intent(in) :: buffer
        kd_buffer_is_shared = c_buffer_is_shared(buffer%handle) /= 0
    end function

    subroutine kd_buffer_free(buffer)
        type(kd_buffer), intent(inout) :: buffer
        call c_buffer_free(buffer%handle)
    end subroutine

    subroutine kd_use_gpu(client, device, status, stream)
        type(kd_client), intent(in) :: client
        integer(c_int), intent(in) :: device
        type(kd_status), intent(out) :: status
        integer(c_intptr_t), intent(in), optional :: stream
        type(c_ptr) :: handle
        handle = c_null_ptr
        if (present(stream)) handle = transfer(stream, handle)
        status = status_of(c_use_gpu(client%handle, device, handle))
    end subroutine

    subroutine use_gpu_64(client, device, status, stream)
        type(kd_client), intent(in) :: client
        integer(c_int64_t), intent(in) :: device
        type(kd_status), intent(out) :: status
        integer(c_intptr_t), intent(in), optional :: stream
        call kd_use_gpu(client, int(merge(device, -1_c_int64_t, device == int(device, c_int)), c_int), status, stream)
    end subroutine

    ! A blank address is as good as none, so that a setting that was left empty can be passed on.
    subroutine kd_connect(client, status, address, options)
        type(kd_client), intent(out) :: client
        type(kd_status), intent(out) :: status
        character(*), intent(in), optional :: address, options
        if (present(address)) then
            status = status_of(c_connect(to_c(adjustl(address)), to_c(options), client%handle))
        else
            status = status_of(c_connect(options=to_c(options), client=client%handle))
        end if
    end subroutine

    subroutine kd_disconnect(client)
        type(kd_client), intent(inout) :: client
        call c_disconnect(client%handle)
        if (associated(client%listening)) deallocate (client%listening)
    end subroutine

    integer(c_int) function relay(context, source) bind(c, name='')
        type(c_ptr), value :: context
        type(c_progress), intent(in) :: source
        type(listener), pointer :: listening
        type(kd_progress) :: progress
        call c_f_pointer(context, listening)
        progress = kd_progress(done=source%done, total=source%total, iteration=source%iteration, &
                               relative_residual=source%relative_residual)
        progress%phase = from_c(source%phase)
        if (associated(listening%callback)) then
            relay = merge(1, 0, listening%callback(progress))
        else
            relay = merge(1, 0, listening%callback_64(progress))
        end if
    end function

    subroutine set_listener(client, chosen)
        type(kd_client), intent(inout) :: client
        type(listener), intent(in) :: chosen
        if (.not. c_associated(client%handle)) return
        if (.not. associated(client%listening)) allocate (client%listening)
        client%listening = chosen
        call c_set_progress(client%handle, c_funloc(relay), c_loc(client%listening))
    end subroutine

    subroutine kd_set_progress(client, callback)
        type(kd_client), intent(inout) :: client
        procedure(kd_progress_fn), optional :: callback
        if (present(callback)) then
            call set_listener(client, listener(callback=callback))
        else if (c_associated(client%handle)) then
            call c_set_progress(client%handle, c_null_funptr, c_null_ptr)
        end if
    end subroutine

    subroutine set_progress_64(client, callback)
        type(kd_client), intent(inout) :: client
        procedure(progress_fn_64) :: callback
        call set_listener(client, listener(callback_64=callback))
    end subroutine
end module
