"""The base class of the matrices that stay on the daemon."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, TypeGuard, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _abi
from ._buffer import is_shared
from ._connection import Call, Connection, on_collection
from ._device import copy_on_gpu, is_on_gpu
from ._errors import InputError
from ._library import check, library
from ._request import Request
from ._results import MatrixInfo, read_matrix

_Self = TypeVar("_Self", bound="Resident")
_Outcome = TypeVar("_Outcome")


def nothing(_report: object) -> None:
    return None


def _is_shared_array(values: object) -> TypeGuard[NDArray[Any]]:
    return isinstance(values, np.ndarray) and is_shared(values)


class Resident:
    """A kd_matrix. It is released by release(), the end of a `with` block, or the end of its client."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._own(ctypes.c_void_p())

    def _own(self, handle: ctypes.c_void_p) -> None:
        self._handle = handle
        self._drop = on_collection(self, self._connection.resources.matrices_to_free.append, self._handle)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: TracebackType | None) -> None:
        self.release()

    def release(self) -> None:
        """Cancels the matrix's requests, and frees it on the daemon."""
        self._connection.release(self._handle)
        self._drop.detach()

    def info(self) -> MatrixInfo:
        """What the daemon knows of it."""
        info = ctypes.POINTER(_abi.kd_matrix_info)()
        with self._connection.call():
            try:
                check(library().kd_matrix_get_info(self._live_handle(), ctypes.byref(info)))
                return read_matrix(info.contents)
            finally:
                library().kd_matrix_info_free(ctypes.byref(info))

    def _adopt(self, info: MatrixInfo) -> None:
        """Replaces __init__, for a matrix that has been opened and not uploaded."""
        raise NotImplementedError

    def _live_handle(self) -> ctypes.c_void_p:
        if not self._handle:
            raise InputError("the matrix has been released")
        return self._handle

    def _handle_of(self, other: "Resident", name: str) -> ctypes.c_void_p:
        """Checks the owner here: if the other matrix's client is closed, the library has freed its handle."""
        if other._connection is not self._connection:
            raise InputError(f"{name} belongs to another client")
        return other._live_handle()

    def _snapshot(self, values: Any) -> Any:
        """An input of a request, safe from later changes: a copy, or a shared array, which _request() locks."""
        self._connection.await_writers(values)
        if values is None or isinstance(values, Resident | list | tuple) or _is_shared_array(values):
            return values
        if is_on_gpu(values):
            return copy_on_gpu(values, "F")
        return values.toarray() if hasattr(values, "toarray") else np.array(values, subok=True)

    def _request(
        self,
        submit: Callable[[Any], int],
        read: Callable[[Any], _Outcome],
        arrays: object,
        inputs: Sequence[object] = (),
        out: object = None,
    ) -> Request[_Outcome]:
        """`inputs` and `out` are as the caller gave them; `arrays` holds what the library uses."""
        matrices = [each._handle for each in (self, *inputs, out) if isinstance(each, Resident)]
        shared = [each for each in inputs if _is_shared_array(each) and each is not out]
        call = Call(read, arrays, matrices, out)
        return Request(self._connection, submit, call, shared)

    def _change(self, function: Callable[..., int], *arguments: object) -> None:
        with self._connection.call():
            check(function(self._live_handle(), *arguments))

    def _submit_change(
        self, function: Callable[..., int], *arguments: object, inputs: Sequence[object] = ()
    ) -> Request[None]:
        submit = functools.partial(function, self._live_handle(), *arguments)
        return self._request(submit, nothing, arguments, inputs)
