"""As much of an array library as krylovd needs, in the memory of the GPU that tests/emulator/run provides."""

import ctypes

import numpy as np

ROCM = 10


class Array:
    def __init__(self, view, device=0):
        self.view, self.device, self.shape, self.ndim, self.dtype = view, device, view.shape, view.ndim, view.dtype

    def __dlpack_device__(self):
        return ROCM, self.device

    def __dlpack__(self, stream):
        assert stream == 0
        return self.view.__dlpack__()

    def __getitem__(self, index):
        return Array(self.view[index], self.device)

    def __setitem__(self, index, other):
        self.view[index] = other.view if isinstance(other, Array) else other

    def reshape(self, shape):
        return Array(self.view.reshape(shape), self.device)

    @property
    def T(self):
        return Array(self.view.T, self.device)


def empty_like(like):
    address, size = ctypes.c_void_p(), like.view.nbytes
    assert ctypes.CDLL("libamdhip64.so").hipMalloc(ctypes.byref(address), ctypes.c_size_t(size)) == 0
    memory = (ctypes.c_char * size).from_address(address.value)
    return Array(np.frombuffer(memory, like.dtype).reshape(like.shape), like.device)


def asarray(values, device=0):
    array = empty_like(Array(np.asarray(values), device))
    array[...] = values
    return array
