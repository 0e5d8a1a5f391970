"""What the daemon has acknowledged outlasts it."""

import contextlib
import itertools
import shutil
import struct
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import PATIENCE, run, wait_until
from serving import ENDLESS, SLOW, SLOW_B, banded, endless_solve, with_own_mounts
from systems import B, T, X, assert_solution, relative_residual

import krylovd

FIXTURE = Path(__file__).parent / "fixtures" / "state-1"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def start(start_daemon, state):
    return lambda ranks=None, **keywords: start_daemon(ranks, arguments=["--state-dir", state], **keywords)


def files(state):
    return sorted(path.name for path in state.iterdir() if path.suffix in (".matrix", ".job", ".new", ".result"))


def test_version_1_is_read(start, state):
    """The fixture was written on three ranks, and killed with its last two jobs in the queue."""
    shutil.copytree(FIXTURE, state)
    daemon = start(2)
    with daemon.connect() as client:
        listed = [(matrix.name, matrix.type) for matrix in client.matrices()]
        assert listed == [("T", "sparse"), ("complex é", "sparse"), ("dense", "dense")]
        done, failed, cancelled, *queued = (client.job(job.id) for job in client.jobs())
        assert (done.result().ranks, done.info().state) == (3, "done")
        assert_solution(done.result(), X)
        with pytest.raises(krylovd.InputError, match="not finite"):
            failed.result()
        assert cancelled.info().state == "cancelled"
        assert_solution(queued[0].result(), np.column_stack([2 * X, 3 * X]))
        assert queued[0].result().ranks == 2
        assert_solution(queued[1].result(), X / 1j)
        np.testing.assert_allclose(client.open("dense").solve(B).x, X)
        assert client.open("T").detach_solve(B).id > 9  # which was used, and removed
    daemon.stop()


def test_a_stop_a_drain_and_other_ranks(start, state):
    a = banded(60_000)
    b = np.arange(60_000.0)
    places = {"last": {"dense__home": 2}, "two": {"dense__home": 1, "ranks": 2}, "three": {"ranks": 3}}
    daemon = start(3)
    with daemon.connect() as client:
        newton = client.matrix(a, ranks="all")
        newton.update(2 * a.data)
        newton.solve(b)
        assert files(state) == []
        for name, options in places.items():
            client.dense(T.toarray(), keep=name, **options)
        kept = client.keep("a", a, row_ranges=[0, 10, 10, 60_000])
        before = kept.detach_solve(b).result()
        endless = client.keep("slow", SLOW, ranks=3, **ENDLESS).detach_solve(SLOW_B, ranks=3)
        queued = kept.detach_solve(2 * b)
        wait_until(lambda: endless.info().state == "running", "the job to run")
    assert state.stat().st_mode & 0o077 == 0
    daemon.stop()

    daemon = start()
    with daemon.connect() as client:
        wait_until(lambda: client.job(endless.id).info().state == "running", "the job to run again")
        np.testing.assert_array_equal(client.job(client.jobs()[0].id).result().x, before.x)
        client.drain_server()
        with contextlib.suppress(krylovd.LostError):
            client.job(endless.id).cancel()
    assert daemon.process.wait(PATIENCE) == 0, daemon.log()

    daemon = start(2)
    assert "1 unfinished jobs" in daemon.log()
    with daemon.connect() as client:
        assert relative_residual(a, client.job(queued.id).result().x, 2 * b) < 1e-8
        assert [job.state for job in client.jobs()] == ["done", "cancelled", "done"]
        for job in client.jobs():
            client.job(job.id).remove()
        client.remove("a")
        client.remove("slow")
        for name, ranks in zip(places, (1, 2, 2), strict=True):
            assert_solution(client.open(name).solve(B), X)
            assert client.open(name).info().ranks == ranks
            client.remove(name)
    assert files(state) == []
    daemon.stop()


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 0x10
    path.write_bytes(data)


def test_damaged_files_are_set_aside(start, state, krylovctl):
    shutil.copytree(FIXTURE, state)
    sound = (state / "3.matrix").read_bytes()
    spoilt = {
        "20.matrix": sound,
        "21.matrix": sound[:-1],
        "22.job": b"",
        "23.matrix": sound + b"\n",
        "24.job": 99 * b"x",
    }
    for name, data in spoilt.items():
        (state / name).write_bytes(data)
    (state / "30.new").write_bytes(sound[:40])
    (state / "19.result").write_bytes(sound)
    (state / "notes.txt").write_text("not the daemon's")
    flip(state / "2.matrix", 40)  # in its arrays
    flip(state / "5.job", -3)  # in its description
    flip(state / "6.job", 8)  # in its version
    daemon = start()
    damaged = sorted([*spoilt, "2.matrix", "5.job", "6.job"])
    assert sorted(path.name for path in (state / "damaged").iterdir()) == damaged
    assert all(f"{name} is damaged" in daemon.log() for name in damaged)
    assert not (state / "30.new").exists()
    assert not (state / "19.result").exists()
    assert (state / "notes.txt").exists()
    assert krylovctl.json("list", "--server", daemon.address)["damaged_files"] == len(damaged)
    with daemon.connect() as client:
        with pytest.raises(krylovd.InternalError, match="was damaged"):
            client.job(5).info()
        with pytest.raises(krylovd.InputError, match="its file was damaged"):
            client.job(8).result()
        assert client.job(7).result().converged

        flip(state / "4.job", 33)  # while the daemon runs
        flip(state / "3.matrix", 33)
        with pytest.raises(krylovd.InternalError, match="checksum"):
            client.job(4).result()
        with pytest.raises(krylovd.InputError, match="damaged"):
            client.open("dense")
        assert client.keep("dense", T).detach_solve(B).id > 24
    daemon.stop()


