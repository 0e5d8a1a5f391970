"""A job's number leads to that job alone, its result is not dropped unseen, and its cancellation holds."""

import contextlib
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from harness import PATIENCE, run, wait_until
from serving import ENDLESS, SLOW, SLOW_B, banded, endless_solve, with_own_mounts
from systems import B, T, X, assert_solution, relative_residual
from wire import Wire

import krylovd


@pytest.mark.parametrize("directory", ["none", "fresh", "restored"])
def test_a_number_from_another_daemon_names_no_job(start_daemon, tmp_path, directory):
    def start(name):
        return start_daemon(arguments=[] if directory == "none" else ["--state-dir", tmp_path / name])

    with start("first").connect() as client:
        kept = client.keep("t", T)
        if directory == "restored":
            shutil.copytree(tmp_path / "first", tmp_path / "second")
        old = [kept.detach_solve(B).id for _ in range(3)]
    with start("second").connect() as client:
        kept = client.open("t") if directory == "restored" else client.keep("t", T)
        new = [kept.detach_solve(2 * B).id for _ in range(3)]
        for number in old:
            with pytest.raises(krylovd.InputError, match=f"no job {number}"):
                client.job(number).result()
        assert_solution(client.job(new[0]).result(), 2 * X)
    assert old + new == sorted(old + new)
    assert all(f"{float(number):.15g}" == str(number) for number in new)


def test_numbers_rise_when_the_clock_is_behind(start_daemon, tmp_path):
    (tmp_path / f"{2**52}.last").touch()
    with start_daemon(arguments=["--state-dir", tmp_path]).connect() as client:
        kept = client.keep("t", T)
        assert 2**52 < kept.detach_solve(B).id < kept.detach_solve(B).id < 2**53


def test_a_private_daemon_refuses_detached_jobs():
    with krylovd.Client(device="cpu") as owner, krylovd.Client(owner.address) as guest:
        owner.keep("t", T)
        for client in owner, guest:
            with pytest.raises(krylovd.RefusedError, match="private daemon ends with its client"):
                client.open("t").detach_solve(B)
        assert not owner.jobs()


def test_a_drain_waits_for_unfetched_results(start_daemon, krylovctl, schema):
    daemon = start_daemon()
    a, b = banded(100_000), np.ones(100_000)
    with daemon.connect() as client:
        small = client.keep("t", T)
        fetched, inline, unwanted = (small.detach_solve(B) for _ in range(3))
        streamed, failed = client.keep("a", a).detach_solve(b), small.detach_solve(B * np.nan)
        fetched.result(), failed.wait()
    assert "waits for 3 unfetched results" in krylovctl("drain", "--server", daemon.address).stderr
    wait_until(lambda: "waiting for 3 results to be fetched" in daemon.log(), "the log to say so")

    def unfetched():
        return krylovctl.json("drain", "--server", daemon.address)["unfetched_results"]

    wire = Wire(schema, daemon.address)
    with wire.socket:  # a fetch that breaks off does not count
        wire.greet()
        ticket = wire.ask(fetch={"job": streamed.id, "bytes": b.nbytes, "place": "STREAM"}).done.transfer.ticket
        assert wire.ask(get={"ticket": ticket, "role": "SOLUTION", "bytes": 8}).HasField("chunk")
        wire.send(goodbye={})
    with daemon.connect() as client:
        assert_solution(client.job(inline.id).result(), X)
        client.job(unwanted.id).remove()
        assert unfetched() == client.status().unfetched_results == 1
        assert relative_residual(a, client.job(streamed.id).result().x, b) < 1e-8
        assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("rows", [500, 100_000], ids=["inline", "streamed"])
def test_the_tool_holds_a_drain_until_it_has_written_x(start_daemon, krylovctl, tmp_path, rows):
    daemon = start_daemon()
    a, b, x = banded(rows), np.ones(rows), tmp_path / "x.mtx"
    with daemon.connect() as client:
        kept = client.keep("a", a)
        solved, short = kept.detach_solve(b), kept.detach_solve(b, max_iter=0, method="gmres")
        solved.wait(), short.wait()
        client.drain_server()
        fetch = ["fetch", "--server", daemon.address]
        krylovctl(*fetch, solved.id)
        krylovctl(*fetch, short.id, "-o", x, status=1)
        limited = ["sh", "-c", 'ulimit -f 1; trap "" XFSZ; exec krylovctl "$@"', "sh"]
        assert "File too large" in run([*limited, *fetch, solved.id, "-o", x], status=None).stderr
        assert client.status().unfetched_results == 2
        krylovctl(*fetch, short.id, "-o", x, "--write-unconverged", status=1)
        assert client.status().unfetched_results == 1
    krylovctl(*fetch, solved.id, "-o", x)
    assert relative_residual(a, scipy.io.mmread(x).ravel(), b) < 1e-8
    assert daemon.process.wait(PATIENCE) == 0


def test_a_result_with_no_room_is_not_listed_as_done(start_daemon):
    """The limit on a file's size is lowered after the job has been stored."""
    daemon = start_daemon()
    with daemon.connect() as client:
        kept = client.keep("a", banded(10_000))
        with endless_solve(daemon):
            job = kept.detach_solve(np.ones(10_000))
            daemon.process.rlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
        job.wait()
        assert job.info().state == "failed"
        with pytest.raises(krylovd.Error, match="no room for the job's result"):
            job.result()


