"""Dense matrices that stay on the daemon, and products."""

import ctypes
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _abi
from ._arrays import SparseMatrix, as_values, entries_of, is_matrix
from ._connection import Connection
from ._errors import InputError
from ._library import Option, check, encode_options, library
from ._pattern import Pattern
from ._request import Request
from ._resident import Resident
from ._results import MatrixInfo, Result, read_result, with_report
from ._upload import Upload, filled, value_type


def _layout_of(array: NDArray[Any]) -> tuple[int, int] | None:
    """The layout and the leading dimension of a two-dimensional array, if it has them."""
    for layout, along, across in ((_abi.KD_ROW_MAJOR, 1, 0), (_abi.KD_COLUMN_MAJOR, 0, 1)):
        leading, rest = divmod(array.strides[across], array.itemsize)
        if array.shape[across] == 1:
            leading, rest = array.shape[along], 0
        if (array.shape[along] == 1 or array.strides[along] == array.itemsize) and leading >= array.shape[along]:
            return None if rest else (layout, leading)
    return None


def _describe(array: NDArray[Any], name: str, *, written: bool = False) -> ctypes.Structure:
    """A vector is one column. An array that is only read is copied if the library cannot follow its strides."""
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} must be a vector or a matrix, and not empty; its shape is {array.shape}")
    matrix = array[:, np.newaxis] if array.ndim == 1 else array
    placed = _layout_of(matrix)
    if written and not (placed and array.flags.writeable):
        raise InputError(f"{name} must be writeable, with contiguous rows or columns")
    layout, leading = placed or (_abi.KD_ROW_MAJOR, 0)
    return filled(
        _abi.kd_dense_desc,
        value_type=value_type(matrix),
        layout=layout,
        rows=matrix.shape[0],
        columns=matrix.shape[1],
        leading_dimension=leading,
        values=matrix if placed else np.ascontiguousarray(matrix),
    )


