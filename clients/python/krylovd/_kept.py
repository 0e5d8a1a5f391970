"""Matrices that the user keeps on the daemon, and the lists of their matrices and jobs."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

from . import _abi
from ._connection import Connection
from ._dense import DenseMatrix, RectangularMatrix
from ._library import c_string, check, library
from ._matrix import Matrix
from ._operator import Operator
from ._resident import Resident
from ._results import JobInfo, MatrixInfo, read_job, read_matrix

_CLASSES: dict[str, type[Resident]] = {"dense": DenseMatrix, "rectangular": RectangularMatrix, "operator": Operator}
_Info = TypeVar("_Info")


def open_matrix(connection: Connection, name: str) -> Resident:
    opened = Resident(connection)
    with connection.call() as client:
        check(library().kd_matrix_open(client, c_string("name", name), ctypes.byref(opened._handle)))
    info = opened.info()
    # Only now is it known what the handle stands for.
    opened.__class__ = _CLASSES.get(info.type, Matrix)
    opened._adopt(info)
    return opened


def _listed(connection: Connection, found: Any, ask: Any, free: Any, read: Callable[[Any], _Info]) -> list[_Info]:
    with connection.call() as client:
        try:
            check(ask(client, ctypes.byref(found)))
            return [read(item.contents) for item in found.contents.items[: found.contents.count]]
        finally:
            free(ctypes.byref(found))


def list_matrices(connection: Connection) -> list[MatrixInfo]:
    found = ctypes.POINTER(_abi.kd_matrix_list)()
    return _listed(connection, found, library().kd_list_matrices, library().kd_matrix_list_free, read_matrix)


def list_jobs(connection: Connection) -> list[JobInfo]:
    found = ctypes.POINTER(_abi.kd_job_list)()
    return _listed(connection, found, library().kd_list_jobs, library().kd_job_list_free, read_job)
