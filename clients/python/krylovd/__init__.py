"""Solve sparse linear systems on a krylovd daemon.

x = krylovd.solve(A, b, rtol=1e-10).x  # or NotConvergedError
"""

from ._arrays import Arrays, Member, bsr, coo, csr
from ._basis import Basis, lagrange_basis
from ._buffer import is_shared
from ._client import Client, solve
from ._dense import DenseMatrix, RectangularMatrix
from ._errors import (
    CancelledError,
    DeadlineError,
    DeviceError,
    Error,
    InputError,
    InternalError,
    LibraryError,
    LostError,
    NotConvergedError,
    NotFiniteError,
    OutOfMemoryError,
    PreconditionerError,
    ProtocolError,
    RefusedError,
    UnreachableError,
)
from ._jobs import Job
from ._keys import create_key
from ._library import library_version
from ._matrix import Matrix
from ._operator import Operator
from ._request import Request
from ._results import (
    ColumnResult,
    Device,
    Dump,
    Fallback,
    JobInfo,
    Key,
    MatrixInfo,
    Measurement,
    Progress,
    Result,
    ServerStatus,
)
from ._wells import Well

__all__ = [
    "Arrays",
    "Basis",
    "CancelledError",
    "Client",
    "ColumnResult",
    "DeadlineError",
    "DenseMatrix",
    "Device",
    "DeviceError",
    "Dump",
    "Error",
    "Fallback",
    "InputError",
    "InternalError",
    "Job",
    "JobInfo",
    "Key",
    "LibraryError",
    "LostError",
    "Matrix",
    "MatrixInfo",
    "Measurement",
    "Member",
    "NotConvergedError",
    "NotFiniteError",
    "Operator",
    "OutOfMemoryError",
    "PreconditionerError",
    "Progress",
    "ProtocolError",
    "RectangularMatrix",
    "RefusedError",
    "Request",
    "Result",
    "ServerStatus",
    "UnreachableError",
    "Well",
    "bsr",
    "coo",
    "create_key",
    "csr",
    "is_shared",
    "lagrange_basis",
    "library_version",
    "solve",
]
