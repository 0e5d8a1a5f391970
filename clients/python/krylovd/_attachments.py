"""The calls that gave a matrix its wells, null spaces and the like, to repeat them when a new pattern is uploaded."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ._connection import Call
from ._errors import Error
from ._request import Request

Repeat = Callable[[Any], Request[None] | None]


class _Change(NamedTuple):
    repeat: Repeat
    call: Call | None  # None for a blocking call, which has succeeded

    @property
    def succeeded(self) -> bool | None:
        return self.call.succeeded if self.call else True


class Attachments:
    """For each kind, the last change that has succeeded, and the later ones that still may."""

    def __init__(self) -> None:
        self._changes: dict[str, list[_Change]] = {}

    def record(self, kind: str, repeat: Repeat, request: Request[None] | None) -> None:
        changes = self._changes.setdefault(kind, [])
        changes.append(_Change(repeat, request._call if request else None))
        if request is None:
            del changes[:-1]
        while len(changes) > 1 and changes[1].succeeded is not None:
            del changes[0 if changes[1].succeeded else 1]

    def repeat_on(self, matrix: Any) -> None:
        for kind, changes in self._changes.items():
            last = next((change for change in reversed(changes) if change.succeeded is not False), None)
            try:
                if last and (request := last.repeat(matrix)):
                    request.result()
            except Error as error:
                error.args = (f"the old matrix stays, as one with the new pattern cannot take its {kind}: {error}",)
                raise
