"""Jobs on disjoint ranks run at once. These daemons use the CPU, since ranks that share a GPU get no systems."""

import contextlib
import re
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from harness import build, wait_until
from keys import Keys
from serving import ENDLESS, banded, held
from systems import B, T, X, assert_solution, poisson

import krylovd

STUBBORN = poisson(3000)
ONES = np.ones(STUBBORN.shape[0])
RNG = np.random.default_rng(21)


def activities(client):
    return [device.activity for device in client.status().devices]


def holders(client):
    """The ranks that hold memory, but for rank 0, which holds the front end's too."""
    return [device.rank for device in client.status().devices[1:] if device.host_bytes_held]


@contextlib.contextmanager
def running(observer, matrix, ranks, b=ONES, **options):
    """An endless solve, which must run on these ranks."""
    request = matrix.submit_solve(b, **{**ENDLESS, **options})
    wait_until(lambda: request.done() or all(activities(observer)[rank] == "solve" for rank in ranks), "the solve")
    assert not request.done(), request.result()
    try:
        yield request
    finally:
        request.cancel()
        wait_until(lambda: all(activities(observer)[rank] != "solve" for rank in ranks), "the solve to end")


class Site:
    """A daemon with keys, whose clients are closed after each test."""

    def __init__(self, launch, folder, ranks, *flags, **keywords):
        self.keys, self.stack = Keys(folder), contextlib.ExitStack()
        self.keys.admit("alice", "bob", "carol")
        self.daemon = launch(ranks, device="cpu", arguments=[*self.keys.flags, *flags], **keywords)

    def connect(self, user="alice", **options):
        return self.stack.enter_context(self.keys.connect(user, **options))

    def clear(self):
        self.stack.close()
        with self.keys.connect("admin") as admin:
            wait_until(lambda: held(admin) == 0 and admin.status().activity == "idle", "all memory to come back")


@pytest.fixture(scope="module")
def sites(launch, tmp_path_factory):
    flags = {2: ["--metrics=0", "--rank-timeout=1", "--user-host-memory=40M", "--max-host-memory=50M"], 4: []}
    started = {ranks: Site(launch, tmp_path_factory.mktemp("site"), ranks, *flags[ranks]) for ranks in flags}
    yield started
    for site in started.values():
        site.keys.stop(site.daemon)


@pytest.fixture
def two(sites):
    yield sites[2]
    sites[2].clear()


@pytest.fixture
def four(sites):
    yield sites[4]
    sites[4].clear()


@pytest.mark.parametrize("busy", [0, 1])
def test_a_short_job_passes_a_long_one(two, krylovctl, busy):
    observer, clients = two.connect(), [two.connect(), two.connect()]
    matrices = [client.matrix(STUBBORN) for client in clients]
    expected = ["solve" if rank == busy else "idle" for rank in range(2)]
    with running(observer, matrices[busy], [busy]) as long:
        assert matrices[1 - busy].solve(ONES, pc="bilu0").converged
        with two.connect() as newcomer:  # it avoids the busy rank, and its buffer's end holds up nobody
            x = newcomer.shared_zeros(len(X))
            assert_solution(newcomer.matrix(T).solve(B, out=x), X)
        assert_solution(observer.matrix(T).solve(B), X)
        wait_until(lambda: activities(observer) == expected, "the other rank to be idle")
        assert not long.done()

        status = krylovctl.json("status", env=two.keys.environment("alice"))
        assert [rank["activity"] for rank in status["by_rank"]] == expected
        assert re.search(rf"rank {busy} +solve", krylovctl("status", env=two.keys.environment("alice")).stdout)
        page = re.search(r"http://\S+/metrics", two.daemon.log())[0]
        fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        lines = {f'krylovd_rank_busy{{rank="{rank}"}} {int(rank == busy)}' for rank in range(2)}
        wait_until(lambda: lines <= set(fetch(page).read().decode().splitlines()), "the metrics")


def test_progress_deadlines_and_errors_come_from_any_rank(two):
    client, seen = two.connect(), []
    ballast, matrix = client.dense(np.eye(300), dense__home=0), client.matrix(STUBBORN)
    assert holders(client) == [1]
    with pytest.raises(krylovd.DeadlineError):
        matrix.solve(ONES, deadline=0.1, **ENDLESS)
    with pytest.raises(krylovd.InputError, match="not finite"):
        matrix.solve(np.full_like(ONES, np.nan))
    client.set_progress(lambda progress: seen.append(progress.iteration) or len(set(seen)) > 2)
    with pytest.raises(krylovd.CancelledError):
        matrix.solve(ONES, **ENDLESS)
    client.set_progress(None)
    assert matrix.solve(ONES, pc="bilu0").converged
    ballast.release()


