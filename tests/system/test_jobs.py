"""Kept matrices, detached jobs and dumps, on daemons without a state directory."""

import contextlib
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from harness import PATIENCE, wait_until
from keys import Keys
from serving import ENDLESS, SLOW, SLOW_B, await_activity, banded, endless_solve, remove_all_kept
from systems import B, T, X, assert_solution, poisson, random_blocks, relative_residual
from wire import ONE_COLUMN, Wire

import krylovd


@pytest.fixture
def user(daemon):
    """A client of the shared daemon, which is left with nothing kept."""
    with daemon.connect() as client:
        yield client
        remove_all_kept(client)


def as_scipy(dump):
    return sp.bsr_matrix((dump.values, dump.column, dump.row_start))


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("rows", [50, 40_000])
def test_a_detached_solve_gives_the_bits_of_an_attached_one(daemon, user, rows, device):
    a = banded(rows)
    b, guess = np.random.default_rng(1).normal(size=(2, rows, 2))
    options = {"guess": guess, "method": "gmres", "pc": "jacobi", "history": True}
    with daemon.connect() as first:
        shared = first.shared_zeros(b.shape, order="F")
        shared[:] = b
        first.keep("kept", a, ranks="all", partition="rows", device=device)
        number = first.open("kept").detach_solve(shared, **options).id
    detached = user.job(number).result()
    attached = user.matrix(a, ranks="all", partition="rows", device=device).solve(b, **options)
    assert relative_residual(a, detached.x, b) < 1e-8
    np.testing.assert_array_equal(detached.x, attached.x)
    np.testing.assert_array_equal(detached.columns[1].history, attached.columns[1].history)
    assert (detached.ranks, detached.device) == (daemon.ranks, device)
    (job,) = user.jobs()
    assert (job.state, job.matrix, job.converged, job.iterations) == ("done", "kept", True, attached.iterations)


@pytest.mark.ranks(2)
def test_clients_share_a_kept_matrix(daemon, user):
    a = banded(100_000)
    user.keep("shared", a, ranks="all", partition="rows")

    def solve(seed):
        b = np.random.default_rng(seed).normal(size=a.shape[0])
        with daemon.connect() as client, client.open("shared") as matrix:
            return max(relative_residual(a, matrix.solve(b).x, b) for _ in range(3))

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(solve, range(4))) < 1e-8
    still_open = user.open("shared")
    user.remove("shared")
    assert still_open.solve(np.ones(a.shape[0])).converged
    with pytest.raises(krylovd.InputError, match="has been removed"):
        still_open.detach_solve(np.ones(a.shape[0]))


@pytest.mark.ranks(2)
def test_other_kinds_of_matrix_and_operand(user):
    rng = np.random.default_rng(2)
    a, b = rng.normal(size=(2, 6, 6))
    user.dense(a, keep="a")
    user.dense(b, keep="b")
    user.rectangular(T[:2], keep="wide")
    assert [(each.type, each.entries, each.ranks) for each in user.matrices()][:2] == 2 * [("dense", 36, 1)]
    assert user.open("wide").info().type == "rectangular"
    np.testing.assert_allclose(user.open("a") @ user.open("b"), a @ b)
    np.testing.assert_allclose(user.open("a").solve(b).x, np.linalg.solve(a, b))
    np.testing.assert_allclose(user.open("wide") @ X, B[:2])
    with pytest.raises(krylovd.InputError, match="cannot be changed"):
        user.open("a").multiply(b, out=user.open("b"))

    system, source = user.keep("z", (1 + 2j) * T, ranks="all"), user.keep("source", 1j * T, ranks="all")
    result = system.detach_solve(B.astype(np.complex64), preconditioner_source=source, pc="bilu0").result()
    assert result.x.dtype == np.complex64
    assert_solution(result, X / (1 + 2j), 1e-5)
    with pytest.raises(krylovd.InputError, match="kept under a name"):
        system.detach_solve(B, preconditioner_source=user.matrix(1j * T, ranks="all"))


@pytest.mark.ranks(2)
def test_no_job_is_accepted_whose_matrix_was_removed_meanwhile(daemon, user, schema):
    user.keep("t", T)
    wire = Wire(schema, daemon.address)
    wire.greet()
    arrays = [{"role": "RIGHT_HAND_SIDE", "place": "STREAM"}, {"role": "SOLUTION"}]
    handle = wire.ask(open={"name": "t"}).listing.handle
    ready = wire.ask(job={"matrix": handle, "solve": ONE_COLUMN, "arrays": arrays, "detach": True}).ready
    wire.ask(B.tobytes(), put={"ticket": ready.ticket, "role": "RIGHT_HAND_SIDE", "bytes": B.nbytes})
    user.remove("t")
    wire.refused(wire.ask(commit={}), "INPUT", "has been removed")
    wire.socket.close()
    assert user.jobs() == []


