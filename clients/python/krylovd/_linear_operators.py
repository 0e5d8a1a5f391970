"""A resident matrix's inverse and preconditioner, as SciPy's LinearOperators."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Application = Callable[[NDArray[Any]], NDArray[Any]]


def linear_operator(rows: int, dtype: np.dtype[Any], apply: Application, transposed: Application | None = None) -> Any:
    """Both take a vector or columns. They get double precision, so that rounding does not depend on the argument."""
    from scipy.sparse.linalg import LinearOperator  # type: ignore[import-untyped, import-not-found, unused-ignore]

    double = np.promote_types(dtype, np.float64)

    def widened(vectors: Any) -> NDArray[Any]:
        return np.asarray(vectors, np.promote_types(vectors.dtype, double))

    def product(vectors: Any) -> NDArray[Any]:
        return apply(widened(vectors))

    def adjoint(vectors: Any) -> NDArray[Any]:
        if transposed is None:
            raise NotImplementedError("the preconditioner has no adjoint: choose a method that needs none")
        return transposed(widened(vectors).conj()).conj()

    return LinearOperator((rows, rows), product, adjoint, matmat=product, rmatmat=adjoint, dtype=double)
