"""usage: soak.py [--requests 100000] [--kills 200] [--seed 1] [--ranks 1] [--device cpu|gpu]

Clients of several users make every kind of request, and SciPy judges each answer. Meanwhile they cancel, miss deadlines
and are killed, the disk fills, and the daemon is killed and restarted. After each restart, all that was acknowledged
must be there. The last third runs on one daemon, whose memory and descriptors must level off.

The seed fixes each client's sequence of random choices and the counts of requests at which the faults come, but not how
the clients interleave. It runs in mount and network namespaces of its own. krylovd must be on PATH.
"""

import argparse
import collections
import contextlib
import functools
import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "clients/python"))

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from harness import MPI_ENVIRONMENT, PATIENCE, Daemon, wait_until
from keys import Keys
from meshes import curved_box
from serving import ENDLESS, banded, held
from systems import poisson

import krylovd

USERS, CLIENTS, ADDRESS = ["alice", "bob", "carol"], 6, "tcp://127.0.0.1:5795"
SMALL, STREAMED, STUBBORN = [banded(rows) for rows in (4, 20, 60)], banded(40_000), poisson(3000)
MESH = curved_box(krylovd.lagrange_basis(2, 3, 4), (2, 2))
OPERATOR = MESH.assemble(mass=1, diffusion=2)
GONE = (krylovd.LostError, krylovd.UnreachableError)

# How often each method of Client runs, in ten thousand requests.
MIX = {"solve": 5200, "update": 900, "create": 600, "status": 500, "invalid": 400, "detach": 400, "collect": 480}
MIX |= {"listing": 200, "background": 150, "keep": 120, "use_kept": 200, "remove": 80, "dense": 100, "product": 80}
MIX |= {"shared": 60, "wells": 50, "null_space": 50, "operator": 30, "dump": 50, "cancel": 40, "cancel_job": 40}
MIX |= {"reconnect": 20, "group": 15, "killed": 20, "deadline": 5, "job_deadline": 5, "streamed": 5}
MIX |= {"source": 120, "operands": 80}


def judge(a: Any, x: Any, b: Any) -> None:
    assert np.all(np.linalg.norm(b - a @ x, axis=0) <= 1.01e-8 * np.linalg.norm(b, axis=0)), "a false answer"


@dataclass
class Promise:
    """An acknowledged job."""

    name: str
    b: Any = None  # None for one that never converges
    x: Any = None
    state: str | None = None  # once the client has seen it end


