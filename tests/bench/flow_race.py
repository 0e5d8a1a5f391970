"""usage: flow_race.py FOLDER [DECK]... [--processes N]... [--options TEXT]

Runs OPM Flow's decks with its own ilu0 and cprw, and with krylovd-flow on a daemon of one CPU rank. Prints the Newton
and linear iterations, and how far the summary curves lie from ilu0's. On one process it adds the CPU seconds of the
linear solves, set-up and daemon included. Flow's own runs stay in FOLDER, and are not repeated.
The dome is not the real Norne: it has Norne's rock, fluids and wells on a synthetic grid.
It needs krylovd-flow and the daemon on PATH, and a C compiler.
"""

import argparse
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests/system"), str(ROOT / "clients/python")]
from harness import MPI_ENVIRONMENT, Daemon, run  # noqa: E402
from reservoirs import NAMES, Run, simulate, unpack  # noqa: E402

# Flow times its phases by std::chrono::system_clock::now(). With this in its place, it reports CPU time.
CPU_CLOCK = """#include <time.h>
long long _ZNSt6chrono3_V212system_clock3nowEv(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
"""


def race(folder, name, processes, options):
    """Yields each solver's name, its run, and the CPU seconds that its daemon took."""
    deck = unpack(name, folder)
    env = {"LD_PRELOAD": str(folder / "cpu_clock.so")} if processes == 1 else {}
    for solver in ("ilu0", "cprw"):
        output = folder / f"{name}-{processes}-{solver}"
        if not (output / "stdout").exists():
            simulate("flow", deck, output, f"--linear-solver={solver}", processes=processes, env=env, timeout=None)
        yield solver, Run(output), 0
    daemon = Daemon(folder, None, "cpu", listen=f"ipc://@flow-race-{os.getpid()}")
    try:
        env |= {"KRYLOVD_SERVER": daemon.address, "KRYLOVD_FLOW_OPTIONS": options}
        output = folder / f"{name}-{processes}-krylovd"
        ours = simulate("krylovd-flow", deck, output, processes=processes, env=env, timeout=None)
        yield "krylovd", ours, sum(daemon.process.cpu_times()[:2])
    finally:
        daemon.stop()


def main():
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("decks", nargs="*", default=list(NAMES))
    parser.add_argument("--processes", type=int, action="append")
    parser.add_argument("--options", default="")
    arguments = parser.parse_args()
    os.environ.update(MPI_ENVIRONMENT)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", arguments.folder / "cpu_clock.so"], input=CPU_CLOCK)
    print("| Deck | Processes | Solver | Newton | Linear | Curves | CPU s |\n|---|--:|---|--:|--:|--:|--:|")
    for processes in arguments.processes or [1, 2]:
        for name in arguments.decks:
            runs = list(race(arguments.folder, name, processes, arguments.options))
            for solver, done, daemon_seconds in runs:
                seconds = f"{done.linear_seconds + daemon_seconds:.2f}" if processes == 1 else ""
                cells = name, processes, solver, done.newton, done.linear, f"{done.distance(runs[0][1]):.2g}", seconds
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
