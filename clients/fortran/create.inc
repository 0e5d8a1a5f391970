! The body of kd_matrix_create, for any `values` and their `value_type`.
type(kd_client), intent(in) :: client
type(kd_pattern), intent(in), target :: pattern
type(kd_matrix), intent(out) :: matrix
type(kd_status), intent(out) :: status
character(*), intent(in), optional :: options
type(kd_matrix_desc) :: desc
integer(c_int64_t), allocatable, target :: ranges(:)
call describe(pattern, size(values, kind=c_int64_t), desc, ranges, status)
if (status%code /= KD_OK) return
desc%value_type = value_type
desc%values = c_loc(values)
status = status_of(c_matrix_create(client_handle(client), desc, to_c(options), matrix%handle))
matrix%rows = desc%rows
matrix%value_type = value_type
