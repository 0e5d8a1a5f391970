! Sparsity patterns. The C library cannot see where arrays end, so their lengths are checked here.
module krylovd_patterns
    use, intrinsic :: iso_c_binding
    use krylovd_abi, only: kd_matrix_desc, KD_OK, KD_CSR, KD_BSR, KD_COO, KD_INT32, KD_INT64, KD_COLUMN_MAJOR, &
                           KD_ROW_MAJOR, c_member => kd_member
    use krylovd_results, only: kd_status, refusal, decimal, to_c
    implicit none
    private
    public :: kd_pattern, kd_csr_pattern, kd_bsr_pattern, kd_coo_pattern, kd_member, description, describe
    public :: indices, indices_at, csr_in_place

    ! One of several clients that hold a matrix together.
    type :: kd_member
        character(200) :: group
        integer :: number, count ! from 0, like MPI's ranks
        integer(c_int64_t) :: first_row, rows, total_rows ! scalar rows; the first counts from index_base
    end type

    ! A kd_matrix_desc, and what it points to outside the pattern.
    type :: description
        type(kd_matrix_desc) :: desc
        type(c_member) :: member
        character(kind=c_char), allocatable :: group(:)
        integer(c_int64_t), allocatable :: ranges(:)
    end type

    ! Where an array of indices lies.
    type :: indices
        integer(c_int) :: index_type = KD_INT32
        type(c_ptr) :: address = c_null_ptr
        integer(c_int64_t) :: count = -1
    end type

    type :: kd_pattern
        integer :: index_base = 1
        integer :: block_size = 1
        logical :: row_major = .false. ! of the values within a block of kd_bsr_pattern
        integer(c_int32_t), allocatable :: block_sizes(:) ! of pc=vpbjacobi
        integer(c_int32_t), allocatable :: fields(:) ! of pc=fieldsplit: each row's, from 0
        real(c_double), allocatable :: coordinates(:, :) ! of pc=amg: a column for each row, or for each node
        integer(c_int64_t), allocatable :: rows_of_rank(:) ! how many consecutive rows each of the daemon's ranks owns
        type(kd_member), allocatable :: member
        integer(c_int64_t), allocatable :: ghosts(:) ! makes the indices local: the own rows, and then these global ones

        integer(c_int), private :: format = KD_CSR
        integer(c_int64_t), private :: rows = 0 ! in the unit of the indices
        ! One of these three pairs is set.
        integer(c_int32_t), allocatable, private :: row_32(:), column_32(:)
        integer(c_int64_t), allocatable, private :: row_64(:), column_64(:)
        type(indices), private :: row_in_place, column_in_place
    end type

    ! Indices are copied, so that they need not outlive the call.
    interface kd_csr_pattern
        module procedure csr_32, csr_64
    end interface
    interface kd_bsr_pattern
        module procedure bsr_32, bsr_64
    end interface
    interface kd_coo_pattern
        module procedure coo_32, coo_64
    end interface
    interface indices_at
        module procedure indices_32, indices_64
    end interface

