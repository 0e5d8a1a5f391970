"""What the library reports, copied into Python objects. The fields have the names and meanings of krylovd.h."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._library import text


@dataclass(frozen=True, eq=False)
class ColumnResult:
    """How the solve of one right-hand side ended."""

    converged: bool
    reason: str
    iterations: int
    residual_norm: float
    relative_residual: float
    history: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Result:
    """A solution and its report. With several right-hand sides, the numbers are those of the worst."""

    x: NDArray[Any]
    converged: bool
    reason: str
    iterations: int
    relative_residual: float
    columns: tuple[ColumnResult, ...]
    method: str
    pc: str
    device: str
    kernels: str
    ranks: int
    pc_reused: bool
    pc_stale: bool
    analyses: int
    device_bytes: int
    upload_seconds: float
    assembly_seconds: float
    analysis_seconds: float
    setup_seconds: float
    solve_seconds: float
    total_seconds: float
    notes: tuple[str, ...]
    halo_rows: int
    halo_neighbours: int


@dataclass(frozen=True)
class Progress:
    """Where a waiting call stands."""

    phase: str
    done: int
    total: int
    iteration: int
    relative_residual: float


@dataclass(frozen=True)
class Measurement:
    """The median time of one kernel."""

    name: str
    seconds: float
    bytes: float
    error: float


@dataclass(frozen=True)
class Device:
    """What one rank computes on."""

    rank: int
    host: str
    kind: str
    name: str
    fallback: str
    gpu_id: int
    memory_bytes: int
    shared_memory_per_block: int


@dataclass(frozen=True)
class ServerStatus:
    """The daemon at one moment."""

    version: str
    address: str
    activity: str
    instance: int
    uptime_seconds: float
    clients: int
    matrices: int
    queued_requests: int
    finished_solves: int
    device_bytes: int
    ranks: int
    devices: tuple[Device, ...]
    streamed_bytes: int
    relayed_bytes: int
    shared_bytes: int
    user: str = ""
    is_admin: bool = False
    draining: bool = False


@dataclass(frozen=True)
class Key:
    """The files of a new key: the secret, and the line for a daemon's list of authorised keys."""

    path: str
    public_path: str
    user: str
    public_key: str


_Record = TypeVar("_Record", ColumnResult, Result, Progress, Measurement, Device, ServerStatus, Key)
_CONVERSIONS: dict[Any, Callable[[Any], Any]] = {str: text, bool: bool, int: int, float: float}


def read(kind: type[_Record], struct: Any, **given: Any) -> _Record:
    """Takes each field that is not given from the C struct's member of the same name."""
    for field in dataclasses.fields(kind):
        if field.name not in given:
            given[field.name] = _CONVERSIONS[field.type](getattr(struct, field.name))
    return kind(**given)


def read_result(x: NDArray[Any], report: Any) -> Result:
    columns = tuple(
        read(ColumnResult, column, history=np.array(column.history[: column.history_length], dtype=np.float64))
        for column in (pointer.contents for pointer in report.results[: report.result_count])
    )
    return read(Result, report, x=x, columns=columns, notes=tuple(map(text, report.notes[: report.note_count])))


def read_status(info: Any) -> ServerStatus:
    return read(ServerStatus, info, devices=tuple(read(Device, each.contents) for each in info.devices[: info.ranks]))
