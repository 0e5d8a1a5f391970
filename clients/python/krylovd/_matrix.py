"""A matrix that stays on the daemon."""

import ctypes
import functools
import weakref
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _abi
from ._arrays import Arrays, SparseMatrix, as_integers, as_values, from_scipy, keeps_data_order
from ._connection import Connection
from ._errors import InputError
from ._library import Option, check, encode_options, library
from ._results import Measurement, Result, read, read_result

_FORMATS = {"csr": _abi.KD_CSR, "bsr": _abi.KD_BSR, "coo": _abi.KD_COO}


def _value_type(array: NDArray[Any]) -> int:
    return _abi.KD_FP32 if array.dtype == np.float32 else _abi.KD_FP64


def _describe(arrays: Arrays, block_size: int | None) -> _abi.kd_matrix_desc:
    if arrays.format == "bsr" and block_size not in (None, arrays.entry_size):
        raise InputError(f"block_size is {block_size}, but the matrix is stored in blocks of {arrays.entry_size}")
    numbers = {
        "rows": arrays.rows,
        "index_base": arrays.index_base,
        "block_size": arrays.entry_size if block_size is None else block_size,
    }
    desc = _abi.kd_matrix_desc(
        struct_size=ctypes.sizeof(_abi.kd_matrix_desc),
        format=_FORMATS[arrays.format],
        index_type=_abi.KD_INT32 if arrays.column_index.dtype == np.int32 else _abi.KD_INT64,
        value_type=_value_type(arrays.values),
        block_layout=_abi.KD_COLUMN_MAJOR if arrays.column_major else _abi.KD_ROW_MAJOR,
        entries=arrays.column_index.size,
        row_index=arrays.row_index.ctypes.data,
        column_index=arrays.column_index.ctypes.data,
        values=arrays.values.ctypes.data,
        **numbers,
    )
    for name, number in numbers.items():
        if getattr(desc, name) != number:  # ctypes drops the high bits without a word
            raise InputError(f"{name} cannot be {number}")
    return desc


def _pattern(arrays: Arrays) -> tuple[Any, ...]:
    return arrays.format, arrays.rows, arrays.entry_size, arrays.row_index, arrays.column_index


class Matrix:
    """Made by Client.matrix(). It is released by release(), the end of a `with` block, or the end of its client."""

    def __init__(
        self,
        connection: Connection,
        matrix: SparseMatrix | Arrays,
        block_size: int | None,
        block_sizes: ArrayLike | None,
        row_ranges: ArrayLike | None,
        options: bytes,
    ) -> None:
        arrays = matrix if isinstance(matrix, Arrays) else from_scipy(matrix)
        desc = _describe(arrays, block_size)
        if block_sizes is not None:
            sizes = as_integers(block_sizes, "block_sizes", np.int32)
            desc.variable_block_count, desc.variable_block_sizes = sizes.size, sizes.ctypes.data
        if row_ranges is not None:
            ranges = as_integers(row_ranges, "row_ranges", np.int64)
            desc.row_range_count, desc.row_ranges = ranges.size - 1, ranges.ctypes.data

        self.rows = arrays.rows
        self._connection = connection
        self._dtype = arrays.values.dtype
        # A copy, since SciPy sorts indices in place as a side effect of many operations.
        self._pattern = None if isinstance(matrix, Arrays) else tuple(map(np.copy, _pattern(arrays)))
        self._takes_bare_values = isinstance(matrix, Arrays) or keeps_data_order(matrix)
        self._handle = ctypes.c_void_p()
        release = functools.partial(library().kd_matrix_release, ctypes.byref(self._handle))
        self._release = weakref.finalize(self, connection.release_later, release)
        with connection.call() as client:
            check(library().kd_matrix_create(client, desc, options, ctypes.byref(self._handle)))

    def __enter__(self) -> "Matrix":
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: TracebackType | None) -> None:
        self.release()

    def release(self) -> None:
        """Frees the matrix on the daemon."""
        self._release()
        self._connection.release_now()

    def _live_handle(self) -> ctypes.c_void_p:
        if not self._handle:
            raise InputError("the matrix has been released")
        return self._handle

    def _new_values(self, values: SparseMatrix | ArrayLike) -> NDArray[Any]:
        if not hasattr(values, "tocoo"):
            if not self._takes_bare_values:
                raise InputError("this matrix's format has no order of values: update it with a whole matrix")
            return as_values(values, "values")
        if self._pattern is None:
            raise InputError("this matrix was made from krylovd.Arrays: update it with an array of values")
        arrays = from_scipy(values)
        if not all(map(np.array_equal, _pattern(arrays), self._pattern)):
            raise InputError("the new matrix differs from the uploaded one in its format, pattern or order of entries")
        return arrays.values

    def update(self, values: SparseMatrix | ArrayLike) -> None:
        """Replaces the values, given in the order of the upload or as a SciPy matrix of the same pattern."""
        array = self._new_values(values)
        if not np.can_cast(array.dtype, self._dtype):
            raise InputError(f"the matrix was uploaded as {self._dtype}, so {array.dtype} values would be rounded")
        array = np.ascontiguousarray(array, dtype=self._dtype)
        with self._connection.call():
            check(library().kd_matrix_update(self._live_handle(), array.ctypes.data, array.size))

    def _vectors(self, values: ArrayLike, name: str) -> NDArray[Any]:
        array = as_values(values, name)
        if array.ndim not in (1, 2) or array.shape[0] != self.rows or array.shape[1:] == (0,):
            raise InputError(f"{name} must be of shape ({self.rows},) or ({self.rows}, columns), not {array.shape}")
        return np.asfortranarray(array)

    def solve(
        self,
        b: ArrayLike,
        *,
        guess: ArrayLike | None = None,
        preconditioner_source: "Matrix | None" = None,
        **options: Option,
    ) -> Result:
        """Solves for a vector b, or for each column of b. x has the shape and the precision of b."""
        rhs = self._vectors(b, "b")
        x = np.empty_like(rhs)
        desc = _abi.kd_solve_desc(
            struct_size=ctypes.sizeof(_abi.kd_solve_desc),
            value_type=_value_type(rhs),
            columns=rhs.shape[1] if rhs.ndim == 2 else 1,
            b=rhs.ctypes.data,
            x=x.ctypes.data,
        )
        if guess is not None:
            start = self._vectors(guess, "guess")
            if start.shape != rhs.shape:
                raise InputError(f"guess is of shape {start.shape}, but b is of shape {rhs.shape}")
            x[...] = start
            desc.guess = desc.x
        if preconditioner_source and preconditioner_source._connection is not self._connection:
            raise InputError("preconditioner_source belongs to another client")

        report = ctypes.POINTER(_abi.kd_report)()
        with self._connection.call():
            if preconditioner_source:
                desc.preconditioner_source = preconditioner_source._live_handle()
            try:
                check(library().kd_solve_with(self._live_handle(), desc, encode_options(options), ctypes.byref(report)))
                return read_result(report.contents, x)
            finally:
                library().kd_report_free(ctypes.byref(report))

    def measure(self, **options: Option) -> dict[str, Measurement]:
        """Times the kernels that a solve with these options would run."""
        found = ctypes.POINTER(_abi.kd_measurements)()
        with self._connection.call():
            try:
                check(library().kd_measure(self._live_handle(), encode_options(options), ctypes.byref(found)))
                items = [read(Measurement, item.contents) for item in found.contents.items[: found.contents.count]]
                return {item.name: item for item in items}
            finally:
                library().kd_measurements_free(ctypes.byref(found))
