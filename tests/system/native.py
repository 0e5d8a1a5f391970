"""libkrylovd's own calls, without the checks and conversions that the Python package puts in front of them."""

import ctypes
import functools
import os
from ctypes import POINTER, byref, c_char_p, c_double, c_int64, c_size_t, c_void_p

import numpy as np
from harness import PATIENCE

from krylovd import _abi


@functools.cache
def kd():
    library = ctypes.CDLL(os.environ["KRYLOVD_LIBRARY"])
    library.kd_last_error.restype = library.kd_status_name.restype = c_char_p
    library.kd_buffer_data.restype = c_void_p
    return library


class Failure(Exception):
    """Reads "status: message"."""


def check(status):
    if status:
        raise Failure(f"{kd().kd_status_name(status).decode()}: {kd().kd_last_error().decode()}")


def address_of(array):
    return None if array is None else array.ctypes.data


def sized(structure, **fields):
    return structure(**{"struct_size": ctypes.sizeof(structure), **fields})


class Request:
    def __init__(self, submit, *arguments, arrays):
        self.handle, self.arrays = c_void_p(), arrays
        check(submit(*arguments, byref(self.handle)))

    def wait(self, seconds):
        return bool(kd().kd_request_wait(self.handle, c_double(seconds)))

    def cancel(self):
        kd().kd_request_cancel(self.handle)
        return self

    def finish(self):
        """Gives the last of its arrays, which is a solve's x."""
        check(kd().kd_request_finish(byref(self.handle), None))
        return self.arrays[-1]


class Matrix:
    """Every call gives a Request, so that one thread can play all the members of a group."""

    def __init__(self, client, arrays, options, **fields):
        self.handle = c_void_p()
        first, second, values = (arrays[name] for name in ("row_index", "column_index", "values"))
        types = {"index_type": second.dtype == np.int64, "value_type": values.dtype == np.float32}
        pointers = {name: address_of(array) for name, array in arrays.items()}
        desc = sized(_abi.kd_matrix_desc, **{"entries": second.size, **types, **pointers, **fields})
        arguments = client.handle, byref(desc), options.encode(), byref(self.handle)
        self.creation = Request(kd().kd_submit_create, *arguments, arrays=[arrays, first, self])

    def update(self, values):
        return Request(
            kd().kd_submit_update, self.handle, c_void_p(address_of(values)), c_int64(values.size), arrays=[values]
        )

    def solve(self, b, options="", *, x=None, guess=None, **fields):
        """b holds a right-hand side in each row."""
        x = np.full_like(b, np.nan) if x is None else x
        pointers = {"b": address_of(b), "guess": address_of(guess), "x": address_of(x)}
        shape = {"columns": len(b) if b.ndim == 2 else 1, "value_type": b.dtype == np.float32}
        desc = sized(_abi.kd_solve_desc, **{**pointers, **shape, **fields})
        return Request(kd().kd_submit_solve, self.handle, byref(desc), options.encode(), arrays=[b, guess, x])

    def release(self):
        kd().kd_matrix_release(byref(self.handle))


class Client:
    def __init__(self, address, options=""):
        self.handle, self.buffers = c_void_p(), []
        patient = f"timeout={PATIENCE} connect_timeout={PATIENCE} {options}"
        check(kd().kd_connect(address.encode(), patient.encode(), byref(self.handle)))

    def close(self):
        kd().kd_disconnect(byref(self.handle))

    def free_buffers(self):
        while self.buffers:
            kd().kd_buffer_free(byref(self.buffers.pop()))

    def share(self, array):
        """A copy of the array in a buffer, and not at its start."""
        self.buffers.append(c_void_p())
        check(kd().kd_buffer_create(self.handle, c_size_t(array.nbytes + 24), byref(self.buffers[-1])))
        memory = (ctypes.c_char * array.nbytes).from_address(kd().kd_buffer_data(self.buffers[-1]) + 24)
        copy = np.frombuffer(memory, array.dtype).reshape(array.shape)
        copy[...] = array
        return copy

    def matrix(self, csr, options="ranks=all partition=rows", place=np.array, arrays=None, **fields):
        own = {"row_index": place(csr.indptr), "column_index": place(csr.indices), "values": place(csr.data)}
        return Matrix(self, {**own, **(arrays or {})}, options, **{"rows": csr.shape[1], **fields})

    def traffic(self):
        """The daemon's counts of streamed, relayed and shared bytes."""
        info = POINTER(_abi.kd_server_info)()
        check(kd().kd_server_status(self.handle, byref(info)))
        counts = np.array([info.contents.streamed_bytes, info.contents.relayed_bytes, info.contents.shared_bytes])
        kd().kd_server_info_free(byref(info))
        return counts


class Clients:
    """Makes clients, and closes them all in the end."""

    def __init__(self, address):
        self.address, self.all = address, []

    def __call__(self, options=""):
        self.all.append(Client(self.address, options))
        return self.all[-1]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for client in self.all:
            client.close()
            client.free_buffers()
