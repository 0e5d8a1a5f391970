"""Starts the installed programs as a user would: real daemons, over loopback."""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import krylovd

ROOT = Path(__file__).resolve().parents[2]
MATRICES = Path(os.environ.get("KRYLOVD_TEST_MATRICES", ROOT.parent / "shared" / "matrices"))

# Far above any honest wait, also under a sanitizer: it only turns a hang into a failure.
PATIENCE = 120

# Four ranks must share two cores, and CI runs as root.
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "UCX_TLS": "self,sm",
}


def mpirun(ranks, binding="none"):
    """Only flags that Open MPI and Hydra both know."""
    return ["mpirun", "--bind-to", binding, "-np", str(ranks)]


def is_hydra():
    return "HYDRA" in run(["mpirun", "--version"]).stdout


@functools.cache
def has_mumps():
    """Whether the installed daemon has pc=direct."""
    return b"dmumps_c" in Path(shutil.which("krylovd")).read_bytes()


def rank_of(process):
    """The rank that a launcher has given to a psutil.Process, or None."""
    variables = process.environ()
    return next((int(variables[name]) for name in ("OMPI_COMM_WORLD_RANK", "PMI_RANK") if name in variables), None)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def require(program):
    """The path of a program that not every machine has; the test is skipped without it."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def run(command, *, env=None, status=0, timeout=PATIENCE, **keywords):
    """Runs a command with `env` added to the environment, and checks its exit status unless that is None."""
    keywords.setdefault("text", not isinstance(keywords.get("input"), bytes))
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env={**os.environ, **(env or {})}, capture_output=True, timeout=timeout, check=False, **keywords
    )
    assert status in (None, done.returncode), f"{words} ended with {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done


def wait_until(condition, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain for {what}"
        time.sleep(0.02)
    return outcome


class Daemon:
    """A running krylovd. With ranks=None it has one rank and no launcher."""

    def __init__(self, folder, ranks, device, *, arguments=(), listen="tcp://127.0.0.1:0", env=None, wrapper=()):
        self.ranks, self.device = ranks or 1, device
        self._log = folder / "krylovd.log"
        command = [*(mpirun(ranks) if ranks else []), *wrapper, "krylovd", "--listen", listen, "--device", device]
        with self._log.open("w") as log:
            self.process = psutil.Popen(
                [*command, *map(str, arguments)],
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        try:
            self.address = wait_until(self._announced_address, "the daemon to listen")
        except BaseException:
            self.kill()
            raise

    def _announced_address(self):
        assert self.running(), f"the daemon ended at start-up:\n{self.log()}"
        found = re.search(r"^krylovd: listening on (.+)\n", self.log(), re.MULTILINE)
        return found and found[1]

    def log(self):
        """All that the daemon has printed."""
        return self._log.read_text(errors="replace")

    def running(self):
        return self.process.poll() is None

    def connect(self, **options):
        return krylovd.Client(self.address, **{"timeout": PATIENCE, "connect_timeout": PATIENCE, **options})

    def rank_processes(self):
        """The psutil.Process of each rank, in their order."""
        family = [self.process, *self.process.children(recursive=True)]
        ranks = [process for process in family if process.name() == "krylovd"]
        return sorted(ranks, key=lambda process: rank_of(process) or 0)

    def stop(self):
        """Stops the daemon by request, and checks that it ends well: a sanitizer's finding shows here."""
        try:
            if self.running():
                with self.connect() as client:
                    client.stop_server()
            assert self.process.wait(PATIENCE) == 0, f"the daemon ended badly:\n{self.log()[-8000:]}"
        finally:
            self.kill()

    def kill(self):
        if not self.running():
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [*self.process.children(recursive=True), self.process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait(PATIENCE)


class SpreadClient:
    """A client whose matrices take all ranks of the daemon, and whose solves must run there and on its device."""

    def __init__(self, daemon, **options):
        self._daemon = daemon
        self._client = daemon.connect(**options)

    def __getattr__(self, name):
        return getattr(self._client, name)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._client.close()

    def matrix(self, matrix, **options):
        options = {"ranks": "all", "device": self._daemon.device, **options}
        resident = self._client.matrix(matrix, **options)
        solve = resident.solve

        def checked_solve(*arguments, **keywords):
            result = solve(*arguments, **keywords)
            assert options["device"] in ("auto", result.device)
            assert options["ranks"] != "all" or result.ranks == self._daemon.ranks
            return result

        resident.solve = checked_solve
        return resident

    def solve(self, matrix, b, guess=None, check=True, **options):
        with self.matrix(matrix, **options) as resident:
            return resident.solve(b, guess=guess, check=check)


class Krylovctl:
    """Runs the command-line tool. The keywords are those of run()."""

    def __init__(self, device):
        self.device = device

    def __call__(self, *arguments, **keywords):
        return run(["krylovctl", *arguments], **keywords)

    def json(self, *arguments, **keywords):
        return json.loads(self(*arguments, "--json", **keywords).stdout)

    def solve(self, *arguments, **keywords):
        """The report of a solve that ran on the device under test."""
        report = self.json("solve", *arguments, "--device", self.device, **keywords)
        assert report["device"] == self.device
        return report


def require_build_host():
    headers = run([require("pkg-config"), "--variable=includedir", "krylovd"]).stdout.strip()
    if not Path(headers, "krylovd.h").exists():
        pytest.skip("the installed tree was moved here, away from the packages that it was built with")


def build(compiler, source, folder, package="krylovd", compile_flags=()):
    """Compiles a program against the installed tree, as the manual tells users to."""
    require_build_host()
    flags = run(["pkg-config", "--cflags", "--libs", package], status=None)
    if flags.returncode and package == "krylovd-fortran":
        pytest.skip("krylovd was built without its Fortran module")
    assert not flags.returncode, flags.stderr
    program = folder / Path(source).name.replace(".", "_")
    command = [require(compiler), "-Wall", "-Werror", *compile_flags]
    run([*command, source, "-o", program, *shlex.split(flags.stdout), "-lm"], cwd=folder)
    return program