@pytest.mark.ranks(2)
def test_questions_wait_for_asynchronous_calls(user):
    a = banded(50_000)
    assert user.matrix(a, wait=False).info().rows == a.shape[0]
    np.testing.assert_array_equal(user.matrix(a, wait=False).dump().values.ravel(), a.data)
    pending = [user.matrix(a, wait=False, keep="first", rtol=1e-3)]
    assert user.open("first").info().options == "rtol=0.001"
    pending.append(user.matrix(a, wait=False, keep="second"))
    user.remove("second")


@pytest.mark.ranks(2)
def test_refusals(user):
    kept = user.keep("t", T)
    for name, cause in [
        ("t", "already kept"),
        ("12", "all digits"),
        ("a\nb", "control"),
        ("", "1 to"),
        ("x" * 256, "1 to"),
    ]:
        with pytest.raises(krylovd.InputError, match=cause):
            user.keep(name, T)
    with pytest.raises(krylovd.NotFiniteError, match="not finite"):
        user.keep("nan", T * np.nan)
    with pytest.raises(krylovd.InputError, match="cannot be changed"):
        kept.update(T)
    with pytest.raises(krylovd.InputError, match="kept under a name"):
        user.matrix(T).detach_solve(B)
    with pytest.raises(krylovd.InputError, match="only a new matrix"):
        kept.solve(B, keep="x")
    with pytest.raises(krylovd.InputError, match="rtoll"):
        kept.detach_solve(B, rtoll=1)
    for call in (lambda: user.open("nan"), lambda: user.remove("nan"), lambda: user.job(10**6).info()):
        with pytest.raises(krylovd.InputError, match="this user has no"):
            call()
    hostile = '../é "x" \\ {a="b"} %s $(y)'
    user.keep(hostile, 2 * T)
    assert [matrix.name for matrix in user.matrices() if matrix.name] == ["t", hostile]
    assert_solution(user.open(hostile).solve(B), X / 2)

    failing = kept.detach_solve(B * np.nan)
    with pytest.raises(krylovd.NotFiniteError, match="right-hand side is not finite"):
        failing.result()
    assert failing.info().state == "failed"
    assert kept.detach_solve(B, method="gmres", pc="none", max_iter=1).result(check=False).reason == "max_iterations"


@pytest.mark.ranks(3)
def test_jobs_come_and_go_during_a_solve(daemon, user):
    a = banded(100_000)
    b = np.ones(a.shape[0])
    matrix, slow = user.keep("a", a, ranks="all", partition="rows"), user.keep("slow", SLOW, ranks="all", **ENDLESS)
    early = matrix.detach_solve(b)
    early.wait()
    running = slow.detach_solve(SLOW_B)
    wait_until(lambda: running.info().iterations > 0, "the job to run")
    cancelled, late, last = matrix.detach_solve(b), matrix.detach_solve(b, deadline=0.2), matrix.detach_solve(2 * b)
    assert relative_residual(a, early.result().x, b) < 1e-8
    cancelled.cancel()
    with pytest.raises(krylovd.DeadlineError, match=r"deadline of 0\.2 s"):
        late.result()
    assert [job.state for job in user.jobs()] == ["done", "running", "cancelled", "failed", "queued"]
    assert user.status().queued_requests == 1
    for call in (lambda: user.remove("a"), last.remove):
        with pytest.raises(krylovd.InputError, match=f"job {last.id} .*cancel it"):
            call()
    running.cancel()
    with pytest.raises(krylovd.CancelledError):
        running.result()
    assert relative_residual(a, last.result().x, 2 * b) < 1e-8


@pytest.mark.ranks(2)
def test_deadlines_of_attached_solves(daemon, user):
    slow, small = user.matrix(SLOW, ranks="all", deadline=2, **ENDLESS), user.matrix(T)
    with pytest.raises(krylovd.DeadlineError, match="deadline of 2 s"):
        slow.solve(SLOW_B)
    assert_solution(small.solve(B, deadline=PATIENCE), X)
    with endless_solve(daemon), pytest.raises(krylovd.DeadlineError):
        small.solve(B, deadline=0.1)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("pc", ["bilu0", "amg"])
