"""A call that goes on in the background."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from ._connection import Call, Connection, on_collection
from ._errors import Error
from ._library import check, library

_Outcome = TypeVar("_Outcome")


class Request(Generic[_Outcome]):
    """A client's calls run in the order made. Each takes its inputs as they are when it is made.

    One that is dropped without result() still runs; if it fails, a later call or close() raises the error.
    """

    def __init__(
        self, connection: Connection, submit: Callable[[Any], int], call: Call, shared_inputs: Sequence[NDArray[Any]]
    ) -> None:
        self._connection, self._call = connection, call
        self._outcome: tuple[_Outcome] | Error | None = None
        self._drop = on_collection(self, connection.resources.drop_call, self._call)
        with connection.call():
            connection.resources.add(self._call)
            check(submit(ctypes.byref(self._call.handle)))
            connection.resources.lock(shared_inputs, call)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits at most that many seconds for the end, and says whether it has come."""
        with self._connection.call(even_if_closed=True):
            library().kd_request_wait(self._call.handle, -1 if timeout is None else max(timeout, 0))
            return self._connection.resources.unlock_if_ended(self._call)

    def done(self) -> bool:
        """Whether the call has ended."""
        return self.wait(0)

    def cancel(self) -> None:
        """Asks for an early end. A call that was too far along still succeeds."""
        with self._connection.call(even_if_closed=True):
            library().kd_request_cancel(self._call.handle)
            self._connection.resources.unlock_if_ended(self._call)

    def result(self) -> _Outcome:
        """Waits for the end, and returns or raises what the blocking call would have."""
        with self._connection.call(even_if_closed=True):
            if self._outcome is None:
                self._outcome = self._finish()
        if isinstance(self._outcome, Error):
            raise self._outcome
        return self._outcome[0]

    def _finish(self) -> tuple[_Outcome] | Error:
        try:
            return (self._call.finish(),)
        except Error as error:
            return error
        finally:
            if not self._call.handle:
                self._connection.resources.forget(self._call)
                self._drop.detach()  # Python would swallow a Ctrl-C that struck the finalizer
