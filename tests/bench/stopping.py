"""usage: stopping.py

What the scaled residual test costs on the real systems: the iterations until the plain test alone is met, and until
both are, with the error in x at each. It lists the solves that take more than 3 further iterations, and more than 10%.
It needs the krylovd package, the daemon on PATH, and the matrices that the system tests read.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import scipy.sparse.linalg

import krylovd

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
import reference

SOLVERS = [{}, {"method": "bicgstab", "pc": "bilu0"}, {"method": "gmres", "pc": "bilu0"}]
TOLERANCES, MAX_ITERATIONS = (1e-2, 1e-8), 1000


def exception(client, name, ranks, options):
    """A row of the table, or None."""
    matrix, b = reference.load(name)
    placement = {"block_size": int(reference.SYSTEMS[name]["block_size"]), "ranks": ranks}

    def solve(max_iter):
        with client.matrix(matrix, **placement) as resident:
            return resident.solve(b, max_iter=max_iter, history=True, check=False, **options)

    result = solve(MAX_ITERATIONS)
    plain = int(np.argmax(result.columns[0].history <= options["rtol"]))
    if not result.converged or result.iterations <= max(plain + 3, 1.1 * plain):
        return None
    right = scipy.sparse.linalg.spsolve(matrix.tocsc(), b)
    errors = [f"{np.linalg.norm(x - right) / np.linalg.norm(right):.0e}" for x in (solve(plain).x, result.x)]
    solver = f"{result.method}, {result.pc}" if "pc" in options else "auto"
    return [name, solver, f"{options['rtol']:.0e}", ranks, plain, result.iterations, *errors]


def main():
    solves = 0
    print("| System | Solver | rtol | Ranks | Plain test | Both tests | Error then | Error now |\n" + "|---" * 8 + "|")
    with krylovd.Client(ranks=2) as client:
        for name in dict.fromkeys(run["system"] for run in reference.PETSC_RUNS if run["method"] == "bcgs+ilu0"):
            for ranks, solver, rtol in itertools.product((1, 2), SOLVERS, TOLERANCES):
                solves += 1
                if row := exception(client, name, ranks, {**solver, "rtol": rtol}):
                    print("|", " | ".join(map(str, row)), "|", flush=True)
    print(f"\nof {solves} solves")


if __name__ == "__main__":
    main()
