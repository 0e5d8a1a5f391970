"""Detached jobs, which go on without their client."""

import ctypes
import functools

import numpy as np

from . import _abi
from ._connection import Connection
from ._errors import InputError
from ._library import check, library
from ._results import JobInfo, Result, read_job, read_result, with_report


class Job:
    """Made by Matrix.detach_solve(), or by Client.job() from its number, `id`."""

    def __init__(self, connection: Connection, number: int) -> None:
        if ctypes.c_int64(number).value != number:  # ctypes drops the high bits
            raise InputError(f"there is no job {number}")
        self._connection, self.id = connection, number

    def wait(self, timeout: float | None = None) -> JobInfo:
        """Waits at most that many seconds for the end, and returns the job's state. Ctrl-C leaves it running."""
        info = ctypes.POINTER(_abi.kd_job_info)()
        seconds = -1 if timeout is None else max(timeout, 0)
        with self._connection.call() as client:
            try:
                check(library().kd_job_wait(client, self.id, seconds, ctypes.byref(info)))
                return read_job(info.contents)
            finally:
                library().kd_job_info_free(ctypes.byref(info))

    def info(self) -> JobInfo:
        """The job's current state."""
        return self.wait(0)

    def result(self, *, check: bool = True) -> Result:
        """Waits for the end, and returns or raises what solve() would have. A single column comes as a vector."""
        info = self.wait()
        shape = (info.result_rows,) if info.result_columns == 1 else (info.result_rows, info.result_columns)
        x = np.empty(shape, info.dtype, order="F")
        with self._connection.call() as client:
            fetch = functools.partial(library().kd_job_fetch, client, self.id, x.ctypes, x.nbytes)
            return with_report(fetch, functools.partial(read_result, x, check))

    def cancel(self) -> None:
        """Returns once the job has ended. One that was too far along still succeeds."""
        with self._connection.call() as client:
            check(library().kd_job_cancel(client, self.id))

    def remove(self) -> None:
        """Deletes a job that has ended, with its result."""
        with self._connection.call() as client:
            check(library().kd_job_remove(client, self.id))
