"""The Krylov methods take SciPy's steps. Unlike test_reference.py, this needs no files from outside the project."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from systems import diffusion

STEPS, RESTART = 8, 4


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("method", ["cg", "bicgstab", "gmres", "fgmres"])
def test_the_iterate_is_scipys(client, method):
    rng = np.random.default_rng(0)
    matrix = diffusion(rng, (12, 11), 10)
    if method != "cg":
        matrix = (matrix + 0.2 * sp.triu(matrix, 1) + 0.1 * sp.eye(132)).tocsr()
    b, inverse = rng.standard_normal(132), sp.diags(1 / matrix.diagonal())
    if method in ("cg", "bicgstab"):
        expected = getattr(sla, method)(matrix, b, M=inverse, atol=0, maxiter=STEPS)[0]
    else:  # SciPy's GMRES would precondition from the left
        expected = inverse @ sla.gmres(matrix @ inverse, b, atol=0, restart=RESTART, maxiter=STEPS // RESTART)[0]
    options = {"method": method, "pc": "jacobi", "pc__precision": "fp64", "restart": RESTART, "max_iter": STEPS}
    with client.matrix(matrix, **options) as resident:
        result = resident.solve(b, check=False)
    assert (result.reason, result.iterations) == ("max_iterations", STEPS)
    assert np.linalg.norm(result.x - expected) <= 1e-9 * np.linalg.norm(expected)
