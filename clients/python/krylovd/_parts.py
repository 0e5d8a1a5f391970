"""A complex b for a real matrix: its real and imaginary parts are solved as two columns."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._results import ColumnResult, Result, check_converged, read_result


def split_parts(vectors: NDArray[Any]) -> NDArray[Any]:
    """All real parts, and then all imaginary ones."""
    return np.asfortranarray(np.column_stack([vectors.real, vectors.imag]))


def _worse(real: ColumnResult, imaginary: ColumnResult) -> ColumnResult:
    worse = max(real, imaginary, key=lambda part: (not part.converged, part.reason != "converged", part.iterations))
    return dataclasses.replace(
        worse,
        residual_norm=math.hypot(real.residual_norm, imaginary.residual_norm),
        relative_residual=float(np.maximum(real.relative_residual, imaginary.relative_residual)),
    )


def read_joined(x: NDArray[Any], parts: NDArray[Any], must_converge: bool, report: Any) -> Result:
    """Fills x from its parts."""
    result, count = read_result(parts, False, report), parts.shape[1] // 2
    x.real, x.imag = parts[:, :count].reshape(x.shape), parts[:, count:].reshape(x.shape)
    columns = tuple(map(_worse, result.columns[:count], result.columns[count:]))
    return check_converged(dataclasses.replace(result, x=x, columns=columns), must_converge)
