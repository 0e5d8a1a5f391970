"""A kd_client, made safe for Python: one call at a time, no use after closing, and signals that cancel."""

import contextlib
import ctypes
import threading
import types
import weakref
from collections.abc import Callable, Generator, Iterator
from typing import Any

from . import _abi
from ._errors import InputError
from ._library import check, library
from ._results import Progress, read

ProgressCallback = Callable[[Progress], bool | None]

# A signal's exception can strike a Python function before its `try` begins, and ctypes would then swallow it. So the
# C callback is a generator's send(), with the generator as its context: that resumes inside the `try`.
_RESUME = _abi.kd_progress_fn(types.GeneratorType.send)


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


class Connection:
    def __init__(self, address: str | None, options: bytes) -> None:
        if address is not None and "\0" in address:
            raise InputError(f"the address {address!r} holds a NUL")
        self.progress: ProgressCallback | None = None
        self._handle = ctypes.c_void_p()
        self._lock = threading.RLock()
        self._busy = False
        self._unwanted: list[Callable[[], object]] = []
        self._disconnect = weakref.finalize(self, library().kd_disconnect, ctypes.byref(self._handle))
        # At exit a daemon thread may still be inside a call. The end of the process releases everything anyway.
        self._disconnect.atexit = False
        check(library().kd_connect(None if address is None else address.encode(), options, ctypes.byref(self._handle)))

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
    def call(self) -> Iterator[ctypes.c_void_p]:
        """Gives the handle. What a signal or the progress callback raises meanwhile cancels the call and comes out."""
        with self._turn():
            if not self._handle:
                raise InputError("the client is closed")
            raised: list[BaseException] = []
            watcher = _watch(self.progress, raised)
            next(watcher)
            library().kd_set_progress(self._handle, _RESUME, watcher)
            try:
                self._release_unwanted()
                yield self._handle
            finally:
                library().kd_set_progress(self._handle, _abi.kd_progress_fn(), None)
                if raised:
                    raise raised.pop() from None

    def release_later(self, release: Callable[[], object]) -> None:
        """For the garbage collector, which may run in the middle of a call."""
        self._unwanted.append(release)

    def release_now(self) -> None:
        with self._turn():
            self._release_unwanted()

    def _release_unwanted(self) -> None:
        while self._unwanted and self._handle:
            self._unwanted.pop()()

    def close(self) -> None:
        with self._turn():
            self._disconnect()
