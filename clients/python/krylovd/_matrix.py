"""A matrix that stays on the daemon."""

import contextlib
import copy
import ctypes
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _abi
from ._arrays import AnyMatrix, SparseMatrix, as_values
from ._attachments import Attachments
from ._connection import Connection
from ._dense import Multiplier, options_of, transposes
from ._device import DeviceArray, copy_on_gpu, is_on_gpu, solve_arrays
from ._errors import Error, InputError
from ._jobs import Job
from ._library import Option, c_string, check, encode_options, library
from ._linear_operators import linear_operator
from ._parts import read_joined, split_parts
from ._pattern import OutsidePatternError, Pattern, rebased
from ._request import Request
from ._resident import nothing
from ._results import Dump, MatrixInfo, Measurement, Result, read, read_dump, read_result, with_report
from ._upload import Upload, as_labels, as_points, describe_member, filled, value_type
from ._wells import Well, describe_wells

_Arguments = ParamSpec("_Arguments")
_Outcome = TypeVar("_Outcome", bound=Request[None] | None)
_Method = Callable[Concatenate["Matrix", _Arguments], _Outcome]


def _attaches(what: str) -> Callable[[_Method[_Arguments, _Outcome]], _Method[_Arguments, _Outcome]]:
    """Records the call with copies of its arguments, to repeat it when a new pattern is uploaded."""

    def decorate(method: _Method[_Arguments, _Outcome]) -> _Method[_Arguments, _Outcome]:
        def recorded(self: "Matrix", /, *arguments: Any, **keywords: Any) -> _Outcome:
            if what == "wells":  # any iterable
                arguments = tuple(map(list, (*arguments, *keywords.values())))
                keywords = {}
            outcome = method(self, *arguments, **keywords)
            if self._layout:
                name = what + " of the transpose" * bool(keywords.get("transpose"))
                values, named = copy.deepcopy((arguments, keywords))
                self._attachments.record(name, lambda new: method(new, *values, **named), outcome)
            return outcome

        return functools.update_wrapper(recorded, method)  # type: ignore[return-value, unused-ignore]

    return decorate


def _columns(vectors: NDArray[Any] | DeviceArray) -> int:
    return int(vectors.shape[1]) if vectors.ndim == 2 else 1


