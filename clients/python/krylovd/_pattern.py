"""The sparsity pattern of an upload, which puts the values of an update in the upload's order."""

import contextlib
import dataclasses
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _bulk
from ._arrays import Arrays, DenseEntries, Member, as_values, check_blocks, entries_of, is_matrix
from ._errors import InputError

# Those whose values are uploaded in the order of their `data`.
_ORDERED_FORMATS = ("arrays", "csr", "csc", "bsr", "coo")


@dataclasses.dataclass(frozen=True, eq=False)
class _Indices:
    """Arrays without their values."""

    layout: tuple[str, int, int, bool]  # format, entry_size, index_base, column_major
    row_index: NDArray[Any]
    column_index: NDArray[Any]

    @classmethod
    def of(cls, arrays: Arrays) -> "_Indices":
        layout = arrays.format, arrays.entry_size, arrays.index_base, arrays.column_major
        return cls(layout, arrays.row_index, arrays.column_index)

    def copy(self) -> "_Indices":
        return _Indices(self.layout, self.row_index.copy(), self.column_index.copy())

    def equals(self, other: "_Indices") -> bool:
        return (
            self.layout == other.layout
            and _bulk.equal(self.row_index, other.row_index)
            and _bulk.equal(self.column_index, other.column_index)
        )

    def has_sorted_rows(self) -> bool:
        """Whether the columns rise within each compressed row."""
        falls = np.flatnonzero(self.column_index[1:] <= self.column_index[:-1]) + 1
        return bool(np.isin(falls, self.row_index - self.layout[2]).all())

    def coordinates(self, first_row: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The global row and column of each value, from 0. Compressed rows start at `first_row`."""
        form, side, base, column_major = self.layout
        column = self.column_index.astype(np.int64) - base
        if form == "coo":
            return self.row_index.astype(np.int64) - base, column
        lengths = np.diff(self.row_index)
        if self.row_index[0] != base or (lengths < 0).any() or lengths.sum() != column.size:
            raise InputError(f"row_start must rise from {base} to {base + column.size}")
        row = np.repeat(np.arange(lengths.size, dtype=np.int64), lengths)
        slow, fast = np.divmod(np.arange(side * side), side)
        down, across = (fast, slow) if column_major else (slow, fast)
        return (first_row + side * row[:, None] + down).ravel(), (side * column[:, None] + across).ravel()


def rebased(arrays: Arrays, index_base: int) -> Arrays:
    """The same values in the same order, as scalar entries that count from this base."""
    row, column = _Indices.of(arrays).coordinates(0)
    return Arrays("coo", arrays.rows, row + index_base, column + index_base, arrays.values, index_base=index_base)


class OutsidePatternError(InputError):
    """New values have a nonzero where the upload has no entry."""


class Pattern:
    """Of `source`, a SciPy matrix or Arrays, which was uploaded as `arrays`. A member's `shape` is that of its rows."""

    def __init__(self, source: Any, arrays: Arrays, shape: tuple[int, int], member: Member | None = None) -> None:
        self._shape, self._member, self._count = shape, member, arrays.values.size
        self._global_shape = (shape[1], shape[1]) if member else shape
        self._first_row = member.offset if member else 0
        self._uploaded = _Indices.of(arrays)
        self._last_match: tuple[_Indices, NDArray[np.intp]] | None = None
        self._source_format = "arrays" if isinstance(source, Arrays) else source.format
        if isinstance(source, DenseEntries):
            self._source_format = "dense"
        self._is_sorted_coo = arrays.format == "coo" and getattr(source, "has_canonical_format", False)
        # The caller chose the order of Arrays and of COO, and may pass a temporary, so those are kept alive.
        is_kept = self._source_format in ("arrays", "coo") and not self._is_sorted_coo
        self._source: Callable[[], Any] = (lambda: source) if is_kept else weakref.ref(source)

    @contextlib.contextmanager
    def copying(self) -> Iterator[None]:
        """Takes its own copy of the indices, since SciPy sorts and prunes them in place as a side effect of many calls.

        A large copy runs beside the upload in the `with` block, and stops if that is refused.
        """
        given, refused = self._uploaded, threading.Event()
        own = self._uploaded = _Indices(given.layout, np.empty_like(given.row_index), np.empty_like(given.column_index))

        def copy() -> None:
            for source, target in ((given.row_index, own.row_index), (given.column_index, own.column_index)):
                _bulk.copy(target, source, lambda: not refused.is_set())

        thread = threading.Thread(target=copy)
        if given.row_index.nbytes + given.column_index.nbytes > _bulk.CHUNK_BYTES:
            thread.start()
        else:
            copy()
        try:
            yield
        except BaseException:
            refused.set()
            raise
        finally:
            if thread.is_alive():
                thread.join()

    @functools.cached_property
    def _was_sorted(self) -> bool:
        return self._is_sorted_coo if self._uploaded.layout[0] == "coo" else self._uploaded.has_sorted_rows()

    def as_matrix(self, values: Any) -> Any:
        """Takes a two-dimensional array for a dense matrix, unless it could as well list the entries."""
        if is_matrix(values) or np.shape(values) != self._shape:
            return values
        may_be_list = self._source_format in _ORDERED_FORMATS and np.size(values) == self._count
        return values if may_be_list else DenseEntries(values)

    def in_upload_order(self, values: Any) -> NDArray[Any]:
        """From a matrix, by position; or from an array that is in that order already."""
        values = self.as_matrix(values)
        return self._match(self._entries(values)) if is_matrix(values) else self._check_order(values)

    def _entries(self, matrix: Any) -> Arrays:
        if isinstance(matrix, Arrays):
            rows = (self._global_shape if matrix.format == "coo" else self._shape)[0]
            if matrix.rows != rows:
                raise InputError(f"the new {matrix.format} arrays must be for {rows} rows, not {matrix.rows}")
            return matrix
        if matrix.shape != self._shape:
            raise InputError(f"the new matrix must be of shape {self._shape}, not {matrix.shape}")
        return entries_of(matrix, self._member)

    def check_gpu_values(self, shape: tuple[int, ...]) -> None:
        """Comparing the indices would take half as long as a solve, and SciPy does not reorder sorted ones."""
        self._check_order(np.broadcast_to(0.0, shape), trusts_sorted=True)

    def _check_order(self, values: Any, *, trusts_sorted: bool = False) -> NDArray[Any]:
        if self._source_format not in _ORDERED_FORMATS:
            raise InputError(f"a {self._source_format} matrix has no order of values: update it with a whole matrix")
        array = as_values(values, "values")
        if array.shape == self._shape and min(array.shape) > 1:
            raise InputError(
                f"values of shape {array.shape} may be a dense matrix or a list of entries: "
                "pass scipy.sparse.csr_matrix(values) for the first, or values.ravel() for the second"
            )
        check_blocks(array, self._uploaded.layout[1])
        if not (trusts_sorted and self._was_sorted) and (cause := self._ambiguity(array.size)):
            raise InputError(
                f"{cause}, so the order of these values is ambiguous: pass the whole matrix to update(), or call "
                "sum_duplicates() before the upload"
            )
        return array

    def _ambiguity(self, count: int) -> str | None:
        """Why an array of that many values might not be in the order of the upload."""
        source = self._source()
        if source is None:
            return None if self._was_sorted else "the uploaded matrix had unsorted or repeated entries and is gone"
        # SciPy shortens a COO matrix into new arrays, so values of the old length still have the old order.
        if self._source_format == "coo" and count == self._count != source.nnz:
            return None
        if self._uploaded.equals(_Indices.of(self._entries(source))):
            return None
        return "the uploaded matrix has been sorted or changed in place, as by SciPy's abs(), norm() or spsolve()"

    def _keys(self, indices: _Indices) -> NDArray[np.intp]:
        """row * columns + column, or -1 outside the matrix."""
        row, column = indices.coordinates(self._first_row)
        rows, columns = self._global_shape
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        return np.where(inside, np.ravel_multi_index((row, column), self._global_shape, mode="clip"), -1)

    def _slots(self, indices: _Indices) -> NDArray[np.intp]:
        """For each value, the index of an uploaded value at the same position, or their count if there is none."""
        if not (self._last_match and self._last_match[0].equals(indices)):
            uploaded, keys = self._keys(self._uploaded), self._keys(indices)
            order = np.append(np.argsort(uploaded, kind="stable"), self._count)
            slots = order[np.searchsorted(uploaded[order[:-1]], keys)]
            slots[np.append(uploaded, -1)[slots] != keys] = self._count
            self._last_match = indices.copy(), slots
        return self._last_match[1]

    def _match(self, arrays: Arrays) -> NDArray[Any]:
        indices, values = _Indices.of(arrays), arrays.values
        if self._uploaded.equals(indices):
            return values
        slots = self._slots(indices)
        outside = np.flatnonzero((slots == self._count) & (values != 0))
        if outside.size:
            coordinates = indices.coordinates(self._first_row)
            row, column = (each[outside[0]] + arrays.index_base for each in coordinates)
            is_in_matrix = self._keys(indices)[outside[0]] >= 0
            raise (OutsidePatternError if is_in_matrix else InputError)(
                f"the new matrix has {values[outside[0]]} in row {row}, column {column}, outside the uploaded pattern: "
                "upload it anew, or store a zero there in the first upload"
            )
        placed = np.zeros(self._count + 1, values.dtype)
        placed.real = np.bincount(slots, values.real, placed.size)
        if values.dtype.kind == "c":
            placed.imag = np.bincount(slots, values.imag, placed.size)
        return placed[:-1]