class Client:
    def __init__(self, keys: Keys, number: int, seed: int) -> None:
        self.keys, self.user, self.prefix = keys, USERS[number % len(USERS)], f"client{number}-"
        self.rng, self.names = np.random.default_rng([seed, number]), itertools.count()
        self.kept: dict[str, Any] = {}
        self.jobs: dict[int, Promise] = {}
        self.removed: set[int | str] = set()
        self.client: Any = None

    def connect(self, seconds: float = PATIENCE, timeout: float = PATIENCE) -> Any:
        return self.keys.connect(self.user, connect_timeout=seconds, timeout=timeout)

    def pick(self, choices: Any) -> Any:
        return list(choices)[self.rng.integers(len(choices))]

    def perturbed(self, a: Any) -> Any:
        a = a.copy()
        a.data *= self.rng.uniform(1, 1.2, a.nnz)
        return a

    def vector(self, a: Any, *columns: int) -> Any:
        return self.rng.normal(size=(a.shape[1], *columns))

    def solver(self) -> dict[str, Any]:
        pcs = ["auto", "jacobi", "bilu0", "chebyshev", "amg"]
        return {"method": self.pick(["auto", "bicgstab", "gmres"]), "pc": self.pick(pcs)}

    def audit(self) -> None:
        """Checks all that was acknowledged, and removes what was stored although its reply was lost."""
        jobs = {job.id: job for job in self.client.jobs() if job.matrix.startswith(self.prefix)}
        names = {each.name for each in self.client.matrices() if each.name.startswith(self.prefix)}
        assert set(self.jobs) <= set(jobs), "an acknowledged job is lost"
        assert set(self.kept) <= names, "an acknowledged matrix is lost"
        assert not self.removed & {*jobs, *names}, "an acknowledged removal is undone"
        for number, promise in self.jobs.items():
            assert promise.state is None or self.client.job(number).wait(PATIENCE).state == promise.state
        for number in set(jobs) - set(self.jobs):
            self.client.job(number).cancel()
            self.client.job(number).remove()
        for name in names - set(self.kept):
            with contextlib.suppress(krylovd.RefusedError):  # while it is being loaded
                self.client.remove(name)

    def reconnect(self) -> None:
        if self.client:
            self.client.close()
        self.client = self.connect()
        self.audit()
        self.create()

    # ---- Attached jobs ----

    def create(self) -> None:
        self.a = self.perturbed(self.pick(SMALL))
        self.matrix = self.client.matrix(self.a, ranks=self.pick(["1", "1", "all"]))

    def update(self) -> None:
        self.a = self.perturbed(self.pick([a for a in SMALL if a.shape == self.a.shape]))
        self.matrix.update(self.a.data)

    def solve(self) -> None:
        b, transpose = self.vector(self.a, *self.pick([(), (), (2,)])), bool(self.rng.random() < 0.1)
        judge(self.a.T if transpose else self.a, self.matrix.solve(b, transpose=transpose, **self.solver()).x, b)

    def background(self) -> None:
        sides = [self.vector(self.a) for _ in range(3)]
        for b, request in [(b, self.matrix.submit_solve(b)) for b in sides]:
            judge(self.a, request.result().x, b)

    def streamed(self) -> None:
        b = self.vector(STREAMED)
        with self.client.matrix(STREAMED, ranks="all", partition="rows") as matrix:
            judge(STREAMED, matrix.solve(b, pc="jacobi").x, b)

    def shared(self) -> None:
        b = self.client.shared_zeros(self.a.shape[0])
        b[:] = self.vector(self.a)
        judge(self.a, self.matrix.solve(b).x, b)

    def dump(self) -> None:
        np.testing.assert_array_equal(self.matrix.dump().values.ravel(), self.a.data)

    def wells(self) -> None:
        left, right, b = self.rng.random((1, 2)), self.rng.random((1, 2)), self.vector(self.a)
        whole = self.a.toarray()
        whole[:2, :2] -= left.T @ right / 4
        with self.client.matrix(self.a) as matrix:
            matrix.set_wells([krylovd.Well([0, 1], left, right, [[4.0]])])
            judge(whole, matrix.solve(b).x, b)

    def null_space(self) -> None:
        a = sp.csgraph.laplacian(abs(self.a + self.a.T)).tocsr()
        b = a @ self.vector(a)
        with self.client.matrix(a) as matrix:
            matrix.set_null_space(constants=True)
            judge(a, matrix.solve(b).x, b)

    def dense(self) -> None:
        square, b = self.a.toarray(), self.vector(self.a)
        with self.client.dense(square) as matrix, self.client.dense(square[:, :3]) as tall:
            judge(square, matrix.solve(b).x, b)
            np.testing.assert_allclose(tall.lstsq(b).x, scipy.linalg.lstsq(square[:, :3], b)[0], atol=1e-10)

    def product(self) -> None:
        b = self.vector(self.a, 2)
        with self.client.rectangular(self.a[:3]) as matrix:
            np.testing.assert_allclose(matrix.multiply(b), self.a[:3] @ b, atol=1e-12)

    def operands(self) -> None:
        a, b = self.a.toarray(), self.vector(self.a, 2)
        with self.client.dense(a) as matrix, self.client.dense(b, ranks=1) as given, self.client.dense(b) as out:
            judge(a, matrix.solve(given).x, b)
            matrix.multiply(given, beta=1, out=out)
            np.testing.assert_allclose(out.download(), a @ b + b, atol=1e-10)

    def operator(self) -> None:
        b = self.vector(OPERATOR)
        with self.client.operator(MESH.basis, MESH.connectivity, MESH.coordinates, mass=1, diffusion=2) as operator:
            judge(OPERATOR, operator.solve(b).x, b)

    def group(self) -> None:
        b, name, rows = self.vector(self.a), f"{self.prefix}{next(self.names)}", self.a.shape[0]

        def take_part(number: int, first: int, end: int) -> Any:
            place = {"first_row": first, "rows": end - first, "total_rows": rows}
            member = krylovd.Member(group=name, number=number, count=2, **place)
            with self.connect(timeout=10) as client:
                return client.matrix(self.a[first:end], member=member).solve(b[first:end]).x

        # A restart between the two connections leaves one member waiting in vain.
        with ThreadPoolExecutor(2) as pool, contextlib.suppress(krylovd.DeadlineError):
            judge(self.a, np.concatenate(list(pool.map(take_part, (0, 1), (0, 2), (2, rows)))), b)

    def status(self) -> None:
        assert self.client.status().user == self.user

    def listing(self) -> None:
        self.audit()

    def invalid(self) -> None:
        calls: list[Callable[[], Any]] = [
            lambda: self.matrix.solve(np.full(self.a.shape[0], np.inf)),
            lambda: self.matrix.solve(self.vector(self.a), nonsense=1),
            lambda: self.client.matrix(krylovd.coo(2, [0, 1], [0, 2], [1.0, 1.0])),
            lambda: self.client.open("nobody's"),
            lambda: self.client.job(1).info(),
        ]
        with pytest.raises(krylovd.InputError):
            self.pick(calls)()

    # ---- Jobs that end early ----

    def cancel(self) -> None:
        with self.client.matrix(STUBBORN, **ENDLESS) as matrix:
            request = matrix.submit_solve(self.vector(STUBBORN))
            request.wait(self.rng.uniform(0, 0.01))
            request.cancel()
            with pytest.raises(krylovd.CancelledError):
                request.result()

    def deadline(self) -> None:
        with self.client.matrix(STUBBORN, **ENDLESS) as matrix, pytest.raises(krylovd.DeadlineError):
            matrix.solve(self.vector(STUBBORN), deadline=0.01)

    def killed(self) -> None:
        pause, step, name = self.rng.uniform(0, 0.02), self.rng.integers(3), f"{self.prefix}{next(self.names)}"
        if not (child := os.fork()):
            try:
                client = self.connect(1)
                busy = (
                    client.matrix(STUBBORN, **ENDLESS).submit_solve(np.ones(STUBBORN.shape[0]))
                    if step == 0
                    else client.matrix(STREAMED, wait=False, partition="rows", **({"keep": name} if step == 1 else {}))
                )
                time.sleep(pause if busy else 0)
            finally:
                os.kill(os.getpid(), signal.SIGKILL)
        os.waitpid(child, 0)

    # ---- Kept matrices and detached jobs ----

    def new_kept(self, a: Any) -> str:
        name = f"{self.prefix}{next(self.names)}"
        self.client.keep(name, a).release()
        self.kept[name] = a
        return name

    def keep(self) -> None:
        if len(self.kept) < 8:
            self.new_kept(self.perturbed(self.pick(SMALL)))

    def some_kept(self) -> str:
        names = [name for name, a in self.kept.items() if a is not STUBBORN]
        return self.pick(names) if names else self.new_kept(self.perturbed(SMALL[0]))

    def use_kept(self) -> None:
        name = self.some_kept()
        b = self.vector(self.kept[name])
        with self.client.open(name) as matrix:
            judge(self.kept[name], matrix.solve(b).x, b)

    def source(self) -> None:
        name = self.some_kept()
        a = self.perturbed(self.kept[name])
        with self.client.matrix(a) as matrix, self.client.open(name) as source:
            b = self.vector(a)
            judge(a, matrix.solve(b, preconditioner_source=source, pc="bilu0").x, b)

    def remove(self) -> None:
        if idle := sorted(set(self.kept) - {promise.name for promise in self.jobs.values()}):
            del self.kept[name := self.pick(idle)]
            self.client.remove(name)
            self.removed.add(name)

    def detach(self) -> None:
        name = self.some_kept()
        b = self.vector(self.kept[name])
        with self.client.open(name) as matrix:
            number = matrix.detach_solve(b, **self.solver()).id
        assert number not in self.jobs
        assert number not in self.removed
        self.jobs[number] = Promise(name, b)

    def collect(self) -> None:
        if not self.jobs:
            return
        job = self.client.job(self.pick(self.jobs))
        promise, state = self.jobs[job.id], job.wait(PATIENCE).state
        assert state == (promise.state or "done"), job.info()
        if promise.b is not None:
            x = job.result().x
            judge(self.kept[promise.name], x, promise.b)
            assert promise.x is None or np.array_equal(x, promise.x), "a result has changed"
            promise.x, promise.state = x, state
        if self.rng.random() < 0.9:
            del self.jobs[job.id]
            job.remove()
            self.removed.add(job.id)

    def detach_endless(self, **options: Any) -> tuple[str, Any]:
        name = next((name for name, a in self.kept.items() if a is STUBBORN), None) or self.new_kept(STUBBORN)
        with self.client.open(name) as matrix:
            return name, matrix.detach_solve(self.vector(STUBBORN), **ENDLESS, **options)

    def cancel_job(self) -> None:
        """The deadline ends it if a restart comes first: it would hold up the clients that audit."""
        name, job = self.detach_endless(deadline=5)
        job.wait(self.rng.uniform(0, 0.01))
        job.cancel()
        info = job.info()
        assert info.state == "cancelled" or "deadline" in info.message, info
        self.jobs[job.id] = Promise(name, state=info.state)

    def job_deadline(self) -> None:
        name, job = self.detach_endless(deadline=0.01)
        assert "deadline" in job.wait(PATIENCE).message
        self.jobs[job.id] = Promise(name, state="failed")

    def finish(self) -> None:
        self.audit()
        while self.jobs:
            self.collect()
        while self.kept:
            self.remove()


