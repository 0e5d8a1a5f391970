"""NumPy arrays in a kd_buffer."""

import ctypes
import math
import sys
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._connection import Connection, on_collection
from ._errors import InputError
from ._library import check, library


class _Buffer:
    """The base of the arrays that lie in it, so it lasts as long as any of them."""

    def __init__(self, connection: Connection, size: int) -> None:
        self.handle = ctypes.c_void_p()
        on_collection(self, connection.resources.drop_buffer, self.handle)
        with connection.call() as client:
            check(library().kd_buffer_create(client, size, ctypes.byref(self.handle)))
        address = library().kd_buffer_data(self.handle)
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, False)}


def zeros(
    connection: Connection, shape: int | tuple[int, ...], dtype: np.dtype[Any], order: Literal["C", "F"]
) -> NDArray[Any]:
    sides = np.atleast_1d(shape).tolist()
    size = math.prod(sides) * dtype.itemsize
    if min(sides, default=0) < 0 or size > sys.maxsize or dtype.kind not in "iufc":
        raise InputError(f"there can be no shared array of {dtype} with the shape {shape}")
    return np.asarray(_Buffer(connection, size)).view(dtype).reshape(shape, order=order)


def is_shared(array: NDArray[Any]) -> bool:
    """Whether the array lies in memory from Client.shared_zeros() that every rank of the daemon has mapped."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, _Buffer) and bool(library().kd_buffer_is_shared(owner.handle))