def test_cancelling_at_any_moment_leaves_the_matrix_sound(user, pc):
    a = poisson(24, 24, 24)
    b, rng = np.ones(a.shape[0]), np.random.default_rng(3)
    options = {"ranks": "all", "method": "bicgstab", "pc": pc, "transpose": True, "partition": "rows"}
    reference = user.matrix(a, **options).solve(b)
    for _ in range(8):
        with user.matrix(a, wait=False, **options) as abandoned:
            time.sleep(rng.uniform(0, 0.01))
            abandoned.upload.cancel()
        with user.matrix(a, **options) as matrix:
            request = matrix.submit_solve(b)
            time.sleep(rng.uniform(0, 1.5 * reference.setup_seconds))
            request.cancel()
            with contextlib.suppress(krylovd.CancelledError):
                request.result()
            np.testing.assert_array_equal(matrix.solve(b).x, reference.x)


@pytest.mark.parametrize("factor", [1, 2 - 1j])
def test_dump(daemon, user, factor, device):
    rng = np.random.default_rng(daemon.ranks)
    a = random_blocks(rng, 40, 3) * factor
    b = rng.normal(size=(120, 2)) * factor
    matrix = user.matrix(a.tocoo(), block_size=3, ranks="all", device=device)
    assert matrix.dump().b is None
    matrix.update(2 * a.tocoo().data)
    matrix.solve(b, pc="bilu0")
    with daemon.connect() as other:
        assert (as_scipy(other.open(str(matrix.info().id)).dump()) != 2 * a).nnz == 0
    with user.open(matrix.info().id) as guest:
        dump = guest.dump()
        assert (as_scipy(dump) != 2 * a).nnz == 0
        assert as_scipy(dump).has_sorted_indices
        np.testing.assert_array_equal(dump.b, b[:, 1])
        with pytest.raises(krylovd.InputError, match="cannot be changed"):
            guest.update(a.tocoo().data)
    matrix.update(0 * a.tocoo().data)
    with pytest.raises(krylovd.PreconditionerError):
        matrix.solve(b[:, 0], pc="bilu0", method="gmres")
    matrix.set_null_space(constants=True)
    np.testing.assert_array_equal(matrix.dump().b, b[:, 0])
    assert matrix.dump().is_partial
    assert not dump.is_partial


@pytest.mark.ranks(2)
def test_the_tool(daemon, user, krylovctl, tmp_path):
    env = {"KRYLOVD_SERVER": daemon.address}
    a = random_blocks(np.random.default_rng(5), 30, 2).tocsr()
    b = np.arange(60.0)[:, None]
    scipy.io.mmwrite(tmp_path / "step.7.mtx", a, precision=17)
    scipy.io.mmwrite(tmp_path / "b.mtx", b)
    assert "name the daemon" in krylovctl("upload", tmp_path / "step.7.mtx", status=2).stderr
    krylovctl("upload", tmp_path / "step.7.mtx", "--block-size", 2, "--set", "ranks=all", env=env)
    (listed,) = (each for each in krylovctl.json("list", env=env)["matrices"] if each["name"])
    assert (listed["name"], listed["rows"], listed["block_size"], listed["ranks"]) == ("step", 60, 2, 2)

    job = krylovctl("submit", "step", tmp_path / "b.mtx", "--rtol", "1e-12", env=env).stdout.strip()
    assert krylovctl.json("wait", job, env=env)["converged"]
    for name in ("dump.mtx", "dump.dat"):
        assert krylovctl.json("dump", "step", tmp_path / name, env=env)["has_rhs"]
    assert (scipy.io.mmread(tmp_path / "dump.mtx") != a).nnz == 0
    np.testing.assert_array_equal(scipy.io.mmread(tmp_path / "dump_rhs.mtx"), b)
    assert krylovctl.json("solve", tmp_path / "dump.dat", env=env)["rhs"] == "matrix file"
    assert krylovctl.json("fetch", job, "-o", tmp_path / "x.mtx", "--remove", env=env)["ranks"] == 2
    assert relative_residual(a, scipy.io.mmread(tmp_path / "x.mtx"), b) < 1e-12
    assert "no job" in krylovctl("fetch", job, env=env, status=2).stderr

    ones = krylovctl.json("submit", "step", "--transpose", env=env)["job"]
    np.testing.assert_allclose(user.job(ones).result().x, 1, rtol=1e-6)
    short = krylovctl.json("submit", "step", "--max-iter", 0, "--method", "gmres", env=env)["job"]
    for command in ("wait", "fetch"):
        assert krylovctl.json(command, short, env=env, status=1)["reason"] == "max_iterations"

    endless = user.keep("slow", SLOW, **ENDLESS).detach_solve(SLOW_B).id
    assert "is still" in krylovctl("wait", endless, "--timeout", 0.3, env=env, status=3).stderr
    assert "has not ended" in krylovctl("fetch", endless, env=env, status=2).stderr
    assert krylovctl.json("cancel", endless, env=env)["state"] == "cancelled"
    assert [each["state"] for each in krylovctl.json("jobs", env=env)["jobs"]] == ["done", "done", "cancelled"]
    assert len(krylovctl("jobs", env=env).stdout.splitlines()) == 4
    krylovctl("remove", "--job", endless, env=env)
    user.keep("transposed", a, transpose=True)
    np.testing.assert_allclose(user.job(krylovctl.json("submit", "transposed", env=env)["job"]).result().x, 1, 1e-6)
    krylovctl("remove", "slow", env=env)
    assert "slow" not in krylovctl("list", env=env).stdout

    user.keep("complex", 1j * T)
    krylovctl("dump", "complex", tmp_path / "z.mtx", env=env)
    assert (scipy.io.mmread(tmp_path / "z.mtx") != 1j * T).nnz == 0


