"""The array libraries of a GPU, behind the same three calls."""

import ctypes
import sys

import emulated_arrays
import numpy as np
import pytest

from krylovd._library import check, library


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")

    def put(self, array):
        return self.module.asarray(array)

    def get(self, array):
        return array.get()

    def at(self, address, count):
        memory = self.module.cuda.UnownedMemory(address, 8 * count, None, 0)
        return self.module.ndarray(count, float, self.module.cuda.MemoryPointer(memory, 0))


class Torch:
    def __init__(self):
        self.module = pytest.importorskip("torch")

    def put(self, array):
        return self.module.as_tensor(array, device="cuda")

    def get(self, array):
        return array.cpu().numpy()


class Emulated:
    put = staticmethod(emulated_arrays.asarray)

    def get(self, array):
        return array.view.copy()

    def at(self, address, count):
        return emulated_arrays.Array(np.ctypeslib.as_array((ctypes.c_double * count).from_address(address)))


def named(name):
    return getattr(sys.modules[__name__], name)()


class DeviceBuffer:
    """The C library's, with `count` numbers."""

    def __init__(self, client, arrays, count):
        self.handle, handle = ctypes.c_void_p(), client._connection.resources.client
        check(library().kd_use_gpu(handle, 0, None))
        check(library().kd_buffer_create_on_gpu(handle, 8 * count, ctypes.byref(self.handle)))
        self.is_shared = bool(library().kd_buffer_is_shared(self.handle))
        self.array = arrays.at(library().kd_buffer_data(self.handle), count)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.free()

    def free(self):
        library().kd_buffer_free(ctypes.byref(self.handle))
