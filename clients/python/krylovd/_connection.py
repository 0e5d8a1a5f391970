"""A kd_client, made safe for Python: one call at a time, no use after closing, and signals that cancel."""

import bisect
import collections
import contextlib
import ctypes
import threading
import types
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from . import _abi
from ._device import extent, overlap
from ._errors import CancelledError, Error, InputError
from ._library import c_string, check, library
from ._results import Progress, read, with_report

ProgressCallback = Callable[[Progress], bool | None]
_CProgressCallback: Any = _abi.kd_progress_fn

# A signal's exception can strike a Python function before its `try` begins, and ctypes would then swallow it. So the
# C callback is a generator's send(), with the generator as its context: that resumes inside the `try`.
_RESUME = _CProgressCallback(types.GeneratorType.send)


def _watch(callback: ProgressCallback | None, raised: list[BaseException]) -> Generator[bool, Any, None]:
    try:
        cancel = False
        while True:
            progress = yield cancel
            cancel = bool(callback and callback(read(Progress, progress.contents)))
    except GeneratorExit:
        return
    except BaseException as exception:
        raised.append(exception)
    while True:
        yield True


def on_collection(
    owner: object, function: Callable[..., object], *arguments: object
) -> "weakref.finalize[..., object]":
    """Calls `function` once: when `owner` is collected, or sooner through the result."""
    finalizer = weakref.finalize(owner, function, *arguments)
    # At exit a daemon thread may still be inside a call. The end of the process releases everything anyway.
    finalizer.atexit = False
    return finalizer


class Call:
    """A submitted kd_request. It keeps alive the arrays and the matrices that the library is using."""

    def __init__(
        self,
        reader: Callable[[Any], Any],
        arrays: object,
        matrices: Sequence[ctypes.c_void_p],
        out: object,
    ) -> None:
        self.handle = ctypes.c_void_p()
        self._reader, self.arrays, self.matrices, self.out = reader, arrays, matrices, extent(out)
        self.locked: list[NDArray[Any]] = []
        self.succeeded: bool | None = None  # known after finish()

    def finish(self) -> Any:
        """Waits for the end, and returns or raises what the blocking call would have."""
        return with_report(self._finish, self._reader)

    def _finish(self, report: Any) -> int:
        status: int = library().kd_request_finish(ctypes.byref(self.handle), report)
        self.succeeded = status == _abi.KD_OK
        return status


class Writers:
    """The calls with an `out`, by its address. Each power of two of its size has a sorted list, so that a search knows
    how far before a range to begin."""

    def __init__(self) -> None:
        self._sorted: dict[int, list[tuple[int, int, Call]]] = collections.defaultdict(list)
        self._calls: set[Call] = set()

    def add(self, call: Call) -> None:
        if call.out:
            bisect.insort(self._sorted[len(call.out).bit_length()], (call.out.start, id(call), call))
            self._calls.add(call)

    def discard(self, call: Call) -> None:
        if call in self._calls:
            self._calls.remove(call)
            calls = self._sorted[len(call.out).bit_length()]
            del calls[bisect.bisect_left(calls, (call.out.start, id(call)))]

    def overlapping(self, array: object) -> list[Call]:
        if not self._calls or not (own := extent(array)):
            return []
        return [
            call
            for bits, calls in self._sorted.items()
            for _, _, call in calls[
                bisect.bisect_left(calls, (own.start - 2**bits,)) : bisect.bisect_left(calls, (own.stop,))
            ]
            if overlap(call.out, own)
        ]


