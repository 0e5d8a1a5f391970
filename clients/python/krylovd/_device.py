"""Arrays in a GPU's memory, such as CuPy's and PyTorch's, read through DLPack."""

import ctypes
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._errors import InputError

# By DLDeviceType (CUDA, ROCm, CUDA's managed memory): the number by which DLPack names its default stream.
_DEFAULT_STREAMS = {2: 1, 10: 0, 13: 1}
_DTYPES = {(2, 32): "f", (2, 64): "d", (5, 64): "F", (5, 128): "D"}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_on_gpu(values: Any) -> bool:
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return False
    return values.__dlpack_device__()[0] in _DEFAULT_STREAMS


def _packed_strides(shape: Sequence[int], order: str) -> list[int]:
    return [math.prod(shape[:axis] if order == "F" else shape[axis + 1 :]) for axis in range(len(shape))]


class DeviceArray:
    """Keeps an array's memory alive. Making one orders the default stream after the work of the array's library."""

    def __init__(self, array: Any, name: str) -> None:
        if not is_on_gpu(array):
            raise InputError(f"{name} must be on the GPU, as b is")
        kind, self.device = array.__dlpack_device__()
        try:
            self._capsule = array.__dlpack__(stream=_DEFAULT_STREAMS[kind])
        except (BufferError, RuntimeError) as error:
            raise InputError(f"{name} cannot be read through DLPack: {error}") from None
        tensor = _open_capsule(self._capsule, b"dltensor").contents
        if (tensor.code, tensor.bits) not in _DTYPES:
            raise InputError(f"on a GPU, {name} must hold real or complex numbers in fp32 or fp64, not {array.dtype}")
        self.array, self.address = array, tensor.data + tensor.byte_offset
        self.dtype, self.shape = np.dtype(_DTYPES[tensor.code, tensor.bits]), tuple(tensor.shape[: tensor.ndim])
        self._steps = tensor.strides[: tensor.ndim] if tensor.strides else _packed_strides(self.shape, "C")
        self.strides = [step * self.dtype.itemsize for step in self._steps]
        self._as_parameter_ = ctypes.c_void_p(self.address)
        self.size, self.ndim = math.prod(self.shape), len(self.shape)

    def is_packed(self, order: str) -> bool:
        packed = _packed_strides(self.shape, order)
        return all(side < 2 or own == step for side, own, step in zip(self.shape, self._steps, packed, strict=True))

    def packed(self, order: str) -> "DeviceArray":
        return self if self.is_packed(order) else DeviceArray(copy_on_gpu(self.array, order), "a copy")


def empty_on_gpu(like: Any, order: str) -> Any:
    """From the array's own library, with the calls that all of them share."""
    if order == "F" and like.ndim == 2:
        return empty_on_gpu(like.T, "C").T
    modules = (sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(like).__mro__)
    library = next((module for module in modules if hasattr(module, "empty_like")), None)
    if library is None:
        raise InputError(f"the library of {type(like).__name__} has no empty_like(): give packed arrays, and `out`")
    return library.empty_like(like.reshape(-1)).reshape(like.shape)


def copy_on_gpu(array: Any, order: str) -> Any:
    copy = empty_on_gpu(array, order)
    copy[...] = array
    return copy


def extent(array: Any) -> range:
    """The addresses from the lowest byte of a NumPy array, or of one on a GPU, to its highest; else none."""
    if is_on_gpu(array):
        array = DeviceArray(array, "an array")
    elif not isinstance(array, np.ndarray | DeviceArray):
        return range(0)
    first = array.ctypes.data if isinstance(array, np.ndarray) else array.address
    reaches = [(side - 1) * stride for side, stride in zip(array.shape, array.strides, strict=True)]
    low, high = (first + sum(pick(each, 0) for each in reaches) for pick in (min, max))
    return range(low, high + array.dtype.itemsize if array.size else low)


def overlap(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def solve_arrays(
    b: Any, guess: Any, out: Any, rows: int, is_complex: bool
) -> tuple[DeviceArray, DeviceArray | None, DeviceArray]:
    """b, the guess and x. No type is converted: on a GPU that is the caller's to do."""
    rhs = DeviceArray(b, "b")
    if rhs.ndim not in (1, 2) or rhs.shape[0] != rows or rhs.shape[1:] == (0,):
        raise InputError(f"b must be of shape ({rows},) or ({rows}, columns), not {rhs.shape}")
    if (rhs.dtype.kind == "c") != is_complex:
        raise InputError("on a GPU, the matrix and b must be both real or both complex")
    rhs = rhs.packed("F")
    x = DeviceArray(empty_on_gpu(rhs.array, "F") if out is None else out, "out")
    start = None if guess is None else DeviceArray(guess, "guess")
    for name, other in ("out", x), ("guess", start):
        if other and (other.shape, other.dtype, other.device) != (rhs.shape, rhs.dtype, rhs.device):
            raise InputError(f"{name} must be a {rhs.dtype} array of shape {rhs.shape} on GPU {rhs.device}, as b is")
    if not x.is_packed("F") or overlap(extent(x), extent(rhs)):
        raise InputError("out must be in Fortran order, and must not overlap b")
    return rhs, start.packed("F") if start else None, x
