"""Wells, and the kd_wells_desc that lists them."""

import ctypes
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _abi
from ._arrays import as_integers, as_values
from ._errors import InputError
from ._upload import filled, value_type


@dataclass(frozen=True, eq=False)
class Well:
    """One term of A - B^T inv(D) C.

    `cells` are the perforated block rows. b and c hold the well's rows of B and C at those cells, in the shape
    (unknowns, len(cells) * block_size), and d is of shape (unknowns, unknowns).
    """

    cells: ArrayLike
    b: ArrayLike
    c: ArrayLike
    d: ArrayLike


def _arrays_of(well: Well, name: str, block_size: int) -> dict[str, NDArray[Any]]:
    cells, d = as_integers(well.cells, f"cells of {name}", np.int64), as_values(well.d, f"d of {name}")
    if d.ndim != 2 or d.shape[0] != d.shape[1]:
        raise InputError(f"d of {name} must be square, not of shape {d.shape}")
    arrays = {"sizes": np.array(len(d)), "perforation_counts": np.array(cells.size), "cells": cells, "d": d}
    for part in ("b", "c"):
        coupling = as_values(getattr(well, part), f"{part} of {name}")
        if coupling.shape != (shape := (len(d), cells.size * block_size)):
            raise InputError(f"{part} of {name} must be of shape {shape}, not {coupling.shape}")
        arrays[part] = coupling.reshape(len(d), cells.size, block_size).swapaxes(0, 1)
    return arrays


def describe_wells(wells: Iterable[Well], block_size: int, index_base: int) -> ctypes.Structure:
    each = [_arrays_of(well, f"well {number}", block_size) for number, well in enumerate(wells, index_base)]
    if not each:
        return filled(_abi.kd_wells_desc)
    joined = {name: np.concatenate([arrays[name] for arrays in each], axis=None) for name in each[0]}
    common = np.result_type(joined["b"], joined["c"], joined["d"])
    types = {"sizes": np.int32, "perforation_counts": np.int32, "cells": np.int64}
    joined = {name: array.astype(types.get(name, common), copy=False) for name, array in joined.items()}
    return filled(
        _abi.kd_wells_desc, index_type=_abi.KD_INT64, value_type=value_type(joined["d"]), count=len(each), **joined
    )