def test_a_job_and_a_matrix_with_one_number(start, state):
    """Two directories have been copied into one."""
    shutil.copytree(FIXTURE, state)
    (state / "4.job").rename(state / "1.job")
    daemon = start()
    with daemon.connect() as client:
        assert_solution(client.open("T").solve(B), X)
    wait_until(lambda: "1.job is damaged: a matrix has the same id" in daemon.log(), "the report")


def test_directories_that_cannot_be_used(start, state, tmp_path):
    def refusal(folder):
        return run(
            ["krylovd", "--listen", "tcp://127.0.0.1:0", "--device", "cpu", "--state-dir", folder], status=2
        ).stderr

    shutil.copytree(FIXTURE, state)
    data = bytearray((state / "4.job").read_bytes())
    data[8:12] = struct.pack("<I", 2)
    data[28:32] = struct.pack("<I", zlib.crc32(data[:28]))
    (state / "4.job").write_bytes(data)
    assert "4.job: it is of version 2" in refusal(state)
    (state / "4.job").unlink()
    assert "Not a directory" in refusal(state / "1.matrix")
    assert "No such file" in refusal(tmp_path / "a" / "b")
    start()
    assert "another daemon uses" in refusal(state)


def test_a_full_disk(start, state):
    state.mkdir()
    daemon = start(wrapper=with_own_mounts(f"mount -t tmpfs -o size=2m none '{state}'"))
    inside = Path(f"/proc/{daemon.process.pid}/root") / state.relative_to("/")
    a, b = banded(10_000), np.ones(10_000)
    with daemon.connect() as client:
        with pytest.raises(krylovd.RefusedError, match="No space left on device"):
            client.keep("large", banded(100_000))
        assert files(inside) == []
        kept = client.keep("a", a)
        with endless_solve(daemon):
            job = kept.detach_solve(b)
            with pytest.raises(OSError, match="No space"):
                (inside / "ballast").write_bytes(bytes(4 << 20))
            with pytest.raises(krylovd.RefusedError, match="No space left on device"):
                kept.detach_solve(b)
        x = job.result().x
        assert relative_residual(a, x, b) < 1e-8
        client.remove("a")
        shutil.copytree(inside, state, dirs_exist_ok=True)  # what a kill would leave
        (inside / "ballast").unlink()
        assert client.keep("a", a).detach_solve(b).result().converged
    daemon.stop()
    with start().connect() as client:
        np.testing.assert_array_equal(client.job(job.id).result().x, x)


class Promises:
    """All that has been acknowledged, by the clients of one daemon after another."""

    def __init__(self):
        self.matrices, self.jobs, self.results, self.removed = {}, {}, {}, set()
        self.numbers, self.asked_to_remove = itertools.count(), set()

    def work(self, client, seed, steps):
        """Goes on until the daemon is lost, and returns when that was noticed."""
        rng = np.random.default_rng(seed)
        try:
            while True:
                name = f"m{next(self.numbers)}"
                a = banded(int(rng.choice([5, 300, 15_000], p=[0.45, 0.45, 0.1]))) * rng.uniform(1, 2)
                matrix = client.keep(name, a, ranks="all", method="bicgstab", pc="jacobi")
                self.matrices[name] = a
                steps.release()
                for _ in range(2):
                    b = rng.normal(size=a.shape[0])
                    job = matrix.detach_solve(b)
                    assert job.id not in self.jobs
                    self.jobs[job.id] = name, b
                    steps.release()
                self.results[job.id] = job.result().x
                steps.release()
                if rng.random() < 0.5:
                    self.asked_to_remove.add(job.id)
                    job.remove()
                    self.removed.add(job.id)
        except krylovd.LostError:
            return time.monotonic()

    def check_listed(self, client):
        jobs = {job.id: job for job in client.jobs()}
        assert set(self.matrices) <= {matrix.name for matrix in client.matrices()}
        assert set(self.jobs) - self.asked_to_remove <= set(jobs)
        assert not self.removed & set(jobs)
        assert all(jobs[number].state == "done" for number in set(self.results) & set(jobs))

    def check_contents(self, client):
        for number in set(self.jobs) - self.asked_to_remove:
            name, b = self.jobs[number]
            x = client.job(number).result().x
            assert relative_residual(self.matrices[name], x, b) < 1e-8
            np.testing.assert_array_equal(x, self.results.get(number, x))
        for name, a in self.matrices.items():
            with client.open(name) as matrix:
                np.testing.assert_array_equal(matrix.dump().values.ravel(), a.data)


@pytest.mark.heavy
def test_fifty_kills_at_random_moments(start, state):
    rng, promises = np.random.default_rng(50), Promises()
    for kill in range(50):
        ranks = {2: 2, 7: 3}.get(kill % 10)
        daemon = start(ranks)
        processes = daemon.rank_processes()
        with daemon.connect() as first, daemon.connect() as second, ThreadPoolExecutor(2) as pool:
            promises.check_listed(first)
            steps = threading.Semaphore(0)
            workers = [pool.submit(promises.work, client, (kill, i), steps) for i, client in enumerate((first, second))]
            for _ in range(rng.integers(12)):  # counted, not timed, so that a slow machine gets as far
                assert steps.acquire(timeout=PATIENCE)
            time.sleep(rng.uniform(0, 0.01))
            processes[-1 if kill % 20 == 2 else 0].kill()
            killed = time.monotonic()
            assert max(worker.result(PATIENCE) for worker in workers) < killed + 5
        daemon.kill()
    daemon = start(2)
    with daemon.connect() as client:
        promises.check_listed(client)
        promises.check_contents(client)
    assert not (state / "damaged").exists()
    assert min(len(promises.matrices), len(promises.results)) >= 10
    daemon.stop()
