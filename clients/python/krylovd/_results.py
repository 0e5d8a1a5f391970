"""What the library reports, copied into Python objects. The fields have the names and meanings of krylovd.h."""

import ctypes
import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _abi
from ._errors import NotConvergedError
from ._library import check, library, text
from ._plot import plot


@dataclass(frozen=True)
class Fallback:
    """After that many iterations, auto went on with this solver."""

    iteration: int
    method: str
    pc: str


@dataclass(frozen=True, eq=False)
class ColumnResult:
    """How the solve of one right-hand side ended."""

    converged: bool
    reason: str
    iterations: int
    residual_norm: float
    relative_residual: float
    history: NDArray[np.float64]
    fallbacks: tuple[Fallback, ...]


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
    amg_levels: int
    amg_operator_complexity: float
    cpr_pressure_index: int
    view: str
    synchronisations: int

    def plot(self, path: str | os.PathLike[str] | None = None, *, title: str = "") -> Any:
        """Draws the times, and with history=True the residuals and fallbacks. Returns the Matplotlib figure.

        It is saved to `path`, or else is one of pyplot's, for show().
        """
        return plot(self, path, title)


@dataclass(frozen=True)
class Progress:
    """The progress of a waiting call."""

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
    host_bytes_held: int
    gpu_bytes_held: int
    activity: str
    busy_seconds: float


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
    user: str
    is_admin: bool
    draining: bool
    unfetched_results: int


@dataclass(frozen=True)
class Key:
    """The files of a new key: the secret, and the line for a daemon's list of authorised keys."""

    path: str
    public_path: str
    user: str
    public_key: str


@dataclass(frozen=True)
class MatrixInfo:
    """One of the user's matrices. The name is empty unless it is kept."""

    name: str
    id: int
    type: str
    rows: int
    columns: int
    entries: int
    block_size: int
    dtype: np.dtype[Any]
    ranks: int
    device: str
    options: str
    kept_time: float


@dataclass(frozen=True)
class JobInfo:
    """A detached job, whose state is "queued", "running", "done", "failed" or "cancelled"."""

    id: int
    kind: str
    matrix: str
    options: str
    state: str
    ended: bool
    converged: bool
    message: str
    reason: str
    iterations: int
    relative_residual: float
    accepted_time: float
    ended_time: float
    result_rows: int
    result_columns: int
    dtype: np.dtype[Any]


@dataclass(frozen=True, eq=False)
class Dump:
    """A system as the daemon holds it: scipy.sparse.bsr_matrix((values, column, row_start)), and its last b."""

    row_start: NDArray[np.int64]
    column: NDArray[np.int64]
    values: NDArray[Any]
    b: NDArray[Any] | None
    is_partial: bool


_DTYPES = {_abi.KD_FP64: "d", _abi.KD_FP32: "f", _abi.KD_COMPLEX_FP64: "D", _abi.KD_COMPLEX_FP32: "F"}
_Record = TypeVar(
    "_Record", ColumnResult, Result, Progress, Measurement, Device, ServerStatus, Key, MatrixInfo, JobInfo
)
_Outcome = TypeVar("_Outcome")
_CONVERSIONS: dict[Any, Callable[[Any], Any]] = {str: text, bool: bool, int: int, float: float}


def read(kind: type[_Record], struct: Any, **given: Any) -> _Record:
    """Takes each field that is not given from the C struct's member of the same name."""
    for field in dataclasses.fields(kind):
        if field.name not in given:
            given[field.name] = _CONVERSIONS[field.type](getattr(struct, field.name))
    return kind(**given)


def with_report(function: Callable[[Any], int], reader: Callable[[Any], _Outcome]) -> _Outcome:
    """Calls a C function that may give a kd_report, and reads that."""
    report = ctypes.POINTER(_abi.kd_report)()
    try:
        check(function(ctypes.byref(report)))
        return reader(report.contents if report else None)
    finally:
        library().kd_report_free(ctypes.byref(report))


def _describe_failure(result: Result) -> str:
    failed = [number for number, column in enumerate(result.columns) if not column.converged]
    first = result.columns[failed[0]]
    where = f" for {len(failed)} of {len(result.columns)} columns; column {failed[0]}" if result.columns[1:] else ""
    summary = (
        f"the solve did not converge{where}: {first.reason} after {first.iterations} iterations of {result.method} "
        f"with pc={result.pc}, at a relative residual of {first.relative_residual:.2e}"
    )
    return "\n".join([summary, *result.notes])


def check_converged(result: Result, must_converge: bool) -> Result:
    if must_converge and not result.converged:
        raise NotConvergedError(_describe_failure(result), result)
    return result


def _read_column(column: Any) -> ColumnResult:
    fallbacks = tuple(
        Fallback(int(iteration), text(column.fallback_methods[k]), text(column.fallback_pcs[k]))
        for k, iteration in enumerate(_copied(column.fallback_iterations, column.fallback_count, "int64"))
    )
    return read(ColumnResult, column, history=_copied(column.history, column.history_length, "d"), fallbacks=fallbacks)


def read_result(x: NDArray[Any], must_converge: bool, report: Any) -> Result:
    columns = tuple(_read_column(pointer.contents) for pointer in report.results[: report.result_count])
    result = read(Result, report, x=x, columns=columns, notes=tuple(map(text, report.notes[: report.note_count])))
    return check_converged(result, must_converge)


def read_matrix(info: Any) -> MatrixInfo:
    return read(MatrixInfo, info, dtype=np.dtype(_DTYPES[info.value_type]))


def read_job(info: Any) -> JobInfo:
    converged = bool(info.ended) and info.status == _abi.KD_OK
    return read(JobInfo, info, converged=converged, dtype=np.dtype(_DTYPES[info.value_type]))


def _copied(pointer: Any, count: int, dtype: str) -> NDArray[Any]:
    array = np.empty(count, dtype)
    ctypes.memmove(array.ctypes.data, pointer, array.nbytes)
    return array


def read_dump(dump: Any) -> Dump:
    dtype, side = _DTYPES[dump.value_type], dump.block_size
    return Dump(
        _copied(dump.row_start, dump.rows // side + 1, "int64"),
        _copied(dump.column, dump.blocks, "int64"),
        _copied(dump.values, dump.blocks * side * side, dtype).reshape(dump.blocks, side, side),
        _copied(dump.b, dump.rows, dtype) if dump.b else None,
        bool(dump.is_partial),
    )


def read_status(info: Any) -> ServerStatus:
    return read(ServerStatus, info, devices=tuple(read(Device, each.contents) for each in info.devices[: info.ranks]))
