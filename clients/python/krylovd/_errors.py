"""One exception for each failing kd_status."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._results import Result


class Error(Exception):
    """The base of this package's exceptions."""


class LibraryError(Error, OSError):
    """libkrylovd is missing, or older than this package."""


class NotConvergedError(Error):
    """A solve ended short of its tolerance. `result` is what it returns with check=False."""

    def __init__(self, message: str, result: "Result") -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self.args, self.result), vars(self)


class PreconditionerError(Error):
    """The preconditioner cannot be built from these values."""


class InputError(Error, ValueError):
    """Wrong arguments, sizes, indices, values or options."""


class NotFiniteError(InputError):
    """The values hold NaN or infinity, or overflow. The call itself is right."""


class OutOfMemoryError(Error, MemoryError):
    """Out of memory, or past a limit of size."""


class DeviceError(Error):
    """There is no GPU, or it failed."""


class UnreachableError(Error, ConnectionError):
    """No daemon answered, or a private one did not start."""


class LostError(Error, ConnectionError):
    """The daemon died, stopped or restarted; its matrices are gone."""


class DeadlineError(Error, TimeoutError):
    """The call outlasted the client's timeout."""


class CancelledError(Error):
    """The call was cancelled."""


class RefusedError(Error):
    """The daemon declines the request or this client."""


class ProtocolError(Error):
    """The daemon and the library do not understand each other."""


class InternalError(Error):
    """A fault in krylovd itself."""


BY_STATUS_NAME: dict[str, type[Error]] = {
    "preconditioner": PreconditionerError,
    "input": InputError,
    "not_finite": NotFiniteError,
    "memory": OutOfMemoryError,
    "device": DeviceError,
    "unreachable": UnreachableError,
    "lost": LostError,
    "timeout": DeadlineError,
    "cancelled": CancelledError,
    "refused": RefusedError,
    "protocol": ProtocolError,
    "internal": InternalError,
}