@pytest.mark.parametrize(("width", "rows", "streams"), [(1, 50, 4), (1, 40_000, 0), (2, 50, 4), (2, 40_000, 4)])
def test_every_place_gives_the_same_bits(four, width, rows, streams):
    a, b = banded(rows), RNG.normal(size=(rows, 2))
    clients = [four.connect(streams=streams) for _ in range(4 // width)]
    matrices = [client.matrix(a, ranks=width, partition="rows") for client in clients]
    assert holders(clients[0]) == [1, 2, 3]
    requests = [matrix.submit_solve(b, pc="jacobi", history=True, view=True) for matrix in matrices]
    first, *others = [request.result() for request in requests]
    assert np.allclose(a @ first.x, b, atol=1e-5)
    for other in others:
        assert other.x.tobytes() == first.x.tobytes()
        for name in "method", "pc", "device", "kernels", "ranks", "notes":
            assert getattr(other, name) == getattr(first, name)
        assert other.view.split()[0] == first.view.split()[0]
        for ours, theirs in zip(other.columns, first.columns, strict=True):
            assert list(ours.history) == list(theirs.history) != []
    dump = matrices[-1].dump()
    assert (sp.bsr_matrix((dump.values, dump.column, dump.row_start)) != a).nnz == 0


def test_fallbacks_are_reported_from_any_rank(two):
    a = poisson(12, 12) - 3 * sp.eye(144)
    matrices = [two.connect().matrix(a) for _ in range(2)]
    first, second = (matrix.solve(np.arange(144.0), pc="jacobi", history=True).columns[0] for matrix in matrices)
    assert holders(two.connect()) == [1]
    assert first.fallbacks == second.fallbacks != ()


def test_a_wide_job_holds_its_ranks_but_not_against_a_user_who_has_had_less(two):
    observer = two.connect("admin")
    long, bobs = two.connect("carol").matrix(STUBBORN), two.connect("bob").matrix(STUBBORN)
    wide = two.connect().matrix(STUBBORN, ranks=2)
    ballast = two.connect().dense(np.eye(300), dense__home=0)
    later = two.connect().matrix(T)
    ballast.release()

    def rank_seconds():
        return sum(device.busy_seconds for device in observer.status().devices)

    lead = 2 * rank_seconds() + 0.2  # which none of the others can have had
    with running(observer, wide, [0, 1]):
        wait_until(lambda: rank_seconds() > lead, "alice to pull ahead")
    with running(observer, long, [0]) as blocker:
        waiting = [wide.submit_solve(ONES, pc="bilu0")]
        wait_until(lambda: observer.status().queued_requests == 1, "the wide job to queue")
        waiting.append(later.submit_solve(B))
        wait_until(lambda: observer.status().queued_requests == 2, "the narrow one to queue")
        assert bobs.solve(ONES, pc="bilu0").converged
        assert (activities(observer), observer.status().queued_requests) == (["solve", "idle"], 2)
        blocker.cancel()
        assert all(request.result().converged for request in waiting)


def test_a_wide_release_holds_no_rank_for_a_long_job(two):
    observer, long = two.connect("admin"), two.connect("carol").matrix(STUBBORN)
    bobs, alice = two.connect("bob").matrix(T), two.connect()
    wide = alice.matrix(STUBBORN, ranks=2)
    with running(observer, long, [0]) as blocker:
        wide.release()
        assert alice.matrices() == []
        assert_solution(bobs.solve(B), X)
        assert not blocker.done()


@pytest.mark.parametrize(("second_user", "flag"), [("alice", "user"), ("bob", "max")])
def test_running_jobs_share_the_limits(two, second_user, flag):
    """Each solve's basis takes over half of either limit, and none is charged before it ends."""
    rows, options = 4400, {**ENDLESS, "restart": 700}
    a, b = sp.diags([np.ones(rows - 1), [1.0]], [-1, rows - 1], format="csr"), np.eye(rows, 1)[:, 0]
    matrices = [two.connect(user).matrix(a) for user in ("alice", second_user)]
    requests = [matrix.submit_solve(b, **options) for matrix in matrices]
    loser = wait_until(lambda: [request for request in requests if request.done()], "a refusal")[0]
    with pytest.raises(krylovd.OutOfMemoryError, match=f"--{flag}-host-memory"):
        loser.result()
    winner = 1 - requests.index(loser)
    requests[winner].cancel()
    matrices[winner].release()
    observer = two.connect("admin")
    wait_until(lambda: observer.status().activity == "idle" and held(observer) < 10**7, "the release")
    assert matrices[1 - winner].solve(b, check=False, **{**options, "max_iter": 3}).iterations == 3


@contextlib.contextmanager
def suspended(site, rank):
    process = site.daemon.rank_processes()[rank]
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def test_a_frozen_rank_fails_only_its_own_jobs(two):
    observer, small, stuck = two.connect(), two.connect().matrix(banded(5000)), two.connect().matrix(STUBBORN)
    with running(observer, stuck, [1]) as request, suspended(two, 1):
        with pytest.raises(krylovd.LostError, match="rank 1 of the daemon is frozen"):
            request.result()
        assert small.solve(np.ones(5000)).converged
        assert_solution(observer.matrix(T).solve(B), X)
    wait_until(lambda: "rank 1 runs again" in two.daemon.log(), "the rank to thaw")


def test_no_job_overtakes_its_clients_cancelled_one(four):
    observer, client = four.connect(), four.connect()
    beside, stuck = client.dense(np.eye(3), dense__home=0), client.matrix(STUBBORN)
    with running(observer, stuck, [1]) as request, suspended(four, 1):
        request.cancel()
        later = beside.submit_solve(B[:3])
        wait_until(lambda: observer.status().queued_requests == 1, "the later job to wait")
        assert activities(observer) == ["idle", "solve", "idle", "idle"]
    assert_solution(later.result(), B[:3])


@pytest.mark.parametrize(("width", "block", "scale"), [(1, 1, 1), (1, 2, 1 + 1j), (2, 2, 1)])
def test_a_preconditioners_source_may_lie_elsewhere(four, width, block, scale):
    a, rough = banded(600) * scale, (banded(600) + sp.eye(600)).tocsr() * scale
    b, options = RNG.normal(size=600) * scale, {"ranks": width, "block_size": block, "partition": "rows"}
    owner, visitor = four.connect(), four.connect()
    together, source, apart = owner.matrix(a, **options), owner.matrix(rough, **options), visitor.matrix(a, **options)
    assert holders(owner) == list(range(1, 2 * width))
    ids = sorted(info.id for info in owner.matrices())
    guests = [visitor.open(number) for number in ids[:2]] + [owner.open(ids[2])]

    def compare(reused):
        near = together.solve(b, preconditioner_source=source, pc="bilu0")
        far = apart.solve(b, preconditioner_source=guests[1], pc="bilu0")
        assert np.allclose(a @ far.x, b, atol=1e-5)
        assert (far.x.tobytes(), far.pc_reused) == (near.x.tobytes(), reused)
        return far.x.tobytes()

    before = compare(False)
    compare(True)
    source.update((a + 0.01 * sp.eye(600)).tocsr())
    assert compare(False) != before
    exact = together.solve(b, preconditioner_source=guests[2], pc="bilu0")  # towards lower ranks
    assert exact.x.tobytes() == together.solve(b, pc="bilu0").x.tobytes()


def check_dense_operands(client, places):
    values, sparse = RNG.normal(size=(12, 12)), banded(12)
    given, answers = RNG.normal(size=(12, 3)), set()
    for home_a, home_b, home_c in places:
        a, b = client.dense(values, dense__home=home_a), client.dense(given, dense__home=home_b)
        c, system = client.dense(given, dense__home=home_c), client.matrix(sparse)
        a.multiply(b, beta=2, out=c)
        a.multiply(given, beta=1, out=c)
        results = [a.solve(b).x, a.lstsq(b).x, a @ b, c.download(), system @ b]
        solution, product = np.linalg.solve(values, given), values @ given
        expected = [solution, solution, product, 2 * product + 2 * given, sparse @ given]
        for result, wanted in zip(results, expected, strict=True):
            assert np.allclose(result, wanted)
        answers.add(b"".join(result.tobytes() for result in results))
    assert len(answers) == 1


def test_dense_jobs_take_only_their_operands_ranks(four):
    client = four.connect()
    check_dense_operands(client, [(0, 0, 0), (0, 3, 1), (3, 0, 2), (2, 2, 0)])
    four.clear()
    client = four.connect()
    with running(client, four.connect().matrix(STUBBORN), [0]):
        check_dense_operands(client, [(1, 1, 1), (1, 3, 2), (3, 1, 2)])


def test_an_mpi_with_fewer_threads_runs_one_job_at_a_time(launch, tmp_path):
    library = build("mpicc", Path(__file__).with_name("funneled_mpi.c"), tmp_path, "krylovd-mpi", ["-shared", "-fPIC"])
    preload = ["env", f"LD_PRELOAD={library}", "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0"]
    site = Site(launch, tmp_path, 2, wrapper=preload)
    try:
        wait_until(lambda: "jobs run one at a time" in site.daemon.log(), "the warning")
        client, a = site.connect(streams=0), banded(40_000)
        check_dense_operands(client, [(0, 0, 0), (1, 0, 1), (0, 1, 1), (1, 1, 0)])
        assert client.matrix(a, ranks=2, partition="rows").solve(np.ones(40_000)).converged
        assert client.status().relayed_bytes > 0
        matrix = client.matrix(T)
        with running(client, site.connect().matrix(STUBBORN), [0]) as long:
            waiting = matrix.submit_solve(B, out=client.shared_zeros(len(X)))
            wait_until(lambda: site.connect().status().queued_requests == 1, "the solve to queue")
            long.cancel()
            assert_solution(waiting.result(), X)
        site.clear()
    finally:
        site.keys.stop(site.daemon)
