"""usage: defaults.py

Time to a solution on the real systems for each candidate default: new values, set-up and solve to 1e-8, as the
daemon times them. It needs the krylovd package, the daemon on PATH, and the matrices that the system tests read.
"""

import statistics
import sys
from pathlib import Path

import krylovd

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
import reference

CANDIDATES = [
    {"pc": "bilu0"},
    {"pc": "bilu0", "pc__precision": "fp32"},
    {"pc": "bilu0", "method": "gmres"},
    {"pc": "dilu"},
    {"pc": "eisenstat"},
    {"pc": "chow-patel"},
    {"pc": "subdomain-ilu"},
    {"pc": "vpbjacobi"},
    {"pc": "auto", "method": "auto"},
]
REPEATS, MAX_ITERATIONS = 3, 2000


def seconds(resident, matrix, b, options):
    """None if it does not converge."""
    times = []
    for _ in range(REPEATS):
        resident.update(matrix)
        try:
            result = resident.solve(b, max_iter=MAX_ITERATIONS, **{"method": "bicgstab", **options})
        except (krylovd.PreconditionerError, krylovd.NotConvergedError):
            return None
        times.append(result.setup_seconds - result.analysis_seconds + result.solve_seconds)
    return statistics.median(times)


def main():
    names = sorted({run["system"] for run in reference.PETSC_RUNS if run["method"] == "bcgs+ilu0"})
    table = []
    with krylovd.Client(ranks=1) as client:
        print(f"{client.status().devices[0].name}, {len(names)} systems\n")
        for name in names:
            matrix, b = reference.load(name)
            with client.matrix(matrix, block_size=int(reference.SYSTEMS[name]["block_size"])) as resident:
                table.append([seconds(resident, matrix, b, options) for options in CANDIDATES])
    print("| Options | Solved | Time against the first, geometric mean | Sum over those solved, ms |")
    print("|---|---|---|---|")
    for k, options in enumerate(CANDIDATES):
        solved = [row[k] for row in table if row[k]]
        ratio = statistics.geometric_mean(row[k] / row[0] for row in table if row[k] and row[0])
        text = " ".join(f"{key.replace('__', '.')}={value}" for key, value in options.items())
        print(f"| `{text}` | {len(solved)} | {ratio:.2f} | {1e3 * sum(solved):.0f} |")


if __name__ == "__main__":
    main()