def act(keys: Keys, number: int, options: argparse.Namespace) -> collections.Counter[str]:
    """Each client first makes one request of its share of the kinds, so that a short run has them all."""
    client, counts = Client(keys, number, options.seed), collections.Counter[str]()
    weights = np.array(list(MIX.values())) / sum(MIX.values())
    kinds = itertools.chain(list(MIX)[number::CLIENTS], iter(lambda: client.rng.choice(list(MIX), p=weights), None))
    is_connected = False
    while DONE.value < options.requests or not is_connected:
        if DONE.value >= ALLOWED.value and is_connected:
            time.sleep(0.005)
            continue
        kind = str(next(kinds)) if is_connected else "reconnect"
        try:
            getattr(client, kind)()
            is_connected = True
        except GONE:
            is_connected, kind = False, "lost"
        except krylovd.RefusedError as refusal:
            if "No space left" not in str(refusal):
                raise
            kind = "disk_full"
        counts[kind] += 1
        with DONE.get_lock():
            DONE.value += kind != "lost"
    client.finish()
    client.client.close()
    return counts


FORK = multiprocessing.get_context("fork")
# The clients wait while they are too far ahead of the faults, as during a slow restart.
DONE, ALLOWED = FORK.Value("q", 0), FORK.Value("q", 0)


