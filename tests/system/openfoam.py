"""Builds the OpenFOAM plug-in, and runs copies of OpenFOAM's tutorials. OpenFOAM's environment must be active."""

import copy
import os
import re
import resource
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

SOURCES = Path(__file__).resolve().parents[2] / "clients" / "openfoam"
IS_ACTIVE = "WM_PROJECT_DIR" in os.environ

# MPICH spins while it waits, which takes minutes where processes share cores. It yields only with -mpi-threads.
MPICH_ENVIRONMENT = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "MPIR_CVAR_POLLS_BEFORE_YIELD": "1", "UCX_TLS": "self,sm"}

PITZ_DAILY = "incompressible/simpleFoam/pitzDaily"
CAVITY = "incompressible/icoFoam/cavity/cavity"
DAM_BREAK = "multiphase/interFoam/laminar/damBreak/damBreak"

SOLVE = re.compile(r"(\w+):  Solving for (\S+), Initial residual = (\S+), Final residual = (\S+), No Iterations (\d+)")


def build_plug_in(folder):
    """Returns the environment in which OpenFOAM finds it."""
    environment = {**MPICH_ENVIRONMENT, **os.environ, "FOAM_USER_LIBBIN": str(folder)}
    for variable, first in (("PATH", os.environ["FOAM_APPBIN"]), ("LD_LIBRARY_PATH", str(folder))):
        environment[variable] = os.pathsep.join(filter(None, [first, os.environ.get(variable)]))
    shutil.copytree(SOURCES, folder / "openfoam")
    subprocess.run(["wmake", "libso"], cwd=folder / "openfoam", env=environment, stdout=subprocess.DEVNULL, check=True)
    return environment


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Case:
    def __init__(self, tutorial, folder, environment):
        self.folder, self.environment, self.processes = folder, environment, 1
        shutil.copytree(Path(os.environ["WM_PROJECT_DIR"], "tutorials", tutorial), folder)
        if (folder / "0.orig").exists():
            (folder / "0.orig").rename(folder / "0")
        self.application = re.search(r"application\s+(\w+);", (folder / "system/controlDict").read_text())[1]
        self.append("system/controlDict", "libs (krylovdFoam); writeFormat ascii; writePrecision 14; #remove functions")

    def copy(self):
        twin = copy.copy(self)
        twin.folder = shutil.copytree(self.folder, self.folder.with_suffix(".copy"))
        return twin

    def append(self, file, text):
        """A later entry overrides an earlier one, and dictionaries merge."""
        with (self.folder / file).open("a") as stream:
            print(text, file=stream)

    def replace(self, file, pattern, new):
        text = (self.folder / file).read_text()
        text, count = re.subn(pattern, new, text, flags=re.DOTALL)
        assert count, f"{file} has no {pattern}"
        (self.folder / file).write_text(text)

    def set_solvers(self, names, entries):
        self.append("system/fvSolution", "solvers {" + "".join(f"{name} {{{entries}}}" for name in names) + "}")

    def set_steps(self, steps, step):
        self.append("system/controlDict", f"endTime {steps * step}; deltaT {step}; adjustTimeStep no;")
        self.append("system/controlDict", f"writeControl timeStep; writeInterval {steps};")

    def run(self, *command, fails=False):
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, text=True, timeout=600, check=False,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )  # fmt: skip
        assert bool(done.returncode) == fails, done.stdout[-4000:]
        return done.stdout

    def prepare(self, processes=1, steps=(), axis=1):
        """Makes the mesh, runs the other steps, and decomposes the case along that axis."""
        self.processes = processes
        self.run("blockMesh")
        for step in steps:
            self.run(*step.split())
        if processes > 1:
            parts = " ".join(str(processes if each == axis else 1) for each in range(3))
            (self.folder / "system/decomposeParDict").write_text(
                "FoamFile {version 2.0; format ascii; class dictionary; object decomposeParDict;}\n"
                f"numberOfSubdomains {processes}; method simple; coeffs {{n ({parts});}}\n"
            )
            self.run("decomposePar")

    def solve(self, fails=False):
        """Returns the log. `seconds` is then the CPU time of all processes, a private daemon included."""
        before = children_seconds()
        parallel = ["mpirun", "-np", str(self.processes), self.application, "-parallel", "-mpi-threads"]
        log = self.run(*(parallel if self.processes > 1 else [self.application]), fails=fails)
        self.seconds = children_seconds() - before
        return log

    def field(self, name):
        """Its cells' values at the last time, process after process."""
        parts = []
        for part in sorted(self.folder.glob("processor*")) or [self.folder]:
            last = max(part.glob("[0-9]*"), key=lambda time: float(time.name))
            cells = re.search(r"internalField.*?\((.*?)\n\)", (last / name).read_text(), re.DOTALL)[1]
            parts.append(np.array(re.sub("[()]", " ", cells).split(), float))
        return np.concatenate(parts)


class Solve(NamedTuple):
    field: str
    initial: float
    final: float
    iterations: int


def solves(log, solver=None):
    found = SOLVE.findall(log)
    return [Solve(field, float(r0), float(r), int(its)) for name, field, r0, r, its in found if solver in (None, name)]


def difference(case, reference, name):
    """Relative to the field's largest value."""
    right = reference.field(name)
    return np.abs(case.field(name) - right).max() / np.abs(right).max()