class Resources:
    """What a client holds in the C library. The garbage collector may run in the middle of a call, so it only lists
    here what is to be freed, and the next call frees it. No call walks the other calls."""

    def __init__(self) -> None:
        self.client = ctypes.c_void_p()
        self.writers = Writers()
        self.dropped_calls: collections.deque[Call] = collections.deque()
        self.matrices_to_free: list[ctypes.c_void_p] = []
        self._buffers_to_free: list[ctypes.c_void_p] = []
        self._calls_to_forget: list[Call] = []
        self._locking: collections.OrderedDict[Call, None] = collections.OrderedDict()  # in the order made
        # These three by id() of the matrix's handle, or of the array.
        self._running: dict[int, set[Call]] = {}
        self._dropped_in_use: dict[int, ctypes.c_void_p] = {}
        self._readers: collections.Counter[int] = collections.Counter()

    def add(self, call: Call) -> None:
        for matrix in call.matrices:
            self._running.setdefault(id(matrix), set()).add(call)
        self.writers.add(call)

    def forget(self, call: Call) -> None:
        self._unlock(call)
        self.writers.discard(call)
        for key in filter(self._running.__contains__, map(id, call.matrices)):
            self._running[key].discard(call)
            if not self._running[key]:
                del self._running[key]
                if key in self._dropped_in_use:
                    self.matrices_to_free.append(self._dropped_in_use.pop(key))

    def lock(self, arrays: Sequence[NDArray[Any]], call: Call) -> None:
        """Makes them read-only until the call has ended, since the daemon reads them in place."""
        for array in arrays:
            if array.flags.writeable or id(array) in self._readers:
                self._locking[call] = None
                call.locked.append(array)
                self._readers[id(array)] += 1
                array.flags.writeable = False

    def _unlock(self, call: Call) -> None:
        while call.locked:
            array = call.locked.pop()
            self._readers[id(array)] -= 1
            if not self._readers[id(array)]:
                del self._readers[id(array)]
                array.flags.writeable = True
        self._locking.pop(call, None)

    def unlock_if_ended(self, call: Call) -> bool:
        ended = bool(library().kd_request_wait(call.handle, 0))
        if ended:
            self._unlock(call)
        return ended

    def unlock_ended(self) -> None:
        """Calls end in order, but for cancelled ones, which unlock_if_ended() is for."""
        while self._locking and self.unlock_if_ended(next(iter(self._locking))):
            pass

    def release(self, matrix: ctypes.c_void_p) -> None:
        if self.client:
            library().kd_matrix_release(ctypes.byref(matrix))
        for call in self._running.pop(id(matrix), ()):
            self.unlock_if_ended(call)

    def drop_buffer(self, buffer: ctypes.c_void_p) -> None:
        self._buffers_to_free.append(buffer)
        if not self.client:
            self.free_deferred()

    def drop_call(self, call: Call) -> None:
        if not call.handle:
            self._calls_to_forget.append(call)
        elif self.client:
            self.dropped_calls.append(call)
        else:
            library().kd_request_finish(ctypes.byref(call.handle), None)

    def free_deferred(self) -> None:
        while self.client and self._calls_to_forget:
            self.forget(self._calls_to_forget.pop())
        while self.client and self.matrices_to_free:
            matrix = self.matrices_to_free.pop()
            if id(matrix) in self._running:  # releasing it would cancel its calls
                self._dropped_in_use[id(matrix)] = matrix
            else:
                self.release(matrix)
        while self._buffers_to_free:
            library().kd_buffer_free(ctypes.byref(self._buffers_to_free.pop()))

    def finish_dropped(self) -> None:
        """Raises the error of a request that was dropped, since a failed update or solve must not go unseen."""
        while self.dropped_calls and library().kd_request_wait(self.dropped_calls[0].handle, 0):
            call = self.dropped_calls.popleft()
            self.forget(call)
            try:
                with contextlib.suppress(CancelledError):
                    call.finish()
            except Error as error:
                error.args = (f"an earlier request, dropped without result(), failed: {error}",)
                raise

    def close(self) -> None:
        library().kd_disconnect(ctypes.byref(self.client))
        self.unlock_ended()
        self._running.clear()
        self._calls_to_forget.clear()
        self.writers = Writers()
        while self.dropped_calls:
            self.drop_call(self.dropped_calls.pop())
        self.free_deferred()


class Connection:
    def __init__(self, address: str | None, options: bytes) -> None:
        self.progress: ProgressCallback | None = None
        self.resources = Resources()
        self._lock = threading.RLock()
        self._busy = False
        self._close = on_collection(self, self.resources.close)
        c_address = None if address is None else c_string("address", address)
        check(library().kd_connect(c_address, options, ctypes.byref(self.resources.client)))

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            if self._busy:
                raise InputError("a client cannot be used from its own progress callback or a signal handler")
            try:
                self._busy = True
                yield
            finally:
                self._busy = False

    @contextlib.contextmanager
    def call(self, *, even_if_closed: bool = False) -> Iterator[ctypes.c_void_p]:
        """Yields the handle. An exception from a signal or the progress callback cancels the call and propagates."""
        client = self.resources.client
        with self._turn():
            if not client and not even_if_closed:
                raise InputError("the client is closed")
            raised: list[BaseException] = []
            watcher = _watch(self.progress, raised)
            next(watcher)
            library().kd_set_progress(client, _RESUME, watcher)
            try:
                self.resources.free_deferred()
                yield client
            except Error:
                if not raised:
                    self.resources.finish_dropped()  # an earlier failure may be the cause of this one
                raise
            finally:
                self.resources.unlock_ended()
                library().kd_set_progress(client, _CProgressCallback(), None)
                if raised:
                    raise raised.pop() from None
            self.resources.finish_dropped()

    def await_writers(self, values: object) -> None:
        """Waits for the requests whose `out` overlaps this input, since a copy made sooner would hold old values."""
        with self._lock:
            for call in self.resources.writers.overlapping(values):
                with self.call():
                    library().kd_request_wait(call.handle, -1)
                self.resources.writers.discard(call)

    def use_gpu(self, device: int) -> None:
        with self._turn():
            if self.resources.client:
                check(library().kd_use_gpu(self.resources.client, device, None))

    def release(self, matrix: ctypes.c_void_p) -> None:
        with self._turn():
            self.resources.release(matrix)
            self.resources.unlock_ended()
            self.resources.free_deferred()

    def close(self, *, raise_dropped: bool) -> None:
        with self._turn():
            try:
                if raise_dropped:
                    self.resources.finish_dropped()
            finally:
                self._close()