@pytest.mark.ranks(2)
def test_ctrl_c_ends_a_wait_and_not_its_job(daemon, user):
    job = user.keep("slow", SLOW, **ENDLESS).detach_solve(SLOW_B)
    clients = user.status().clients
    with subprocess.Popen(["krylovctl", "wait", str(job.id), "--server", daemon.address]) as waiting:
        wait_until(lambda: user.status().clients > clients, "the tool to connect")
        await_activity(user, "solve")
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(PATIENCE) == -signal.SIGINT
    assert job.info().state == "running"


@pytest.fixture(scope="module")
def keys(launch, tmp_path_factory):
    """Of a daemon with the users alice and bob."""
    keys = Keys(tmp_path_factory.mktemp("keys"))
    keys.admit("alice", "bob")
    daemon = launch(2, arguments=keys.flags)
    yield keys
    keys.stop(daemon)


def test_users_see_and_touch_only_their_own(keys):
    with keys.connect("alice") as alice, keys.connect("bob") as bob, keys.connect("admin") as admin:
        job, unnamed = alice.keep("same", T).detach_solve(B), alice.matrix(T)
        job.wait()
        for other in (bob, admin):
            assert other.matrices() == other.jobs() == []
            theirs = other.job(job.id)
            for call in (theirs.info, theirs.result, theirs.cancel, theirs.remove):
                with pytest.raises(krylovd.InputError, match="has no job"):
                    call()
            for call, name in ((other.open, "same"), (other.remove, "same"), (other.open, unnamed.info().id)):
                with pytest.raises(krylovd.InputError, match="has no matrix"):
                    call(name)
        assert_solution(bob.keep("same", 2 * T).solve(B), X / 2)
        bob.remove("same")
        assert_solution(alice.open("same").solve(B), X)
        assert_solution(job.result(), X)


def test_a_group_has_one_user(keys):
    def join(user, number):
        member = krylovd.Member(group="g", number=number, count=2, first_row=2 * number, rows=2 - number, total_rows=3)
        with keys.connect(user, group_timeout=0.5) as client, pytest.raises(krylovd.DeadlineError, match="not arrive"):
            client.matrix(T[2 * number : 2 + number], member=member)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(join, ("alice", "bob"), (0, 1)))


def test_the_queue_is_fair_between_users(keys):
    """Alice has had the ranks, and has six more jobs waiting before Bob's one."""
    with contextlib.ExitStack() as stack:
        hog, bob, *more = (stack.enter_context(keys.connect(name)) for name in ["alice", "bob", *6 * ["alice"]])
        slow = [client.matrix(SLOW, **ENDLESS) for client in (hog, *more)]
        small = bob.matrix(T)
        requests = [slow[0].submit_solve(SLOW_B)]
        await_activity(bob, "solve")
        requests += [matrix.submit_solve(SLOW_B) for matrix in slow[1:]]
        wait_until(lambda: bob.status().queued_requests == 6, "Alice's jobs to queue")
        last = small.submit_solve(B)
        wait_until(lambda: bob.status().queued_requests == 7, "Bob's job to queue")
        time.sleep(0.5)
        requests[0].cancel()
        assert_solution(last.result(), X)
        assert not any(request.done() for request in requests[1:])
