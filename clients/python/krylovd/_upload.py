"""The arguments of Client.matrix(), and the kd_matrix_desc that says the same."""

import ctypes
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _abi
from ._arrays import Arrays, DenseEntries, Member, as_array, as_integers, as_values, from_scipy, is_matrix
from ._device import DeviceArray
from ._errors import InputError
from ._library import Option, c_string

_FORMATS = {"csr": _abi.KD_CSR, "bsr": _abi.KD_BSR, "coo": _abi.KD_COO}
_VALUE_TYPES = {"d": _abi.KD_FP64, "f": _abi.KD_FP32, "D": _abi.KD_COMPLEX_FP64, "F": _abi.KD_COMPLEX_FP32}


def value_type(array: NDArray[Any] | DeviceArray) -> int:
    return _VALUE_TYPES[array.dtype.char]


def filled(kind: type[ctypes.Structure], **members: Any) -> ctypes.Structure:
    """A struct that starts with its own size. An array stands for its address, and lasts as long as the struct."""
    struct = kind(struct_size=ctypes.sizeof(kind))
    for name, value in members.items():
        if isinstance(value, np.ndarray | DeviceArray):
            setattr(struct, f"{name}_array", value)
            setattr(struct, name, value.address if isinstance(value, DeviceArray) else value.ctypes.data)
            continue
        setattr(struct, name, value)
        if isinstance(value, int | np.integer) and getattr(struct, name) != value:  # ctypes drops the high bits
            raise InputError(f"{name} cannot be {value}")
    return struct


def describe_member(member: Member | None) -> Any:
    if member is None:
        return None
    place = {name: getattr(member, name) for name in ("number", "count", "first_row", "rows")}
    return ctypes.pointer(filled(_abi.kd_member, group=c_string("group", member.group), **place))


def as_labels(fields: ArrayLike) -> NDArray[np.int32]:
    """A mask serves too, and so do whole numbers as numpy.loadtxt() and scipy.io.loadmat() return them."""
    labels = as_array(fields, "fields")
    labels = labels.ravel() if labels.ndim == 2 and 1 in labels.shape else labels
    if labels.dtype.kind not in "bf":
        return as_integers(labels, "fields", np.int32)
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int32)
    for row in np.flatnonzero(whole != labels)[:1]:
        raise InputError(f"fields must be whole numbers from 0, but row {row} has {labels.flat[row]}")
    return as_integers(whole, "fields", np.int32)


def as_points(coordinates: ArrayLike | None) -> NDArray[np.float64]:
    """A copy, with a point in each row."""
    points = as_values(np.empty(0) if coordinates is None else coordinates, "coordinates")
    if points.dtype.kind == "c" or points.ndim not in (1, 2) or points.shape[1:] not in ((), (1,), (2,), (3,)):
        raise InputError(f"coordinates must be real and of shape (points, 1 to 3), not {points.dtype} {points.shape}")
    return np.array(points[:, None] if points.ndim == 1 else points, np.float64, order="C")


@dataclass
class Upload:
    matrix: Any
    block_size: int | None
    block_sizes: ArrayLike | None
    row_ranges: ArrayLike | None
    member: Member | None
    options: Mapping[str, Option]
    fields: ArrayLike | None = None
    coordinates: ArrayLike | None = None
    near_null_space: ArrayLike | None = None

    def arrays(self) -> Arrays:
        if not is_matrix(self.matrix):
            self.matrix = DenseEntries(self.matrix)
        arrays = self.matrix if isinstance(self.matrix, Arrays) else from_scipy(self.matrix, self.member)
        if arrays.format == "bsr" and self.block_size not in (None, arrays.entry_size):
            raise InputError(
                f"block_size is {self.block_size}, but the matrix is stored in blocks of {arrays.entry_size}"
            )
        if self.member:
            rows = self.member.columns() if arrays.format == "coo" else self.member.rows
            if arrays.rows != rows:
                raise InputError(f"this member's {arrays.format} arrays must be for {rows} rows, not {arrays.rows}")
        return arrays

    def near_null_vectors(self, arrays: Arrays) -> NDArray[Any]:
        """A copy in the type of the values, with a vector in each column."""
        rows = self.member.rows if self.member else arrays.rows
        given = np.empty((rows, 0)) if self.near_null_space is None else self.near_null_space
        vectors = as_values(given, "near_null_space")
        if vectors.ndim not in (1, 2) or len(vectors) != rows:
            raise InputError(f"near_null_space must have {rows} rows, not the shape {vectors.shape}")
        if not np.can_cast(vectors.dtype, arrays.values.dtype, "same_kind"):
            raise InputError("a real matrix needs a real near_null_space")
        return np.array(vectors[:, None] if vectors.ndim == 1 else vectors, arrays.values.dtype, order="F")

    def describe(self, arrays: Arrays, *, copy: bool = False) -> ctypes.Structure:
        """With `copy`, it refers to none of the caller's memory."""
        sizes = None if self.block_sizes is None else as_integers(self.block_sizes, "block_sizes", np.int32)
        ranges = None if self.row_ranges is None else as_integers(self.row_ranges, "row_ranges", np.int64)
        fields = None if self.fields is None else as_labels(self.fields)
        points, vectors = as_points(self.coordinates), self.near_null_vectors(arrays)
        listed = self.member.ghosts if self.member else None
        ghosts = None if listed is None else as_integers(listed, "ghosts", np.int64)
        if copy:
            arrays, sizes, ranges, fields = deepcopy((arrays, sizes, ranges, fields))
        return filled(
            _abi.kd_matrix_desc,
            format=_FORMATS[arrays.format],
            index_type=_abi.KD_INT32 if arrays.column_index.dtype == np.int32 else _abi.KD_INT64,
            value_type=value_type(arrays.values),
            block_layout=_abi.KD_COLUMN_MAJOR if arrays.column_major else _abi.KD_ROW_MAJOR,
            index_base=arrays.index_base,
            block_size=arrays.entry_size if self.block_size is None else self.block_size,
            rows=self.member.total_rows if self.member else arrays.rows,
            entries=arrays.column_index.size,
            row_index=arrays.row_index,
            column_index=arrays.column_index,
            values=arrays.values,
            variable_block_count=0 if sizes is None else sizes.size,
            variable_block_sizes=sizes,
            row_range_count=0 if ranges is None else ranges.size - 1,
            row_ranges=ranges,
            member=describe_member(self.member),
            field_label_count=0 if fields is None else fields.size,
            field_labels=fields,
            point_count=len(points),
            dimension=points.shape[1],
            coordinates=points,
            near_null_vector_count=vectors.shape[1],
            near_null_vectors=vectors,
            local_indices=ghosts is not None,
            ghost_count=0 if ghosts is None else ghosts.size,
            ghosts=ghosts,
        )
