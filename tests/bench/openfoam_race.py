"""usage: openfoam_race.py [--processes N] [--repeats N] [--options TEXT] [--fields] [CASE]...

Runs OpenFOAM's tutorials with GAMG for the pressure, and with krylovd on a private daemon, at the tutorials' own
tolerances. Prints the least CPU time of each, the daemon included. --fields adds how far each one's last U lies from
that of GAMG with a tolerance of 1e-10, relative to its largest value.
It needs OpenFOAM's environment, the daemon on PATH, and libkrylovd where pkg-config finds it.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
import openfoam

GAMG = "solver GAMG; smoother GaussSeidel;"


def pitz_daily(folder, environment):
    return openfoam.Case(openfoam.PITZ_DAILY, folder, environment), ["p"], []


def cavity(folder, environment):
    return openfoam.Case(openfoam.CAVITY, folder, environment), ["p", "pFinal"], []


def fine_cavity(folder, environment):
    case, pressures, steps = cavity(folder, environment)
    case.replace("system/blockMeshDict", "20 20 1", "100 100 1")
    case.set_steps(100, 0.0005)
    return case, pressures, steps


def dam_break(folder, environment):
    case = openfoam.Case(openfoam.DAM_BREAK, folder, environment)
    return case, ['"pcorr.*"', "p_rgh", "p_rghFinal"], ["setFields"]


CASES = {"pitzDaily": pitz_daily, "cavity": cavity, "cavity100": fine_cavity, "damBreak": dam_break}


def run(name, entries, processes, folder, environment):
    case, pressures, steps = CASES[name](Path(tempfile.mkdtemp(dir=folder), "case"), environment)
    case.set_solvers(pressures, entries)
    case.prepare(processes, steps)
    pressure_solves = [solve for solve in openfoam.solves(case.solve()) if solve.field.startswith("p")]
    case.counts = len(pressure_solves), sum(solve.iterations for solve in pressure_solves)
    return case


def main():
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--options", default="")
    parser.add_argument("--fields", action="store_true")
    parser.add_argument("cases", nargs="*", default=CASES)
    given = parser.parse_args()
    solvers = {"GAMG": GAMG, "krylovd": f'solver krylovd; options "{given.options}";'}
    with tempfile.TemporaryDirectory() as folder:
        environment = openfoam.build_plug_in(Path(folder))
        print("| Case | Solver | Pressure solves | Iterations | CPU s | Error in U |\n" + "|---" * 6 + "|")
        for name in given.cases:
            runs = {solver: [] for solver in solvers}
            for _ in range(given.repeats):
                for solver, entries in solvers.items():
                    runs[solver].append(run(name, entries, given.processes, folder, environment))
            if given.fields:
                tight = run(name, GAMG + "tolerance 1e-10; relTol 0;", given.processes, folder, environment)
            for solver, cases in runs.items():
                best = min(cases, key=lambda case: case.seconds)
                error = f"{openfoam.difference(best, tight, 'U'):.0e}" if given.fields else ""
                row = [name, solver, *map(str, best.counts), f"{best.seconds:.2f}", error]
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