class Matrix(Multiplier):
    """Made by Client.matrix(), keep() or open()."""

    _layout: Upload | None = None  # the upload without its matrix, if another pattern may take its place

    def __init__(
        self, connection: Connection, upload: Upload, wait: bool, name: str | None = None, *, updatable: bool = True
    ) -> None:
        super().__init__(connection)
        self._member = upload.member
        client, handle = connection.resources.client, ctypes.byref(self._handle)

        with self._checking(functools.partial(library().kd_member_fail, client, describe_member(upload.member))):
            arrays = upload.arrays()
            desc, options = upload.describe(arrays, copy=not wait), encode_options(upload.options)
        self.rows = upload.member.rows if upload.member else arrays.rows
        self.shape = (self.rows, upload.member.columns(arrays.entry_size) if upload.member else self.rows)
        self.dtype, self._block_size, self._index_base = arrays.values.dtype, max(desc.block_size, 1), desc.index_base

        self.upload: Request[None] | None = None
        self._attachments = Attachments()
        if updatable and name is None and not upload.options.get("keep") and not upload.member:
            self._layout = copy.deepcopy(dataclasses.replace(upload, matrix=None))
        self._pattern = Pattern(upload.matrix, arrays, self.shape, upload.member) if updatable else None
        with self._pattern.copying() if self._pattern else contextlib.nullcontext():
            if name is not None:
                with connection.call():
                    check(library().kd_matrix_keep(client, c_string("name", name), desc, options, handle))
            elif wait:
                with connection.call():
                    check(library().kd_matrix_create(client, desc, options, handle))
            else:
                submit = functools.partial(library().kd_submit_create, client, desc, options, handle)
                self.upload = self._request(submit, nothing, desc)

    def _adopt(self, info: MatrixInfo) -> None:
        super()._adopt(info)
        self.rows, self.upload = info.rows, None
        self._block_size, self._index_base = info.block_size, 0
        self._member = None

    @contextlib.contextmanager
    def _checking(self, fail: Callable[[bytes], object] | None = None) -> Iterator[None]:
        """A member whose arguments are refused here tells its group, which would otherwise wait for it."""
        try:
            yield
        except Exception as error:
            if self._member:
                fail = fail or functools.partial(library().kd_matrix_fail, self._handle)
                with self._connection.call():
                    fail(str(error).encode(errors="replace"))
            raise

    def _check_type(self, values: NDArray[Any]) -> NDArray[Any]:
        if not np.can_cast(values.dtype, self.dtype):
            raise InputError(f"the matrix was uploaded as {self.dtype}, which cannot hold {values.dtype} values")
        return np.ascontiguousarray(values, dtype=self.dtype)

    def _upload_again(self, layout: Upload, matrix: Any) -> NDArray[Any]:
        """Returns the values. The old matrix stays in force until the new one is complete."""
        upload = dataclasses.replace(layout, matrix=matrix, block_size=None)
        given = upload.arrays()
        arrays = dataclasses.replace(given, values=self._check_type(given.values))
        if arrays.index_base != self._index_base or arrays.entry_size not in (1, self._block_size):
            arrays = rebased(arrays, self._index_base)
        upload = dataclasses.replace(layout, matrix=arrays, block_size=self._block_size)
        pattern = Pattern(matrix, given, self.shape)
        with pattern.copying():
            new = Matrix(self._connection, upload, wait=True, updatable=False)
        try:
            self._attachments.repeat_on(new)
        except Error:
            new.release()
            raise
        new._drop.detach()
        self._drop()  # frees the old one once its requests have ended
        self._own(new._handle)
        self._pattern = pattern
        return arrays.values

    def _prepare_update(self, values: Any) -> tuple[NDArray[Any], bool]:
        """The values in the upload's order, and whether the daemon has them already, with a new pattern."""
        with self._checking():
            self._live_handle()
            self._connection.await_writers(values)
            values = self._pattern.as_matrix(values) if self._pattern else values
            try:
                return self._check_type(self._in_upload_order(values)), False
            except OutsidePatternError as error:
                if not self._layout:
                    cause = "a member cannot change its group's pattern" if self._member else "a kept matrix is fixed"
                    raise InputError(f"{error} ({cause})") from None
        return self._upload_again(self._layout, values), True

    def _prepare_gpu_update(self, values: Any, *, snapshot: bool) -> tuple[DeviceArray, int]:
        with self._checking():
            self._connection.await_writers(values)
            array = DeviceArray(copy_on_gpu(values, "C") if snapshot else values, "values").packed("C")
            if self._pattern:
                self._pattern.check_gpu_values(array.shape)
            if array.dtype != self.dtype:
                raise InputError(f"the matrix was uploaded as {self.dtype}, as values on a GPU must then be")
            self._connection.use_gpu(array.device)
            return array, array.size

    def update(self, values: AnyMatrix) -> None:
        """Replaces the values: from a matrix, by position; or from an array in the order of the upload.

        A matrix with a nonzero outside the pattern is uploaded anew, with all that was attached to the old one.
        """
        if is_on_gpu(values):
            self._change(library().kd_matrix_update, *self._prepare_gpu_update(values, snapshot=False))
            return
        array, is_uploaded = self._prepare_update(values)
        if not is_uploaded:
            self._change(library().kd_matrix_update, array.ctypes, array.size)

    def submit_update(self, values: AnyMatrix) -> Request[None]:
        """As update(), in the background; but it waits for the upload of a new pattern."""
        if is_on_gpu(values):
            return self._submit_change(library().kd_submit_update, *self._prepare_gpu_update(values, snapshot=True))
        array, _ = self._prepare_update(values)
        array = self._snapshot(array) if array is values else array.copy()
        return self._submit_change(library().kd_submit_update, array.ctypes, array.size, inputs=[values])

    def _vectors(self, values: Any, name: str, *, may_be_complex: bool = False) -> NDArray[Any]:
        self._connection.await_writers(values)
        array = as_values(values, name)
        if array.ndim not in (1, 2) or array.shape[0] != self.rows or array.shape[1:] == (0,):
            raise InputError(f"{name} must be of shape ({self.rows},) or ({self.rows}, columns), not {array.shape}")
        if self.dtype.kind == "c":
            return np.asfortranarray(array, dtype=np.promote_types(array.dtype, np.complex64))
        if array.dtype.kind == "c" and not may_be_complex:
            raise InputError(f"the matrix and {name} must be both real or both complex")
        return np.asfortranarray(array)

    def _prepare_null_space(self, vectors: ArrayLike | None, constants: bool, transpose: bool) -> ctypes.Structure:
        with self._checking():
            array = None if vectors is None else self._vectors(vectors, "vectors")
            return filled(
                _abi.kd_null_space_desc,
                value_type=value_type(np.empty(0, self.dtype) if array is None else array),
                constants=bool(constants),
                transposed=bool(transpose),
                count=0 if array is None else _columns(array),
                vectors=array,
            )

    @_attaches("null space")
    def set_null_space(
        self, vectors: ArrayLike | None = None, *, constants: bool = False, transpose: bool = False
    ) -> None:
        """Declares a vector, or columns, that span the null space of the matrix or of its transpose.

        constants=True adds the vector of ones. With neither, the declaration is withdrawn.
        """
        self._change(library().kd_matrix_set_null_space, self._prepare_null_space(vectors, constants, transpose))

    @_attaches("null space")
    def submit_null_space(
        self, vectors: ArrayLike | None = None, *, constants: bool = False, transpose: bool = False
    ) -> Request[None]:
        """As set_null_space(), in the background."""
        desc = self._prepare_null_space(self._snapshot(vectors), constants, transpose)
        return self._submit_change(library().kd_submit_null_space, desc, inputs=[vectors])

    @_attaches("near null space")
    def set_near_null_space(self, vectors: ArrayLike | None) -> None:
        """Replaces the columns that the matrix maps to almost nothing, for multigrid. None withdraws them."""
        self._change(library().kd_matrix_set_near_null_space, self._prepare_null_space(vectors, False, False))

    @_attaches("near null space")
    def submit_near_null_space(self, vectors: ArrayLike | None) -> Request[None]:
        """As set_near_null_space(), in the background."""
        desc = self._prepare_null_space(self._snapshot(vectors), False, False)
        return self._submit_change(library().kd_submit_near_null_space, desc, inputs=[vectors])

    def _prepare_coordinates(self, coordinates: ArrayLike | None) -> tuple[ctypes.Array[ctypes.c_double], int, int]:
        with self._checking():
            self._connection.await_writers(coordinates)
            points = as_points(coordinates)
            return (ctypes.c_double * points.size).from_buffer(points.ravel().data), len(points), points.shape[1]

    @_attaches("near null space")
    def set_coordinates(self, coordinates: ArrayLike | None) -> None:
        """Replaces the near null space by rigid-body modes, from a point for each row or each node."""
        self._change(library().kd_matrix_set_coordinates, *self._prepare_coordinates(coordinates))

    @_attaches("near null space")
    def submit_coordinates(self, coordinates: ArrayLike | None) -> Request[None]:
        """As set_coordinates(), in the background."""
        return self._submit_change(library().kd_submit_coordinates, *self._prepare_coordinates(coordinates))

    def _prepare_wells(self, wells: Iterable[Well]) -> ctypes.Structure:
        with self._checking():
            return describe_wells(wells, self._block_size, self._index_base)

    @_attaches("wells")
    def set_wells(self, wells: Iterable[Well]) -> None:
        """Replaces all wells: solves then use A - B^T inv(D) C for A."""
        self._change(library().kd_matrix_set_wells, self._prepare_wells(wells))

    @_attaches("wells")
    def submit_wells(self, wells: Iterable[Well]) -> Request[None]:
        """As set_wells(), in the background."""
        return self._submit_change(library().kd_submit_wells, self._prepare_wells(wells))

    def _prepare_cpr_weights(self, weights: ArrayLike | None) -> ctypes.Structure:
        with self._checking():
            if weights is None:
                return filled(_abi.kd_cpr_weights_desc)
            self._connection.await_writers(weights)
            array = np.ascontiguousarray(as_values(weights, "weights"))
            if array.shape not in ((self.rows,), (self.rows // self._block_size, self._block_size)):
                raise InputError(f"weights must be of shape ({self.rows},) or (cells, block size), not {array.shape}")
            return filled(_abi.kd_cpr_weights_desc, value_type=value_type(array), count=array.size, weights=array)

    @_attaches("weights")
    def set_cpr_weights(self, weights: ArrayLike | None) -> None:
        """Replaces the weight of each row in the pressure equations of pc="cpr". With None, CPR finds its own."""
        self._change(library().kd_matrix_set_cpr_weights, self._prepare_cpr_weights(weights))

    @_attaches("weights")
    def submit_cpr_weights(self, weights: ArrayLike | None) -> Request[None]:
        """As set_cpr_weights(), in the background."""
        desc = self._prepare_cpr_weights(self._snapshot(weights))
        return self._submit_change(library().kd_submit_cpr_weights, desc, inputs=[weights])

    def _prepare_fields(self, labels: ArrayLike | None) -> tuple[ctypes.Array[ctypes.c_int32] | None, int]:
        if labels is None:
            return None, 0
        with self._checking():
            self._connection.await_writers(labels)
            array = as_labels(labels)
            return (ctypes.c_int32 * array.size).from_buffer_copy(array.data), array.size

    @_attaches("fields")
    def set_fields(self, labels: ArrayLike | None) -> None:
        """Replaces each row's field, counted from 0, for pc="fieldsplit". With None, that finds its own."""
        self._change(library().kd_matrix_set_fields, *self._prepare_fields(labels))

    @_attaches("fields")
    def submit_fields(self, labels: ArrayLike | None) -> Request[None]:
        """As set_fields(), in the background."""
        return self._submit_change(library().kd_submit_fields, *self._prepare_fields(labels))

    def _prepare_gpu_solve(self, b: Any, guess: Any, out: Any, source: "Matrix | None") -> tuple[ctypes.Structure, Any]:
        with self._checking():
            self._connection.await_writers(b)
            self._connection.await_writers(guess)
            rhs, start, x = solve_arrays(b, guess, out, self.rows, self.dtype.kind == "c")
            self._connection.use_gpu(rhs.device)
            desc = filled(
                _abi.kd_solve_desc, value_type=value_type(rhs), columns=_columns(rhs), b=rhs, guess=start, x=x
            )
            desc.preconditioner_source = self._handle_of(source, "preconditioner_source") if source else None
            return desc, x.array

    def _prepare_solve(
        self,
        b: ArrayLike | SparseMatrix,
        guess: ArrayLike | None,
        out: NDArray[Any] | None,
        source: "Matrix | None",
        must_converge: bool,
        options: Mapping[str, Option],
        may_split: bool = True,
    ) -> tuple[ctypes.Structure, bytes, Callable[[Any], Result]]:
        if is_on_gpu(b):
            desc, x = self._prepare_gpu_solve(b, guess, out, source)
            with self._checking():
                return desc, encode_options(options), functools.partial(read_result, x, must_converge)
        with self._checking():
            rhs = self._vectors(b, "b", may_be_complex=may_split)
            is_split = rhs.dtype.kind != self.dtype.kind
            x = np.empty_like(rhs) if out is None else out
            fits = isinstance(x, np.ndarray) and (x.shape, x.dtype) == (rhs.shape, rhs.dtype)
            if not (fits and x.flags.f_contiguous and x.flags.writeable):
                raise InputError(f"out must be a writeable {rhs.dtype} array of shape {rhs.shape}, in Fortran order")
            if out is not None and np.may_share_memory(out, rhs):
                raise InputError("out must not overlap b")
            start = None if guess is None else self._vectors(guess, "guess", may_be_complex=is_split)
            start = None if start is None else start.astype(rhs.dtype, copy=False)
            if start is not None and start.shape != rhs.shape:
                raise InputError(f"guess is of shape {start.shape}, but b is of shape {rhs.shape}")
            if start is not None and np.may_share_memory(start, x) and start.ctypes.data != x.ctypes.data:
                start = start.copy("F")
            reader = functools.partial(read_result, x, must_converge)
            if is_split:
                rhs, start = split_parts(rhs), None if start is None else split_parts(start)
                joined, x = x, np.empty_like(rhs)
                reader = functools.partial(read_joined, joined, x, must_converge)
            desc = filled(
                _abi.kd_solve_desc,
                value_type=value_type(rhs),
                columns=_columns(rhs),
                b=rhs,
                guess=start,
                x=x,
                preconditioner_source=self._handle_of(source, "preconditioner_source") if source else None,
            )
            return desc, encode_options(options), reader

    def solve(
        self,
        b: ArrayLike | SparseMatrix,
        *,
        guess: ArrayLike | None = None,
        out: NDArray[Any] | None = None,
        preconditioner_source: "Matrix | None" = None,
        check: bool = True,
        **options: Option,
    ) -> Result:
        """Solves for a vector b, or for each column of b. x, which is `out` if given, has b's shape and precision.

        Raises NotConvergedError if any column does not converge, unless `check` is false.
        """
        desc, text, reader = self._prepare_solve(b, guess, out, preconditioner_source, check, options)
        with self._connection.call():
            return with_report(functools.partial(library().kd_solve_with, self._live_handle(), desc, text), reader)

    def submit_solve(
        self,
        b: ArrayLike | SparseMatrix,
        *,
        guess: ArrayLike | None = None,
        out: NDArray[Any] | None = None,
        preconditioner_source: "Matrix | None" = None,
        check: bool = True,
        **options: Option,
    ) -> Request[Result]:
        """As solve(), in the background."""
        rhs, start = self._snapshot(b), self._snapshot(guess)
        desc, text, reader = self._prepare_solve(rhs, start, out, preconditioner_source, check, options, out is None)
        submit = functools.partial(library().kd_submit_solve, self._live_handle(), desc, text)
        return self._request(submit, reader, desc, [b, guess, preconditioner_source], out)

    def detach_solve(
        self,
        b: ArrayLike | SparseMatrix,
        *,
        guess: ArrayLike | None = None,
        preconditioner_source: "Matrix | None" = None,
        **options: Option,
    ) -> Job:
        """Submits a solve with a kept matrix, which runs without this client. Returns once the daemon has it."""
        desc, text, _ = self._prepare_solve(b, guess, None, preconditioner_source, False, options, may_split=False)
        number = ctypes.c_int64()
        with self._connection.call():
            check(library().kd_job_submit(self._live_handle(), desc, text, ctypes.byref(number)))
        return Job(self._connection, number.value)

    def _check_whole(self) -> None:
        if self._member:
            raise InputError("a member has only some rows of the matrix, and so no LinearOperator")

    def inverse(self, **options: Any) -> Any:
        """A SciPy LinearOperator whose product is a solve with these options, and so is as accurate as their rtol."""
        self._check_whole()
        flipped = {**options, "transpose": not transposes(options, transposes(options_of(self.info())))}
        return linear_operator(
            self.rows, self.dtype, lambda b: self.solve(b, **options).x, lambda b: self.solve(b, **flipped).x
        )

    def preconditioner(self, **options: Any) -> Any:
        """A SciPy LinearOperator whose product applies the preconditioner once, as `M` in cg() or gmres().

        It is built now. Without a `pc`, it is the one that a solve would start with.
        """
        self._check_whole()
        options = {**options, "preonly": True, "check": False}
        chosen = self.solve(np.zeros(self.rows), **options)
        options.update(method=chosen.method, pc=chosen.pc)
        return linear_operator(self.rows, self.dtype, lambda b: self.solve(b, **options).x)

    def dump(self) -> Dump:
        """Downloads the matrix, and the last right-hand side of its last solve."""
        dump = ctypes.POINTER(_abi.kd_dump)()
        with self._connection.call():
            try:
                check(library().kd_matrix_dump(self._live_handle(), ctypes.byref(dump)))
                return read_dump(dump.contents)
            finally:
                library().kd_dump_free(ctypes.byref(dump))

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
