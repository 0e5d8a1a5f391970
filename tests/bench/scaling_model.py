"""Estimates the time of a BiCGStab iteration with block ILU(0) on many GPUs, from one GPU and from halo sizes.

An iteration is two ILU applications, two products with a halo exchange each, six vector kernels and three reductions.
How the number of iterations grows with the number of ranks is not modelled.
"""

import argparse
import json
import math
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

VECTOR_KERNELS, REDUCTIONS, BYTES_PER_NUMBER = 6, 3, 8

# A sweep's chain of levels follows a part's diameter, which is this power of its rows.
DIAMETER = 1 / 3

ASSUMPTIONS = {
    "level-us": (0.5, "an ILU sweep's least time for one level"),
    "kernel-us": (5, "the least time of a kernel or a copy, launched without a graph"),
    "readback-us": (19, "waiting for a scalar from the device and sending it back"),
    "latency-us": (2, "the network's latency; a reduction pays it log2(GPUs) times"),
    "message-us": (1, "the further cost of each neighbour"),
    "network-gbs": (25, "each GPU's network bandwidth, in GB/s"),
    "host-gbs": (25, "the bandwidth between device and host, through which halos pass, in GB/s"),
    "most-neighbours": (26, "where the fitted number of neighbours stops growing"),
}


@dataclass(frozen=True)
class Kernels:
    """One iteration's parts on one GPU, in microseconds."""

    ilu: float
    products: float
    vectors: float

    @property
    def total(self) -> float:
        return self.ilu + self.products + self.vectors


@dataclass(frozen=True)
class Halo:
    """The largest halo of a partition into `ranks` parts of `part` rows."""

    ranks: int
    part: float
    rows: float
    neighbours: float
    fitted: bool = False


def read_kernels(bench: dict[str, Any]) -> Kernels:
    for variant in bench["variants"]:
        if [variant[key] for key in ("method", "pc", "kernels", "ranks")] == ["bicgstab", "bilu0", "native", 1]:
            ilu, products = (2e6 * variant["measurements"][name]["seconds"] for name in ("pc_apply", "product"))
            return Kernels(ilu, products, max(0, 1e6 * variant["seconds"]["iteration"] - ilu - products))
    raise ValueError("the benchmark has no variant with bicgstab, bilu0 and native kernels on one rank")


def read_halo(solve: dict[str, Any]) -> Halo:
    if not solve.get("halo_rows"):
        raise ValueError("each solve must have run on several ranks")
    return Halo(solve["ranks"], solve["rows"] / solve["ranks"], solve["halo_rows"], solve["halo_neighbours"])


def power_law(points: list[tuple[float, float]], at: float, what: str) -> float:
    if len({x for x, _ in points}) < 2:
        raise ValueError(f"the fit needs solves with at least two {what}")
    fit = statistics.linear_regression([math.log(x) for x, _ in points], [math.log(y) for _, y in points])
    return math.exp(fit.intercept + fit.slope * math.log(at))


def halo_for(measured: list[Halo], ranks: int, part: float, most_neighbours: float) -> Halo:
    """Rows are fitted to the runs with the most ranks: with few, every part lies at the domain's edge."""
    for halo in measured:
        if (halo.ranks, halo.part) == (ranks, part):
            return halo
    most = max(halo.ranks for halo in measured)
    rows = power_law([(h.part, h.rows) for h in measured if h.ranks == most], part, f"sizes on {most} ranks")
    neighbours = power_law([(h.ranks, h.neighbours) for h in measured], ranks, "rank counts")
    return Halo(ranks, part, rows, min(neighbours, most_neighbours, ranks - 1), fitted=True)


def iteration(one: Kernels, share: float, halo: Halo, given: argparse.Namespace) -> dict[str, float]:
    """Microseconds for each part, on a GPU that holds `share` of the benchmark's rows."""
    chain = min(one.ilu, 4 * given.levels * given.level_us) * share**DIAMETER
    products = max(one.products * share, 2 * given.kernel_us)
    kilobytes = BYTES_PER_NUMBER * halo.rows / 1e3
    # Packing, two copies and the boundary product are queued with the interior product. Only messages overlap it.
    queued = 4 * given.kernel_us + 2 * kilobytes / given.host_gbs
    messages = given.latency_us + halo.neighbours * given.message_us + kilobytes / given.network_gbs
    return {
        "ILU": max(one.ilu * share, chain, 4 * given.kernel_us),
        "Products": products,
        "Vectors": max(one.vectors * share, VECTOR_KERNELS * given.kernel_us),
        "Halos": 2 * queued + max(0, 2 * messages - products),
        "Reductions": REDUCTIONS * (given.readback_us + given.latency_us * math.ceil(math.log2(halo.ranks))),
    }


def print_table(rows: list[dict[str, str]]) -> None:
    for cells in [list(rows[0]), ["---:"] * len(rows[0]), *(list(row.values()) for row in rows)]:
        print(f"| {' | '.join(cells)} |")


def scaling_row(one: Kernels, share: float, halo: Halo, given: argparse.Namespace) -> dict[str, str]:
    parts = iteration(one, share, halo, given)
    total = sum(parts.values())
    return {
        "GPUs": str(halo.ranks),
        "Halo rows": f"{halo.rows:,.0f}" + "*" * halo.fitted,
        "Neighbours": f"{halo.neighbours:.0f}" + "*" * halo.fitted,
        **{name: f"{time:,.0f}" for name, time in parts.items()},
        "Iteration": f"{total:,.0f}",
        "Efficiency": f"{one.total * share / total:.0%}",
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="from krylovctl bench --json, on one GPU")
    parser.add_argument(
        "solves", type=Path, nargs="+", help="from krylovctl solve --json, for several sizes and rank counts"
    )
    parser.add_argument("--levels", type=int, required=True, help="of an ILU sweep; NX + NY + NZ - 2 on a 7-point grid")
    parser.add_argument("--gpus", type=int, nargs="+", default=[8, 16, 32, 64, 128, 256, 512])
    for name, (default, meaning) in ASSUMPTIONS.items():
        parser.add_argument(f"--{name}", type=float, default=default, help=f"{meaning} (default {default})")
    return parser.parse_args()


def main() -> None:
    given = parse_arguments()
    bench = json.loads(given.bench.read_text())
    one = read_kernels(bench)
    measured = [read_halo(json.loads(path.read_text())) for path in given.solves]
    print(
        f"A model, not a measurement. Times are µs per iteration; * marks a fitted halo. Measured on one "
        f"{bench['device_name']}: {one.total:,.0f} (ILU {one.ilu:,.0f}, products {one.products:,.0f}, "
        f"vectors {one.vectors:,.0f})."
    )
    for weak, title in (True, "Weak scaling, {:,} rows on each GPU:"), (False, "Strong scaling, {:,} rows in all:"):
        print(f"\n{title.format(bench['rows'])}\n")
        table = []
        for gpus in given.gpus:
            parts = 1 if weak else gpus
            halo = halo_for(measured, gpus, bench["rows"] / parts, given.most_neighbours)
            table.append(scaling_row(one, 1 / parts, halo, given))
        print_table(table)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        raise SystemExit(f"scaling_model.py: {error}") from None
