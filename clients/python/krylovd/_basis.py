"""Tensor-product bases, and their actions on batches of elements."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _abi
from ._arrays import as_values
from ._connection import Connection
from ._errors import InputError
from ._library import Option, check, encode_options, library
from ._upload import filled

_QUADRATURES = {"gauss": _abi.KD_GAUSS, "gauss-lobatto": _abi.KD_GAUSS_LOBATTO}


def as_doubles(values: ArrayLike, name: str) -> NDArray[np.float64]:
    array = as_values(values, name)
    if array.dtype.kind == "c":
        raise InputError(f"{name} must be real")
    return np.asarray(array, dtype=np.float64, order="C")


@dataclass(frozen=True, eq=False)
class Basis:
    """P functions of one variable at Q quadrature points, and their products in `dimension` variables.

    The matrices are of shape (Q, P). An element's nodes and points are numbered with the first direction running
    fastest. The positions, on [-1, 1], are filled in by lagrange_basis().
    """

    dimension: int
    interpolation: NDArray[np.float64]
    gradient: NDArray[np.float64]
    weights: NDArray[np.float64]
    node_positions: NDArray[np.float64] | None = None
    point_positions: NDArray[np.float64] | None = None

    def __post_init__(self) -> None:
        for name in ("interpolation", "gradient", "weights"):
            object.__setattr__(self, name, as_doubles(getattr(self, name), name))
        shapes = self.interpolation.shape, self.gradient.shape, self.weights.shape
        if len(shapes[0]) != 2 or shapes[1:] != (shapes[0], shapes[0][:1]):
            raise InputError(f"a basis's tables must be of shapes (Q, P), (Q, P) and (Q,), not {shapes}")
        if self.dimension not in (1, 2, 3):
            raise InputError(f"the basis's dimension is {self.dimension}; it can be 1 to 3")

    @property
    def element_nodes(self) -> int:
        """P to the power of the dimension."""
        return int(self.interpolation.shape[1] ** self.dimension)

    @property
    def element_points(self) -> int:
        """Q to the power of the dimension."""
        return int(self.weights.size**self.dimension)


def lagrange_basis(
    dimension: int, nodes: int, points: int, quadrature: Literal["gauss", "gauss-lobatto"] = "gauss"
) -> Basis:
    """Lagrange polynomials of order `nodes` - 1 on Gauss-Lobatto nodes."""
    if quadrature not in _QUADRATURES:
        raise InputError(f"the quadrature is {quadrature!r}; it can be {' or '.join(map(repr, _QUADRATURES))}")
    sizes = filled(_abi.kd_basis, nodes=nodes, points=points)
    arguments = sizes.nodes, sizes.points, _QUADRATURES[quadrature]
    check(library().kd_basis_lagrange(*arguments, *[None] * 5))  # before the sizes make any array
    tables = [np.empty(shape) for shape in ((nodes,), (points,), (points,), (points, nodes), (points, nodes))]
    check(library().kd_basis_lagrange(*arguments, *(table.ctypes for table in tables)))
    node_positions, point_positions, weights, interpolation, gradient = tables
    return Basis(dimension, interpolation, gradient, weights, node_positions, point_positions)


def describe_basis(basis: Basis) -> ctypes.Structure:
    points, nodes = basis.interpolation.shape
    tables = {name: getattr(basis, name) for name in ("interpolation", "gradient", "weights")}
    return filled(_abi.kd_basis, dimension=basis.dimension, nodes=nodes, points=points, **tables)


def _run(connection: Connection, basis: Basis, options: Mapping[str, Option], **batch: Any) -> NDArray[np.float64]:
    desc = filled(_abi.kd_basis_batch, **batch)
    with connection.call() as client:
        check(library().kd_basis_apply(client, describe_basis(basis), desc, encode_options(options)))
    return np.asarray(batch["output"])


def apply_basis(
    connection: Connection, basis: Basis, action: int, values: ArrayLike, transpose: bool, options: Mapping[str, Option]
) -> NDArray[np.float64]:
    at_points = (basis.dimension, basis.element_points) if action == _abi.KD_GRADIENT else (basis.element_points,)
    before, after = (at_points, (basis.element_nodes,)) if transpose else ((basis.element_nodes,), at_points)
    array = as_doubles(values, "the values")
    if array.shape[-len(before) :] != before:
        raise InputError(f"the values' shape must end in {before}, and is {array.shape}")
    fields = array.shape[: -len(before)]
    batch = {"action": action, "transposed": bool(transpose), "elements": int(np.prod(fields))}
    return _run(connection, basis, options, input=array, output=np.empty(fields + after), **batch)


def basis_weights(connection: Connection, basis: Basis, options: Mapping[str, Option]) -> NDArray[np.float64]:
    return _run(connection, basis, options, action=_abi.KD_WEIGHTS, elements=1, output=np.empty(basis.element_points))
