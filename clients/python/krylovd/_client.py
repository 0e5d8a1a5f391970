"""A connection to a daemon, and the solve that needs no more than one call."""

import ctypes
import os
from types import TracebackType
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _abi
from ._arrays import AnyMatrix, Member, SparseMatrix, as_values
from ._basis import Basis, apply_basis, basis_weights
from ._buffer import zeros
from ._connection import Connection, ProgressCallback
from ._dense import DenseMatrix, RectangularMatrix, dense_zeros, upload_dense
from ._jobs import Job
from ._kept import list_jobs, list_matrices, open_matrix
from ._library import Option, c_string, check, encode_options, library, text
from ._matrix import Matrix
from ._operator import Mesh, Operator
from ._results import JobInfo, MatrixInfo, Result, ServerStatus, read_status
from ._upload import Upload


class Client:
    """A connection to the daemon at `address`, at $KRYLOVD_SERVER, or else to a private one that ends with the client.

    The address may be the path of a connection file. The options are kd_connect's, such as key, ranks, device and
    timeout. Threads take turns on one client.
    """

    def __init__(self, address: str | os.PathLike[str] | None = None, **options: Option) -> None:
        self._connection = Connection(None if address is None else os.fspath(address), encode_options(options))
        self.address = text(library().kd_client_address(self._connection.resources.client))

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: TracebackType | None) -> None:
        self._connection.close(raise_dropped=exception is None)

    def close(self) -> None:
        """Disconnects, and releases this client's matrices. Raises the error of a dropped request that has failed."""
        self._connection.close(raise_dropped=True)

    def set_progress(self, callback: ProgressCallback | None) -> None:
        """Has `callback` called about ten times a second while a call waits. Returning True cancels that call."""
        self._connection.progress = callback

    def matrix(
        self,
        matrix: AnyMatrix,
        *,
        block_size: int | None = None,
        block_sizes: ArrayLike | None = None,
        fields: ArrayLike | None = None,
        coordinates: ArrayLike | None = None,
        near_null_space: ArrayLike | None = None,
        row_ranges: ArrayLike | None = None,
        member: Member | None = None,
        wait: bool = True,
        **options: Option,
    ) -> Matrix:
        """Uploads a matrix. The options become the defaults of its solves.

        block_size groups the entries of a scalar format into square blocks; block_sizes are the diagonal blocks of
        pc="vpbjacobi"; fields, coordinates and near_null_space are as in Matrix's set_ methods; rank r owns the rows
        from row_ranges[r] up to row_ranges[r + 1]. A member passes its own rows. With wait=False the upload goes on in
        the background, as the request in the matrix's `upload`.
        """
        upload = Upload(
            matrix, block_size, block_sizes, row_ranges, member, options, fields, coordinates, near_null_space
        )
        return Matrix(self._connection, upload, wait)

    def dense(self, matrix: ArrayLike, **options: Option) -> DenseMatrix:
        """Uploads a dense matrix, or a vector as one column. Single precision stays so; all else becomes double."""
        return upload_dense(self._connection, matrix, options)

    def dense_zeros(self, shape: tuple[int, int], dtype: DTypeLike = np.float64, **options: Option) -> DenseMatrix:
        """Makes a dense matrix on the daemon, with nothing to upload: a place for products."""
        return dense_zeros(self._connection, shape, as_values(np.zeros(0, dtype), "the matrix"), options)

    def rectangular(self, matrix: SparseMatrix, **options: Option) -> RectangularMatrix:
        """Uploads a sparse matrix of any shape, for products."""
        return RectangularMatrix(self._connection, matrix, options)

    def keep(
        self,
        name: str,
        matrix: AnyMatrix,
        *,
        block_size: int | None = None,
        block_sizes: ArrayLike | None = None,
        fields: ArrayLike | None = None,
        coordinates: ArrayLike | None = None,
        near_null_space: ArrayLike | None = None,
        row_ranges: ArrayLike | None = None,
        **options: Option,
    ) -> Matrix:
        """As matrix(), and keeps it under a name until remove(). Any other upload does so with the option keep=NAME."""
        upload = Upload(
            matrix, block_size, block_sizes, row_ranges, None, options, fields, coordinates, near_null_space
        )
        return Matrix(self._connection, upload, wait=True, name=name)

    def open(self, name: str | int) -> Any:
        """A kept matrix, or any of the user's by its id: of the class that made it, but not to be changed."""
        return open_matrix(self._connection, str(name))

    def remove(self, name: str) -> None:
        """Removes a kept matrix. Those who have it open can go on using it."""
        with self._connection.call() as client:
            check(library().kd_matrix_remove(client, c_string("name", name)))

    def matrices(self) -> list[MatrixInfo]:
        """All of the user's matrices, kept or not."""
        return list_matrices(self._connection)

    def jobs(self) -> list[JobInfo]:
        """The user's detached jobs, the oldest first."""
        return list_jobs(self._connection)

    def job(self, number: int) -> Job:
        """A detached job that any of the user's clients has submitted."""
        return Job(self._connection, number)

    def operator(
        self,
        basis: Basis,
        connectivity: ArrayLike,
        coordinates: ArrayLike,
        *,
        mass: ArrayLike = 0,
        diffusion: ArrayLike = 0,
        dirichlet: ArrayLike = (),
        index_base: int = 0,
        wait: bool = True,
        **options: Option,
    ) -> Operator:
        """Uploads a mesh, for the weak form of mass * u - div(diffusion * grad u) without a matrix.

        connectivity has a row for each element, and coordinates one for each node. A coefficient is a number, or has
        one for each element, or for each element and quadrature point. At the `dirichlet` nodes, b holds u.
        """
        mesh = Mesh(basis, connectivity, coordinates, dirichlet, index_base)
        return Operator(self._connection, mesh, (mass, diffusion), wait, options)

    def interpolate(
        self, basis: Basis, values: ArrayLike, *, transpose: bool = False, **options: Option
    ) -> NDArray[np.float64]:
        """From values of shape (..., element_nodes) to (..., element_points), or back with `transpose`."""
        return apply_basis(self._connection, basis, _abi.KD_INTERPOLATE, values, transpose, options)

    def gradient(
        self, basis: Basis, values: ArrayLike, *, transpose: bool = False, **options: Option
    ) -> NDArray[np.float64]:
        """Likewise to the derivatives along the reference directions, of shape (..., dimension, element_points)."""
        return apply_basis(self._connection, basis, _abi.KD_GRADIENT, values, transpose, options)

    def quadrature_weights(self, basis: Basis, **options: Option) -> NDArray[np.float64]:
        """The weight of each point of the reference element."""
        return basis_weights(self._connection, basis, options)

    def shared_zeros(
        self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float64, order: Literal["C", "F"] = "C"
    ) -> NDArray[Any]:
        """As numpy.zeros, in memory that a daemon on the same host reads and writes in place."""
        return zeros(self._connection, shape, np.dtype(dtype), order)

    def status(self) -> ServerStatus:
        """Answered at once, also while the daemon solves for another client."""
        info = ctypes.POINTER(_abi.kd_server_info)()
        with self._connection.call() as client:
            try:
                check(library().kd_server_status(client, ctypes.byref(info)))
                return read_status(info.contents)
            finally:
                library().kd_server_info_free(ctypes.byref(info))

    def stop_server(self) -> None:
        """Asks the daemon to cancel what it is doing and end."""
        with self._connection.call() as client:
            check(library().kd_server_stop(client))

    def drain_server(self) -> None:
        """Asks the daemon to take no new jobs, and to end when those that it has are over."""
        with self._connection.call() as client:
            check(library().kd_server_drain(client))


def solve(
    matrix: AnyMatrix,
    b: ArrayLike | SparseMatrix,
    *,
    guess: ArrayLike | None = None,
    server: str | os.PathLike[str] | None = None,
    key: str | os.PathLike[str] | None = None,
    block_size: int | None = None,
    block_sizes: ArrayLike | None = None,
    fields: ArrayLike | None = None,
    coordinates: ArrayLike | None = None,
    near_null_space: ArrayLike | None = None,
    check: bool = True,
    **options: Option,
) -> Result:
    """Connects, uploads, solves and disconnects. For more than one solve, keep a Client and a Matrix."""
    with Client(server, key=key, device=options.get("device")) as client:
        upload = Upload(matrix, block_size, block_sizes, None, None, options, fields, coordinates, near_null_space)
        resident = Matrix(client._connection, upload, wait=True, updatable=False)
        return resident.solve(b, guess=guess, check=check)
