"""usage: scaling.py [--model poisson] [--size NX NY NZ] [--address ADDRESS] RANKS...

Strong and weak scaling over a daemon's GPUs, timed in the client. Weak scaling multiplies NZ by the number of ranks.
Without an address it starts a daemon on this host. krylovctl must be on PATH.
"""

import argparse
import json
import subprocess


def measure(options, ranks, size):
    daemon = ["--server", options.address] if options.address else ["--ranks", max(options.ranks)]
    command = ["krylovctl", "bench", "--only", "first-solve", "--json", *daemon, "--set", f"ranks={ranks}"]
    command += ["--model", options.model, *size]
    report = json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)
    return report["rows"], report["end_to_end"][0]


def main():
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("--model", default="poisson")
    parser.add_argument("--size", type=int, nargs=3, default=[200, 200, 200])
    parser.add_argument("--address")
    parser.add_argument("ranks", type=int, nargs="+")
    options = parser.parse_args()
    nx, ny, nz = options.size
    print("| Scaling | Ranks | Rows | First solve, ms | New values, ms | Iterations | ms each | Efficiency of one |")
    print("|---" * 8 + "|")
    for kind in ("strong", "weak"):
        base = None
        for ranks in options.ranks:
            rows, run = measure(options, ranks, [nx, ny, nz * ranks if kind == "weak" else nz])
            first, later = run["first_solve"], run["new_values"]
            iteration = later["seconds"]["iteration"]
            cost = iteration * ranks / rows
            base = base or cost
            print(
                f"| {kind} | {ranks} {run['device']} | {rows} | {1e3 * first['seconds']['total']:.1f} | "
                f"{1e3 * later['seconds']['total']:.1f} | {later['iterations']} | {1e3 * iteration:.3f} | "
                f"{base / cost:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
