"""A matrix as the arrays that the C library reads. It cannot see where they end, so their lengths are checked here."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InputError

Format = Literal["csr", "bsr", "coo"]


class SparseMatrix(Protocol):
    """Any SciPy sparse matrix or array."""

    def tocoo(self) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Member:
    """One of `count` clients that hold a matrix together. It has `rows` of the `total_rows`, from `first_row`.

    With `ghosts`, its indices are local: they count its own rows, and then the global rows in that list.
    """

    group: str
    number: int
    count: int
    first_row: int
    rows: int
    total_rows: int
    ghosts: ArrayLike | None = field(default=None, compare=False)

    def columns(self, entry_size: int = 1) -> int:
        """The scalar columns that its indices span, if each stands for `entry_size` of them."""
        return self.total_rows if self.ghosts is None else self.rows + entry_size * np.size(self.ghosts)

    @property
    def offset(self) -> int:
        """The index of its first row."""
        return self.first_row if self.ghosts is None else 0


def as_array(values: ArrayLike, name: str) -> NDArray[Any]:
    """numpy.asarray() alone would expose whatever lies under a mask, and take a sparse matrix for one object."""
    if hasattr(values, "toarray"):
        return np.asarray(values.toarray())
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries: give them values with filled()")
    return np.asarray(values)


def as_values(values: ArrayLike, name: str) -> NDArray[Any]:
    """Single precision stays as it is; all else becomes double."""
    array = as_array(values, name)
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers, not {array.dtype}")
    if array.dtype in (np.float32, np.complex64):
        return array
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def as_integers(values: ArrayLike, name: str, dtype: type[np.int32 | np.int64]) -> NDArray[Any]:
    array = as_array(values, name)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a flat array of integers, not {array.dtype} of shape {array.shape}")
    converted = np.ascontiguousarray(array, dtype=dtype)
    if not np.can_cast(array.dtype, dtype) and not np.array_equal(converted, array):
        raise InputError(f"{name} holds a number that does not fit {converted.dtype}")
    return converted


def check_blocks(values: NDArray[Any], side: int) -> None:
    """An array of shape (side, side, blocks), as Fortran has it, would be read across its blocks."""
    if side > 1 and values.ndim == 3 and values.shape[1:] != (side, side):
        raise InputError(f"values must be flat or of shape (blocks, {side}, {side}), not {values.shape}")


@dataclass(frozen=True, eq=False)
class Arrays:
    """A square matrix in the caller's own order, made by csr(), bsr() or coo()."""

    format: Format
    rows: int
    row_index: NDArray[Any]
    column_index: NDArray[Any]
    values: NDArray[Any]
    entry_size: int = 1
    index_base: int = 0
    column_major: bool = False

    def __post_init__(self) -> None:
        narrow = all(np.asarray(index).dtype == np.int32 for index in (self.row_index, self.column_index))
        for name in ("row_index", "column_index"):
            object.__setattr__(self, name, as_integers(getattr(self, name), name, np.int32 if narrow else np.int64))
        values = as_values(self.values, "values")
        check_blocks(values, self.entry_size)
        object.__setattr__(self, "values", values.ravel())
        self._check_lengths()

    def _check_lengths(self) -> None:
        entries = self.column_index.size
        if self.entry_size < 1 or self.rows < 0:
            raise InputError(f"a matrix cannot have {self.rows} rows in blocks of size {self.entry_size}")
        row_indices = entries if self.format == "coo" else self.rows // self.entry_size + 1
        if self.row_index.size != row_indices:
            raise InputError(f"row_index has {self.row_index.size} numbers, but this matrix needs {row_indices}")
        if self.values.size != entries * self.entry_size**2:
            raise InputError(
                f"there are {self.values.size} values, but {entries} column indices need {entries * self.entry_size**2}"
            )


AnyMatrix: TypeAlias = SparseMatrix | Arrays | ArrayLike


def csr(row_start: ArrayLike, column: ArrayLike, values: ArrayLike, *, index_base: int = 0) -> Arrays:
    """Compressed rows. They may be unsorted, and duplicates are summed."""
    starts = np.asanyarray(row_start)
    return Arrays("csr", starts.size - 1, starts, np.asanyarray(column), np.asanyarray(values), index_base=index_base)


def bsr(
    row_start: ArrayLike,
    column: ArrayLike,
    values: ArrayLike,
    block_size: int,
    *,
    index_base: int = 0,
    column_major: bool = False,
) -> Arrays:
    """Compressed rows of square blocks. The indices count blocks, and `values` holds one block after another."""
    starts = np.asanyarray(row_start)
    rows = (starts.size - 1) * block_size
    return Arrays(
        "bsr", rows, starts, np.asanyarray(column), np.asanyarray(values), block_size, index_base, column_major
    )


def coo(rows: int, row: ArrayLike, column: ArrayLike, values: ArrayLike, *, index_base: int = 0) -> Arrays:
    """Entries in any order. Duplicates are summed."""
    return Arrays("coo", rows, np.asanyarray(row), np.asanyarray(column), np.asanyarray(values), index_base=index_base)


def _entry_size(matrix: Any) -> int:
    return int(matrix.blocksize[0]) if matrix.format == "bsr" and matrix.blocksize[0] == matrix.blocksize[1] else 1


class DenseEntries:
    """A dense matrix's nonzeros, with those attributes of SciPy's CSR that are read here."""

    format = "csr"

    def __init__(self, matrix: ArrayLike) -> None:
        array = as_array(matrix, "the matrix")
        if array.ndim != 2:
            given = f"of shape {array.shape}" if array.ndim else type(matrix).__name__
            raise InputError(f"the matrix must be sparse, krylovd.Arrays or a two-dimensional array, not {given}")
        array = as_values(array, "the matrix")
        row, self.indices = np.nonzero(array)
        self.shape, self.nnz, self.data = array.shape, row.size, array[row, self.indices]
        self.indptr = np.searchsorted(row, np.arange(len(array) + 1))


def is_matrix(values: object) -> bool:
    return isinstance(values, Arrays | DenseEntries) or hasattr(values, "tocoo")


def from_scipy(matrix: Any, member: Member | None) -> Arrays:
    if member:
        shape = member.rows, member.columns(_entry_size(matrix))
        if matrix.shape != shape:
            raise InputError(f"this member's rows have the shape {shape}, not {matrix.shape}")
    elif len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"the matrix must be square, not of shape {matrix.shape}")
    return entries_of(matrix, member)


def entries_of(matrix: Any, member: Member | None = None) -> Arrays:
    """The entries of a SciPy sparse matrix of any shape."""
    if matrix.format == "csr":
        return csr(matrix.indptr, matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz])
    if matrix.format == "bsr" and matrix.blocksize[0] == matrix.blocksize[1]:
        blocks = matrix.indptr[-1]
        return bsr(matrix.indptr, matrix.indices[:blocks], matrix.data[:blocks], matrix.blocksize[0])
    entries = matrix.tocoo(copy=False)
    row = entries.row.astype(np.int64) + member.offset if member else entries.row
    return coo(matrix.shape[1] if member else matrix.shape[0], row, entries.col, entries.data)
