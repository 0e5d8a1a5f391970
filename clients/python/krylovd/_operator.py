"""A matrix-free operator that stays on the daemon."""

import ctypes
import functools
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _abi
from ._arrays import as_array, as_integers
from ._basis import Basis, as_doubles, describe_basis
from ._connection import Connection
from ._errors import InputError
from ._library import Option, check, encode_options, library
from ._matrix import Matrix
from ._request import Request
from ._resident import Resident, nothing
from ._upload import filled


@dataclass
class Mesh:
    basis: Basis
    connectivity: ArrayLike
    coordinates: ArrayLike
    dirichlet: ArrayLike
    index_base: int

    def describe(self) -> ctypes.Structure:
        connectivity = as_array(self.connectivity, "connectivity")
        coordinates = as_doubles(self.coordinates, "coordinates")
        for name, array, width in (
            ("connectivity", connectivity, self.basis.element_nodes),
            ("coordinates", coordinates, self.basis.dimension),
        ):
            if array.ndim != 2 or array.shape[1] != width:
                raise InputError(f"{name} must be of shape (count, {width}), not {array.shape}")
        narrow = connectivity.dtype == np.int32
        dirichlet = as_integers(self.dirichlet, "dirichlet", np.int32 if narrow else np.int64)
        return filled(
            _abi.kd_operator_desc,
            basis=ctypes.pointer(describe_basis(self.basis)),
            index_type=_abi.KD_INT32 if narrow else _abi.KD_INT64,
            index_base=self.index_base,
            elements=len(connectivity),
            nodes=len(coordinates),
            connectivity=as_integers(connectivity.ravel(), "connectivity", np.int32 if narrow else np.int64),
            coordinates=coordinates,
            dirichlet_count=dirichlet.size,
            dirichlet_nodes=dirichlet if dirichlet.size else None,
        )


class Operator(Matrix):
    """Made by Client.operator(). It is solved with as a Matrix, but takes new coefficients in place of values."""

    _points = 0, 0  # the shape of a coefficient; one that has been opened takes none

    def __init__(
        self,
        connection: Connection,
        mesh: Mesh,
        terms: tuple[ArrayLike, ArrayLike],
        wait: bool,
        options: Mapping[str, Option],
    ) -> None:
        Resident.__init__(self, connection)
        if not wait:
            mesh, terms = deepcopy((mesh, terms))
        desc = mesh.describe()
        self.rows, self._points = desc.nodes, (desc.elements, mesh.basis.element_points)
        self.shape, self.dtype = (self.rows, self.rows), np.dtype(np.float64)
        self._block_size, self._index_base = 1, mesh.index_base
        self._member = None
        desc.coefficients = ctypes.pointer(self._describe(*terms))
        arguments = connection.resources.client, desc, encode_options(options), ctypes.byref(self._handle)
        self.upload = None
        if wait:
            with connection.call():
                check(library().kd_operator_create(*arguments))
        else:
            submit = functools.partial(library().kd_submit_operator_create, *arguments)
            self.upload = self._request(submit, nothing, desc)

    def _term(self, name: str, coefficient: ArrayLike) -> dict[str, float | NDArray[np.float64]]:
        self._connection.await_writers(coefficient)
        array = as_doubles(coefficient, name)
        if array.ndim == 0:
            return {name: float(array)}
        if array.shape == self._points[:1]:
            array = np.repeat(array, self._points[1])
        elif array.shape != self._points:
            raise InputError(
                f"{name} must be a number, or of shape {self._points[:1]} or {self._points}, not {array.shape}"
            )
        return {name: 1.0, f"{name}_at_points": array}

    def _describe(self, mass: ArrayLike, diffusion: ArrayLike) -> ctypes.Structure:
        return filled(_abi.kd_coefficients, **self._term("mass", mass), **self._term("diffusion", diffusion))

    def set_coefficients(self, *, mass: ArrayLike = 0, diffusion: ArrayLike = 0) -> None:
        """Replaces both coefficients."""
        self._change(library().kd_operator_update, self._describe(mass, diffusion))

    def submit_coefficients(self, *, mass: ArrayLike = 0, diffusion: ArrayLike = 0) -> Request[None]:
        """As set_coefficients(), in the background."""
        desc = self._describe(self._snapshot(mass), self._snapshot(diffusion))
        return self._submit_change(library().kd_submit_operator_update, desc, inputs=[mass, diffusion])

    def apply(self, x: ArrayLike) -> NDArray[np.float64]:
        """The product with a vector, or with each column of x."""
        vectors = self._vectors(x, "x").astype(np.float64, copy=False)
        product = np.empty_like(vectors)
        columns = vectors.size // self.rows
        with self._connection.call():
            check(library().kd_operator_apply(self._live_handle(), columns, vectors.ctypes, product.ctypes))
        return product

    def __matmul__(self, b: Any) -> NDArray[np.float64]:
        return self.apply(b)
