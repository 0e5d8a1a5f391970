"""usage: coarsening.py

Iterations to 1e-8, and operator complexity, of krylovd's multigrid and of other ways to coarsen and interpolate, which
PyAMG builds. All get the same smoother and Krylov method. It needs PyAMG, the krylovd package, and the daemon on PATH.
"""

import functools
import sys
from pathlib import Path

import numpy as np
import pyamg
import scipy.sparse as sp

import krylovd

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from systems import diffusion, poisson, relative_residual

SIDE, MAX_ITERATIONS, RTOL = 32, 200, 1e-8
CLASSICAL = ("classical", {"theta": 0.3, "norm": "min"})
AGGREGATION = functools.partial(pyamg.smoothed_aggregation_solver, strength=CLASSICAL, improve_candidates=None)
OTHERS = {
    "PMIS, direct": functools.partial(pyamg.ruge_stuben_solver, strength=CLASSICAL, CF="PMIS", interpolation="direct"),
    "Smoothed aggregation": functools.partial(AGGREGATION, smooth=("jacobi", {"filter_entries": True})),
    "Plain aggregation": functools.partial(AGGREGATION, smooth=None),
}
OURS = {
    "PMIS, extended+e (the default)": {},
    "`amg.weights=2`": {"amg__weights": 2},
    "`amg.threshold=0.5`": {"amg__threshold": 0.5},
    "`amg.sweeps=2`": {"amg__sweeps": 2},
}


def problems():
    rng, sides = np.random.default_rng(0), (SIDE,) * 3
    varied = diffusion(rng, sides, 1e6)
    upwind = sp.kron(sp.eye(SIDE**2), sp.diags([-1.0, 1.0], [-1, 0], shape=(SIDE, SIDE)))
    yield "Poisson", poisson(*sides), "cg"
    yield "Contrast 10⁶", varied, "cg"
    yield "And anisotropic", diffusion(rng, sides, 1e4, (1, 1e-2, 1e3)), "cg"
    yield "And upwinded", (varied + 1e-3 * upwind).tocsr(), "bicgstab"


def l1_jacobi(sizes, matrix, x, b):
    x += 1.5 * (b - matrix @ x) / sizes


def by_pyamg(build, matrix, b, method):
    hierarchy = build(matrix, max_coarse=96, max_levels=30)
    for level in hierarchy.levels[:-1]:
        level.presmoother = level.postsmoother = functools.partial(l1_jacobi, abs(level.A) @ np.ones(level.A.shape[0]))
    residuals = []
    x = hierarchy.solve(b, tol=RTOL, maxiter=MAX_ITERATIONS, accel=method, residuals=residuals)
    return x, len(residuals) - 1, hierarchy.operator_complexity()


def by_krylovd(client, options, matrix, b, method):
    with client.matrix(matrix) as resident:
        result = resident.solve(b, pc="amg", method=method, rtol=RTOL, max_iter=MAX_ITERATIONS, check=False, **options)
    return result.x, result.iterations, result.amg_operator_complexity


def main():
    systems = list(problems())
    print("| Coarsening and interpolation |", " | ".join(name for name, _, _ in systems), "|")
    print("|---|" + "---:|" * len(systems))
    with krylovd.Client(ranks=1) as client:
        solvers = {name: functools.partial(by_krylovd, client, options) for name, options in OURS.items()}
        solvers |= {name: functools.partial(by_pyamg, build) for name, build in OTHERS.items()}
        for name, solver in solvers.items():
            cells = []
            for _, matrix, method in systems:
                b = matrix @ np.random.default_rng(1).standard_normal(matrix.shape[0]) + 1e-3
                x, iterations, complexity = solver(matrix, b, method)
                count = iterations if relative_residual(matrix, x, b) < 2 * RTOL else f"over {iterations}"
                cells.append(f"{count} ({complexity:.1f})")
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