contains

    type(indices) function indices_32(array)
        integer(c_int32_t), intent(in), target :: array(..)
        indices_32 = indices(KD_INT32, c_loc(array), size(array, kind=c_int64_t))
    end function

    type(indices) function indices_64(array)
        integer(c_int64_t), intent(in), target :: array(..)
        indices_64 = indices(KD_INT64, c_loc(array), size(array, kind=c_int64_t))
    end function

    ! It refers to the caller's arrays, so it serves one call only.
    type(kd_pattern) function csr_in_place(row_start, column) result(pattern)
        type(indices), intent(in) :: row_start, column
        pattern = kd_pattern(rows=row_start%count - 1, row_in_place=row_start, column_in_place=column)
    end function

    pure type(kd_pattern) function csr_64(row_start, column) result(pattern)
        integer(c_int64_t), intent(in) :: row_start(:), column(:)
        pattern%rows = size(row_start, kind=c_int64_t) - 1
        allocate (pattern%row_64, source=row_start)
        allocate (pattern%column_64, source=column)
    end function

    pure type(kd_pattern) function csr_32(row_start, column) result(pattern)
        integer(c_int32_t), intent(in) :: row_start(:), column(:)
        pattern%rows = size(row_start, kind=c_int64_t) - 1
        allocate (pattern%row_32, source=row_start)
        allocate (pattern%column_32, source=column)
    end function

    pure type(kd_pattern) function bsr_64(row_start, column, block_size) result(pattern)
        integer(c_int64_t), intent(in) :: row_start(:), column(:)
        integer(c_int32_t), intent(in) :: block_size
        pattern = csr_64(row_start, column)
        pattern%format = KD_BSR
        pattern%block_size = block_size
    end function

    pure type(kd_pattern) function bsr_32(row_start, column, block_size) result(pattern)
        integer(c_int32_t), intent(in) :: row_start(:), column(:)
        integer(c_int32_t), intent(in) :: block_size
        pattern = csr_32(row_start, column)
        pattern%format = KD_BSR
        pattern%block_size = block_size
    end function

    pure type(kd_pattern) function coo_64(rows, row, column) result(pattern)
        integer(c_int64_t), intent(in) :: rows, row(:), column(:)
        pattern = csr_64(row, column)
        pattern%format = KD_COO
        pattern%rows = rows
    end function

    pure type(kd_pattern) function coo_32(rows, row, column) result(pattern)
        integer(c_int32_t), intent(in) :: rows, row(:), column(:)
        pattern = csr_32(row, column)
        pattern%format = KD_COO
        pattern%rows = rows
    end function

    pure integer(c_int64_t) function entry_size(pattern)
        type(kd_pattern), intent(in) :: pattern
        entry_size = merge(pattern%block_size, 1, pattern%format == KD_BSR)
    end function

    pure type(kd_status) function check_lengths(pattern, row, column, value_count) result(status)
        type(kd_pattern), intent(in) :: pattern
        type(indices), intent(in) :: row, column
        integer(c_int64_t), intent(in) :: value_count
        integer(c_int64_t) :: needed
        if (row%count < 0) then
            status = refusal('the pattern must come from kd_csr_pattern, kd_bsr_pattern or kd_coo_pattern')
        else if (pattern%block_size < 1 .or. pattern%rows < 0) then
            status = refusal('the pattern has a negative number of rows, or a block size below 1')
        else if (pattern%format == KD_COO .and. row%count /= column%count) then
            status = refusal('the arrays of rows and of columns differ in length')
        else
            needed = column%count*entry_size(pattern)**2
            if (value_count /= needed) status = refusal('there are '//trim(decimal(value_count))// &
                                                        ' values, but the pattern needs '//trim(decimal(needed)))
        end if
    end function

    subroutine describe_member(pattern, out, status)
        type(kd_pattern), intent(in) :: pattern
        type(description), intent(inout), target :: out
        type(kd_status), intent(inout) :: status
        integer(c_int64_t) :: needed
        associate (member => pattern%member)
            needed = member%total_rows
            if (allocated(pattern%ghosts)) needed = member%rows + size(pattern%ghosts, kind=c_int64_t)
            if (pattern%format /= KD_COO) needed = member%rows
            if (status%code == KD_OK .and. out%desc%rows /= needed) status = &
                refusal('this member needs a pattern of '//trim(decimal(needed))//' rows, not '// &
                        trim(decimal(out%desc%rows)))
            out%group = to_c(member%group)
            out%member = c_member(c_sizeof(out%member), c_loc(out%group), member%number, member%count, &
                                  member%first_row - pattern%index_base, member%rows)
            out%desc%rows = member%total_rows
            out%desc%member = c_loc(out%member)
        end associate
    end subroutine

    subroutine describe_blocks_and_ranks(pattern, out)
        type(kd_pattern), intent(in), target :: pattern
        type(description), intent(inout), target :: out
        integer :: rank
        if (allocated(pattern%fields)) then
            out%desc%field_label_count = size(pattern%fields, kind=c_int64_t)
            out%desc%field_labels = c_loc(pattern%fields)
        end if
        if (allocated(pattern%coordinates)) then
            out%desc%dimension = size(pattern%coordinates, 1, kind=c_int32_t)
            out%desc%point_count = size(pattern%coordinates, 2, kind=c_int64_t)
            out%desc%coordinates = c_loc(pattern%coordinates)
        end if
        if (allocated(pattern%block_sizes)) then
            out%desc%variable_block_count = size(pattern%block_sizes, kind=c_int64_t)
            out%desc%variable_block_sizes = c_loc(pattern%block_sizes)
        end if
        if (allocated(pattern%rows_of_rank)) then
            out%ranges = [0_c_int64_t, pattern%rows_of_rank]
            do rank = 2, size(out%ranges)
                out%ranges(rank) = out%ranges(rank - 1) + out%ranges(rank)
            end do
            out%desc%row_range_count = size(pattern%rows_of_rank)
            out%desc%row_ranges = c_loc(out%ranges)
        end if
    end subroutine

    ! Fills in all but the values.
    subroutine describe(pattern, value_count, out, status)
        type(kd_pattern), intent(in), target :: pattern
        integer(c_int64_t), intent(in) :: value_count
        type(description), intent(out), target :: out
        type(kd_status), intent(out) :: status
        type(indices) :: both(2)
        both = [pattern%row_in_place, pattern%column_in_place]
        if (allocated(pattern%row_32)) both = [indices_at(pattern%row_32), indices_at(pattern%column_32)]
        if (allocated(pattern%row_64)) both = [indices_at(pattern%row_64), indices_at(pattern%column_64)]
        status = check_lengths(pattern, both(1), both(2), value_count)
        out%desc = kd_matrix_desc(struct_size=c_sizeof(out%desc), format=pattern%format, &
                                  index_type=both(1)%index_type, &
                                  block_layout=merge(KD_ROW_MAJOR, KD_COLUMN_MAJOR, pattern%row_major), &
                                  index_base=pattern%index_base, block_size=pattern%block_size, &
                                  rows=pattern%rows*entry_size(pattern), entries=both(2)%count, &
                                  row_index=both(1)%address, column_index=both(2)%address)
        if (allocated(pattern%member)) call describe_member(pattern, out, status)
        if (allocated(pattern%ghosts)) then
            out%desc%local_indices = 1
            out%desc%ghost_count = size(pattern%ghosts, kind=c_int64_t)
            if (out%desc%ghost_count > 0) out%desc%ghosts = c_loc(pattern%ghosts)
        end if
        call describe_blocks_and_ranks(pattern, out)
    end subroutine
end module
