! What only an argument's C descriptor can tell.
module krylovd_descriptors
    use, intrinsic :: iso_c_binding
    implicit none
    private
    public :: element_bytes, mean_stride_bytes, has_gaps

    ! The first members of CFI_cdesc_t, in the order that the standard prescribes.
    type, bind(c) :: descriptor_head
        type(c_ptr) :: base_addr
        integer(c_size_t) :: elem_len
    end type

    ! C receives an argument of assumed rank as its descriptor.
    interface
        integer(c_int) function cfi_is_contiguous(array) bind(c, name='CFI_is_contiguous')
            import
            type(*), intent(in) :: array(..)
        end function

        type(c_ptr) function cfi_address(array, subscripts) bind(c, name='CFI_address')
            import
            type(*), intent(in), target :: array(..)
            integer(c_ptrdiff_t), intent(in) :: subscripts(*)
        end function

        type(c_ptr) function copy_descriptor(head, argument, bytes) bind(c, name='memcpy')
            import
            type(descriptor_head), intent(out) :: head
            type(*), intent(in) :: argument(..)
            integer(c_size_t), value :: bytes
        end function
    end interface

contains

    integer(c_size_t) function element_bytes(argument)
        type(*), intent(in) :: argument(..)
        type(descriptor_head) :: head
        type(c_ptr) :: unused
        unused = copy_descriptor(head, argument, c_sizeof(head))
        element_bytes = head%elem_len
    end function

    ! For an array of two or more elements.
    integer(c_intptr_t) function mean_stride_bytes(array) result(bytes)
        type(*), intent(in), target :: array(..)
        bytes = transfer(cfi_address(array, shape(array, c_ptrdiff_t) - 1), bytes) - transfer(c_loc(array), bytes)
        bytes = bytes/(size(array, kind=c_intptr_t) - 1)
    end function

    ! gfortran's is_contiguous is wrongly true where the stride is no multiple of an element's size.
    logical function has_gaps(array)
        type(*), intent(in) :: array(..)
        has_gaps = rank(array) > 0 .and. size(array, kind=c_int64_t) > 0
        if (has_gaps) has_gaps = cfi_is_contiguous(array) == 0
    end function
end module