def _converted(values: ArrayLike, dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    array = as_values(values, name)
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise InputError(f"{name} is complex, but the matrix is real")
    if array.size and not np.can_cast(array.dtype, dtype):
        largest = np.atleast_1d(np.abs(array).max(axis=0 if array.ndim == 2 else None))
        for column in np.flatnonzero((largest > 0) & (largest < np.finfo(dtype).tiny))[:1]:
            raise InputError(
                f"column {column} of {name} is at most {largest[column]:.1e}, too small for the matrix's {dtype}: "
                "scale it, or upload the matrix in double precision"
            )
    with np.errstate(over="ignore"):  # the daemon names what has become infinite
        return array.astype(dtype, copy=False)


class Multiplier(Resident):
    """A resident matrix that can be the left side of a product."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    _transposed = False  # by the options of its creation
    _pattern: Pattern | None = None  # of a sparse matrix that was uploaded through this object

    def _adopt(self, info: MatrixInfo) -> None:
        self.shape, self.dtype = (info.rows, info.columns), info.dtype
        self._transposed = transposes(options_of(info))

    def _in_upload_order(self, values: Any) -> NDArray[Any]:
        self._connection.await_writers(values)
        if self._pattern:
            return self._pattern.in_upload_order(values)
        if is_matrix(values):
            raise InputError("an operator, or a matrix that was opened, cannot be changed by update()")
        return as_values(values, "values")  # the daemon says why it takes none

    def _operand(
        self, b: "ArrayLike | DenseMatrix", name: str, out: object = None
    ) -> tuple[ctypes.Structure, tuple[int, ...]]:
        """Its description, and its shape beyond the rows."""
        if isinstance(b, DenseMatrix):
            return filled(_abi.kd_dense_desc, resident=self._handle_of(b, name)), b.shape[1:]
        self._connection.await_writers(b)
        array = _converted(b, self.dtype, name)
        if isinstance(out, np.ndarray) and np.may_share_memory(array, out):
            array = array.copy("K")  # in shared memory, the daemon would write it while it reads it
        return _describe(array, name), array.shape[1:]

    def _result(self, out: NDArray[Any] | None, shape: tuple[int, ...]) -> tuple[ctypes.Structure, NDArray[Any]]:
        array = np.empty(shape, self.dtype, order="F") if out is None else out
        if not isinstance(array, np.ndarray) or array.dtype != self.dtype:
            raise InputError(f"out must be an array of {self.dtype}")
        return _describe(array, "out", written=True), array

    def _prepare_product(
        self, b: Any, alpha: float, beta: float, out: Any, options: Mapping[str, Option]
    ) -> tuple[tuple[Any, ...], Any]:
        if np.iscomplexobj(alpha) or np.iscomplexobj(beta):
            raise InputError("alpha and beta must be real")
        if beta != 0 and out is None:
            raise InputError("beta multiplies the old values of out, which is missing")
        right, columns = self._operand(b, "B", out)
        if isinstance(out, DenseMatrix):
            result = self._operand(out, "C")[0]
        else:
            result, out = self._result(out, (self.shape[transposes(options, self._transposed)], *columns))
        return (alpha, self._live_handle(), right, beta, result, encode_options(options)), out

    def multiply(
        self,
        b: "ArrayLike | DenseMatrix",
        *,
        alpha: float = 1,
        beta: float = 0,
        out: "NDArray[Any] | DenseMatrix | None" = None,
        **options: Option,
    ) -> Any:
        """Returns out = alpha A b + beta out, in the matrix's type. b and out may be resident; b may be a vector."""
        arguments, product = self._prepare_product(b, alpha, beta, out, options)
        with self._connection.call():
            check(library().kd_multiply(*arguments, None))
        return product

    def submit_multiply(
        self,
        b: "ArrayLike | DenseMatrix",
        *,
        alpha: float = 1,
        beta: float = 0,
        out: "NDArray[Any] | DenseMatrix | None" = None,
        **options: Option,
    ) -> Request[Any]:
        """As multiply(), in the background."""
        arguments, product = self._prepare_product(self._snapshot(b), alpha, beta, out, options)
        submit = functools.partial(library().kd_submit_multiply, *arguments)
        return self._request(submit, lambda _report: product, arguments, [b], out)

    def __matmul__(self, b: "ArrayLike | DenseMatrix") -> Any:
        return self.multiply(b)


def options_of(info: MatrixInfo) -> dict[str, str]:
    return dict(re.findall(r"([^\s,=]+)=([^\s,]*)", info.options))


def transposes(options: Mapping[str, Option], default: bool = False) -> bool:
    value = options.get("transpose")
    return default if value is None else str(value).lower() in ("true", "yes", "on", "1")


class DenseMatrix(Multiplier):
    """Made by Client.dense() or Client.dense_zeros(). Arrays that meet it are converted to its dtype."""

    def __init__(
        self, connection: Connection, desc: ctypes.Structure, dtype: np.dtype[Any], options: Mapping[str, Option]
    ) -> None:
        super().__init__(connection)
        self.shape, self.dtype, self._transposed = (desc.rows, desc.columns), dtype, transposes(options)
        with connection.call() as client:
            check(library().kd_dense_create(client, desc, encode_options(options), ctypes.byref(self._handle)))

    def update(self, values: ArrayLike) -> None:
        """Replaces the values. The next solve factors them."""
        self._change(library().kd_dense_update, self._operand(values, "the array")[0])

    def submit_update(self, values: ArrayLike) -> Request[None]:
        """As update(), in the background."""
        desc = self._operand(self._snapshot(values), "the array")[0]
        return self._submit_change(library().kd_submit_dense_update, desc, inputs=[values])

    def download(self, out: NDArray[Any] | None = None, order: Literal["C", "F"] = "F") -> NDArray[Any]:
        """Returns the values, in `out` if it is given."""
        desc, array = self._result(np.empty(self.shape, self.dtype, order) if out is None else out, self.shape)
        self._change(library().kd_dense_download, desc)
        return array

    def factor(self, **options: Option) -> None:
        """Factors now rather than in the first solve: a square matrix by LU, any other by QR."""
        self._change(library().kd_dense_factor, encode_options(options), None)

    def _prepare_solve(
        self, b: Any, out: NDArray[Any] | None, must_converge: bool, options: Mapping[str, Option]
    ) -> tuple[tuple[Any, ...], Callable[[Any], Result]]:
        right, columns = self._operand(b, "b", out)
        solution, x = self._result(out, (self.shape[1], *columns))
        arguments = self._live_handle(), right, solution, encode_options(options)
        return arguments, functools.partial(read_result, x, must_converge)

    def _solve(
        self, function: Any, b: Any, out: NDArray[Any] | None, must_converge: bool, options: Mapping[str, Option]
    ) -> Result:
        arguments, reader = self._prepare_solve(b, out, must_converge, options)
        with self._connection.call():
            return with_report(functools.partial(function, *arguments), reader)

    def _submit(
        self, function: Any, b: Any, out: NDArray[Any] | None, must_converge: bool, options: Mapping[str, Option]
    ) -> Request[Result]:
        arguments, reader = self._prepare_solve(self._snapshot(b), out, must_converge, options)
        return self._request(functools.partial(function, *arguments), reader, arguments, [b], out)

    def solve(
        self, b: "ArrayLike | DenseMatrix", *, out: NDArray[Any] | None = None, check: bool = True, **options: Option
    ) -> Result:
        """Solves by LU for a vector b, or for each column of b."""
        return self._solve(library().kd_dense_solve, b, out, check, options)

    def submit_solve(
        self, b: "ArrayLike | DenseMatrix", *, out: NDArray[Any] | None = None, check: bool = True, **options: Option
    ) -> Request[Result]:
        """As solve(), in the background."""
        return self._submit(library().kd_submit_dense_solve, b, out, check, options)

    def lstsq(
        self, b: "ArrayLike | DenseMatrix", *, out: NDArray[Any] | None = None, check: bool = True, **options: Option
    ) -> Result:
        """Least squares by QR. The result's columns have the residual norms."""
        return self._solve(library().kd_least_squares, b, out, check, options)

    def submit_lstsq(
        self, b: "ArrayLike | DenseMatrix", *, out: NDArray[Any] | None = None, check: bool = True, **options: Option
    ) -> Request[Result]:
        """As lstsq(), in the background."""
        return self._submit(library().kd_submit_least_squares, b, out, check, options)


def upload_dense(connection: Connection, values: ArrayLike, options: Mapping[str, Option]) -> DenseMatrix:
    if hasattr(values, "tocoo"):
        raise InputError("the matrix is sparse: pass its toarray() to solve with it, or give it to rectangular()")
    array = as_values(values, "the matrix")
    return DenseMatrix(connection, _describe(array, "the matrix"), array.dtype, options)


def dense_zeros(
    connection: Connection, shape: tuple[int, int], like: NDArray[Any], options: Mapping[str, Option]
) -> DenseMatrix:
    rows, columns = shape
    desc = filled(_abi.kd_dense_desc, value_type=value_type(like), rows=rows, columns=columns)
    return DenseMatrix(connection, desc, like.dtype, options)


class RectangularMatrix(Multiplier):
    """A sparse matrix of any shape, for products. Made by Client.rectangular()."""

    def __init__(self, connection: Connection, matrix: Any, options: Mapping[str, Option]) -> None:
        super().__init__(connection)
        if not hasattr(matrix, "tocoo") or len(matrix.shape) != 2:
            raise InputError(f"the matrix must be a two-dimensional SciPy sparse one, not {type(matrix).__name__}")
        arrays = entries_of(matrix)
        self.shape, self.dtype = matrix.shape, arrays.values.dtype
        desc = Upload(arrays, None, None, None, None, options).describe(arrays)
        handle = ctypes.byref(self._handle)
        self._pattern = Pattern(matrix, arrays, self.shape)
        with self._pattern.copying(), connection.call() as client:
            check(library().kd_rectangular_create(client, desc, self.shape[1], encode_options(options), handle))

    def update(self, values: SparseMatrix | ArrayLike) -> None:
        """Replaces the values, as Matrix.update() does."""
        array = np.ascontiguousarray(_converted(self._in_upload_order(values).ravel(), self.dtype, "values"))
        self._change(library().kd_matrix_update, array.ctypes, array.size)