def test_stored_jobs_outlast_a_shortage_of_descriptors(start_daemon, tmp_path):
    daemon = start_daemon(arguments=["--state-dir", tmp_path])
    limits = daemon.process.rlimit(resource.RLIMIT_NOFILE)
    with daemon.connect() as client:
        kept, running = client.keep("t", T), client.keep("slow", SLOW, **ENDLESS).detach_solve(SLOW_B)
        queued = [kept.detach_solve(B) for _ in range(3)]
        wait_until(lambda: running.info().iterations > 0, "the job to iterate")
        # No lower than needed: poll() refuses more descriptors than the limit, and a GPU's driver polls several.
        in_use = {int(path.name) for path in Path(f"/proc/{daemon.process.pid}/fd").iterdir()}
        daemon.process.rlimit(resource.RLIMIT_NOFILE, (min(set(range(len(in_use) + 1)) - in_use), limits[1]))
        running.cancel()
        assert queued[0].wait(0.3).state == "queued"
        daemon.process.rlimit(resource.RLIMIT_NOFILE, limits)
        for job in queued:
            assert_solution(job.result(), X)


@pytest.fixture
def small_disk(start_daemon, tmp_path):
    """A daemon, and its state directory on a small file system."""
    state = tmp_path / "state"
    state.mkdir()
    mount = with_own_mounts(f"mount -t tmpfs -o size=4m,nr_inodes=40 none '{state}'")
    daemon = start_daemon(arguments=["--state-dir", state], wrapper=mount)
    return daemon, Path(f"/proc/{daemon.process.pid}/root") / state.relative_to("/")


def fill(folder):
    with pytest.raises(OSError, match="No space"):
        (folder / "ballast").write_bytes(bytes(8 << 20))


def test_cancellations_and_removals_hold_on_a_full_disk(small_disk, start_daemon, tmp_path):
    daemon, state = small_disk
    with daemon.connect() as client:
        removed = client.keep("t", T).detach_solve(B)
        slow = client.keep("slow", SLOW, **ENDLESS)
        running, queued = slow.detach_solve(SLOW_B), slow.detach_solve(SLOW_B)
        wait_until(lambda: running.info().state == "running", "the job to run")
        fill(state)
        queued.cancel(), running.cancel()
        removed.remove(), client.remove("t")
        shutil.copytree(state, tmp_path / "copy")  # what a kill would leave
    with start_daemon(arguments=["--state-dir", tmp_path / "copy"]).connect() as client:
        for job in running, queued:
            client.job(job.id).wait(PATIENCE)
        assert [(job.id, job.state) for job in client.jobs()] == [(running.id, "cancelled"), (queued.id, "cancelled")]
        assert [matrix.name for matrix in client.matrices()] == ["slow"]
    assert not list((tmp_path / "copy").glob("*.cancelled"))


def test_a_cancellation_that_cannot_be_stored_is_not_acknowledged(small_disk):
    daemon, state = small_disk
    with daemon.connect() as client:
        job = client.keep("slow", SLOW, **ENDLESS).detach_solve(SLOW_B)
        wait_until(lambda: job.info().state == "running", "the job to run")
        (state / f"{job.id}.result").unlink()  # which would record the cancellation too
        fill(state)
        with contextlib.suppress(OSError):
            for number in range(40):
                (state / f"empty{number}").touch()
        for _ in range(2):
            with pytest.raises(krylovd.RefusedError, match="a restart may run it again"):
                job.cancel()
        (state / "empty0").unlink()
        job.cancel()
        assert (state / f"{job.id}.cancelled").exists()


def test_a_job_is_refused_if_only_its_result_would_not_fit(small_disk):
    daemon, state = small_disk
    with daemon.connect() as client:
        kept = client.keep("slow", SLOW)
        with pytest.raises(krylovd.RefusedError, match="No space left on device"):
            kept.detach_solve(np.ones((len(SLOW_B), 12)))
        wait_until(lambda: not [*state.glob("*.result"), *state.glob("*.new")], "its files to go")
        assert client.status().finished_solves == 0
        assert_solution(client.keep("t", T).detach_solve(B).result(), X)


def test_a_history_that_outgrows_the_reservation_waits_for_room(small_disk):
    daemon, state = small_disk
    with daemon.connect() as client:
        kept = client.keep("slow", SLOW[:500, :500], **ENDLESS)
        with endless_solve(daemon):
            job = kept.detach_solve(SLOW_B[:500], history=True, max_iter=3000)
            fill(state)
        wait_until(lambda: f"job {job.id} of" in daemon.log(), "the job to be postponed")
        solves = client.status().finished_solves
        assert job.wait(1).state == "queued"
        assert client.status().finished_solves == solves
        (state / "ballast").unlink()
        assert len(job.result(check=False).columns[0].history) == 3001


def test_a_job_that_ends_at_the_rounding_limit_is_listed_so(start_daemon):
    """The first and the last right-hand side converge, and the one between them only reaches the limit."""
    a = sp.block_diag([T, [[1, 1], [1, 1 + 1e-11]]], format="csr")
    easy, hard = np.r_[B, 0, 0], np.r_[B, 0.7, 0.1]
    with start_daemon().connect() as client:
        kept = client.keep("a", a)
        for options, converged in ({}, True), ({"rtol": 1e-8}, False):
            info = kept.detach_solve(np.column_stack([easy, hard, easy]), **options).wait()
            assert (info.state, info.reason, info.converged) == ("done", "rounding", converged)
