! The body of kd_solve, for any `b` and `x` and their `value_type`.
type(kd_matrix), intent(in) :: matrix
type(kd_status), intent(out) :: status
character(*), intent(in), optional :: options
type(kd_report), intent(out), optional :: report
logical, intent(in), optional :: x_is_guess
type(kd_matrix), intent(in), optional :: preconditioner_source
type(kd_solve_desc) :: desc
type(c_ptr) :: c_report
integer(c_int64_t) :: b_size, x_size
b_size = size(b, kind=c_int64_t)
x_size = size(x, kind=c_int64_t)
desc = kd_solve_desc(struct_size=c_sizeof(desc), value_type=value_type, b=c_loc(b), x=c_loc(x), &
                     columns=max(b_size/max(matrix%rows, 1_c_int64_t), 1_c_int64_t))
if (b_size /= desc%columns*matrix%rows .or. x_size /= b_size) then
    status = refusal('b has '//trim(decimal(b_size))//' numbers and x has '//trim(decimal(x_size))// &
                     ', but both need the same multiple of '//trim(decimal(matrix%rows)))
    return
end if
if (present(x_is_guess)) desc%guess = merge(c_loc(x), c_null_ptr, x_is_guess)
if (present(preconditioner_source)) desc%preconditioner_source = preconditioner_source%handle
status = status_of(c_solve_with(matrix%handle, desc, to_c(options), c_report))
call take_report(c_report, report)
