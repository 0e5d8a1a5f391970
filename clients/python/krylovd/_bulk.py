"""Copies and comparisons of large contiguous arrays, in threads: one alone gets a fraction of the bandwidth."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_BYTES = 1 << 22
_MAX_THREADS = 8

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


def _all_chunks(size: int, work: Callable[[int, int], bool]) -> bool:
    """Calls work(offset, length) on the chunks of `size` bytes, and stops soon after one returns False."""
    threads = max(1, min(_MAX_THREADS, len(os.sched_getaffinity(0)), size // CHUNK_BYTES))
    offsets = iter(range(0, size, CHUNK_BYTES))
    failed: list[int] = []

    def take_chunks() -> None:
        for offset in offsets:
            if failed or not work(offset, min(CHUNK_BYTES, size - offset)):
                failed.append(offset)
                return

    with ThreadPoolExecutor(threads) as pool:
        helpers = [pool.submit(take_chunks) for _ in range(threads - 1)]
        take_chunks()
    for helper in helpers:
        helper.result()
    return not failed


def equal(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """For integers."""
    if a.nbytes <= CHUNK_BYTES or (a.dtype, a.shape) != (b.dtype, b.shape):
        return np.array_equal(a, b)
    return _all_chunks(a.nbytes, lambda at, length: not _memcmp(a.ctypes.data + at, b.ctypes.data + at, length))


def copy(target: NDArray[Any], source: NDArray[Any], is_wanted: Callable[[], bool]) -> None:
    """Stops early once the copy is not wanted."""

    def copy_chunk(at: int, length: int) -> bool:
        ctypes.memmove(target.ctypes.data + at, source.ctypes.data + at, length)
        return is_wanted()

    _all_chunks(source.nbytes, copy_chunk)
