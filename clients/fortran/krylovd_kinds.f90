! Default integers and logicals have 32 bits, or 64 in a program that is compiled with -fdefault-integer-8.
module krylovd_kinds
    use, intrinsic :: iso_c_binding
    implicit none
    private
    public :: logical32, logical64, to_int32, is_true

    integer, parameter :: logical32 = 4, logical64 = 8

contains

    ! A number that does not fit becomes one that is refused as a size, a count and an index.
    elemental integer(c_int32_t) function to_int32(number)
        integer(c_int64_t), intent(in) :: number
        to_int32 = -huge(to_int32)
        if (number > -huge(to_int32) .and. number <= huge(to_int32)) to_int32 = int(number, c_int32_t)
    end function

    pure logical(logical32) function is_true(flag)
        logical(logical64), intent(in), optional :: flag
        is_true = .false.
        if (present(flag)) is_true = logical(flag, logical32)
    end function
end module