class Supervisor:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options, self.keys, self.state = folder, options, Keys(folder), folder / "disk/state"
        self.rng = np.random.default_rng(options.seed)
        self.keys.admit(*USERS)
        self.state.parent.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", self.state.parent], check=True)
        self.ballast = self.state.parent / "ballast"

    def start(self, ranks: int | None) -> None:
        flags = [*self.keys.flags, "--key", self.keys.path("daemon"), "--state-dir", self.state, "--log-requests=off"]
        ranks = self.options.ranks if self.options.ranks > 1 else ranks
        self.daemon = Daemon(self.folder, ranks, self.options.device, arguments=flags, listen=ADDRESS)

    def restart(self, ranks: int | None) -> None:
        assert self.daemon.running(), self.daemon.log()[-4000:]
        self.daemon.kill()
        self.start(ranks)

    def toggle_ballast(self) -> None:
        if self.ballast.exists():
            self.ballast.unlink()
        else:
            with pytest.raises(OSError, match="No space"):
                self.ballast.write_bytes(bytes(16 << 20))

    def note_levels(self) -> None:
        ranks = self.daemon.rank_processes()
        self.levels.append((sum(rank.memory_info().rss for rank in ranks), sum(rank.num_fds() for rank in ranks)))

    def faults(self) -> list[tuple[int, Callable[[], None]]]:
        """By the number of requests after which they come. Without --ranks, every tenth daemon has two."""
        requests, kills, self.levels = self.options.requests, self.options.kills, list[tuple[int, int]]()
        moments = np.sort(self.rng.integers(requests * 2 // 3, size=kills))
        faults: list[tuple[int, Callable[[], None]]] = [
            (at, functools.partial(self.restart, 2 if kill % 10 == 1 else None)) for kill, at in enumerate(moments)
        ]
        stride = min(requests // 4, 2000)
        for at in range(stride // 2, requests - stride // 2, stride):
            faults += [(at, self.toggle_ballast), (at + stride // 4, self.toggle_ballast)]
        faults += [(requests * percent // 100, self.note_levels) for percent in (75, 80, 85, 90, 95, 99)]
        return sorted(faults, key=lambda fault: fault[0])

    def await_requests(self, count: int, clients: list[Any]) -> None:
        ALLOWED.value = count + 50
        seen, since = DONE.value, time.monotonic()
        while DONE.value < count:
            for client in clients:
                if client.ready():
                    client.get()
            if DONE.value > seen:
                seen, since = DONE.value, time.monotonic()
            assert self.daemon.running(), self.daemon.log()[-4000:]
            assert time.monotonic() < since + PATIENCE, f"a hang:\n{self.daemon.log()[-4000:]}"
            time.sleep(0.005)

    def check_nothing_is_left(self) -> None:
        with self.keys.connect("admin") as admin:
            wait_until(lambda: (now := admin.status()).clients == 1 and now.activity == "idle", "the clients to go")
            for user in USERS:
                with self.keys.connect(user) as client:
                    assert client.jobs() == []
                    for matrix in client.matrices():  # of clients that were killed
                        client.remove(matrix.name)
            wait_until(lambda: held(admin) == 0, "all memory to come back")
        assert {path.suffix or path.name for path in self.state.iterdir()} <= {".last", "lock", "running"}

    def run(self) -> dict[str, Any]:
        self.start(None)
        try:
            with FORK.Pool(CLIENTS) as pool:
                clients = [pool.apply_async(act, (self.keys, number, self.options)) for number in range(CLIENTS)]
                for at, fault in self.faults():
                    self.await_requests(at, clients)
                    fault()
                    print(f"{DONE.value} requests", file=sys.stderr)
                self.await_requests(self.options.requests, clients)
                counts = sum((client.get(PATIENCE) for client in clients), collections.Counter())
            self.check_nothing_is_left()
            self.keys.stop(self.daemon)
        finally:
            self.daemon.kill()
            subprocess.run(["umount", "--lazy", self.state.parent], check=True)
        (first_rss, first_descriptors), (rss, descriptors) = np.min(self.levels[:2], 0), np.min(self.levels[-2:], 0)
        assert rss < first_rss + self.options.ranks * (32 << 20), (
            self.levels
        )  # which malloc may keep for the next chunks
        assert descriptors < first_descriptors + self.options.ranks * 8 * CLIENTS, self.levels
        megabytes = [round(level[0] / 1e6, 1) for level in self.levels]
        return {"requests": DONE.value, "kills": self.options.kills, "rss_mb": megabytes, "counts": dict(counts)}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    for flag, default in {"--requests": 100_000, "--kills": 200, "--seed": 1, "--ranks": 1}.items():
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.isolated:
        script = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv, "--isolated"]
        os.execvp("unshare", ["unshare", "--mount", "--net", *script])
    os.environ.update(MPI_ENVIRONMENT)
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(Supervisor(Path(folder), options).run()))


if __name__ == "__main__":
    main()
