"""The daemon at ten times the usual count, and in shortages that pass."""

import contextlib
import cProfile
import json
import os
import pstats
import re
import resource
import signal
import socket
import sys
import tempfile
from pathlib import Path

import native
import numpy as np
import pytest
from harness import PATIENCE, require, run, wait_until
from keys import Keys
from serving import ENDLESS, ENDLESS_TEXT, SLOW, SLOW_B, banded, endless_solve, held, with_own_mounts
from systems import B, T, X, assert_solution, assert_still_serves, relative_residual
from wire import ONE_COLUMN, SHAPE, Wire

import krylovd

MB = 10**6

# ---- Cost: the work is counted in pages touched, to which a walk over a list adds each of its items ----

WITHOUT_HUGE_PAGES = (
    "import ctypes, os, sys; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); os.execvp(sys.argv[1], sys.argv[1:])"
)


def bytes_touched(pid, work):
    """The least of three runs, since a hash table may grow in one."""
    process, counts = Path(f"/proc/{pid}"), []
    for _ in range(3):
        (process / "clear_refs").write_text("1")
        work()
        mappings = re.findall(
            r"^\S+ \S+ \S+ \S+ (\d+).*?^Referenced: +(\d+)", (process / "smaps").read_text(), re.M | re.S
        )
        counts.append(sum(1024 * int(kilobytes) for inode, kilobytes in mappings if inode == "0"))
    return min(counts)


def every_kind_of_lookup(client):
    with client.matrix(T) as matrix, client.dense(T.toarray()) as dense, client.keep("new", T) as kept:
        matrix.update(T.data)
        matrix.set_null_space()
        for each in matrix, dense, kept:
            assert_solution(each.solve(B), X)
        client.open(matrix.info().id).release()
        job = kept.detach_solve(B)
        job.cancel(), job.remove()
    client.remove("new")
    client.status()


@pytest.fixture
def quick_state():
    """A state directory in memory, for thousands of jobs."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield folder


@pytest.fixture
def measured(quick_state, start_daemon):
    if not Path("/proc/self/clear_refs").exists():
        pytest.skip("this kernel does not tell which pages a process has touched")
    flags = ["--state-dir", quick_state, "--log-requests=off", "--max-host-memory", 300 * MB]
    return start_daemon(device="cpu", arguments=flags, wrapper=[sys.executable, "-c", WITHOUT_HUGE_PAGES])


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["sparse", "dense", "handles"])
def test_a_request_touches_no_other_matrix(measured, kind):
    with measured.connect() as client:
        oldest = client.keep("t", T)

        def work():
            oldest.solve(B)
            every_kind_of_lookup(client)

        alone = bytes_touched(measured.process.pid, work)
        create = {"sparse": lambda: client.matrix(T), "dense": lambda: client.dense(np.eye(2))}
        crowd = [create.get(kind, lambda: client.open("t"))() for _ in range(2000)]
        assert bytes_touched(measured.process.pid, work) < alone + 256 * len(crowd)


@pytest.mark.heavy
def test_a_request_touches_no_waiting_job(measured):
    """The first job waits for memory, which holds up the others."""
    with measured.connect() as client:
        small, large = client.keep("t", T), client.keep("slow", SLOW)
        ballast = client.shared_zeros(200 * MB // 8)
        large.detach_solve(SLOW_B, method="gmres", restart=1000)
        wait_until(lambda: "waits" in measured.log(), "the job to be postponed")
        alone = bytes_touched(measured.process.pid, lambda: every_kind_of_lookup(client))
        crowd = [small.detach_solve(B, deadline=1e6) for _ in range(2000)]
        assert bytes_touched(measured.process.pid, lambda: every_kind_of_lookup(client)) < alone + 256 * len(crowd)
        assert client.status().queued_requests >= len(crowd)
        assert len(ballast)


def library_cost(address):
    """For a process of its own: the bytes that its calls touch behind an endless one, alone and beside 1,000 more."""
    client = native.Client(address)
    small = client.matrix(T).creation.finish()
    client.matrix(SLOW[:2000, :2000]).solve(SLOW_B[:2000], ENDLESS_TEXT)

    def work():
        matrix = client.matrix(T)
        requests = [matrix.creation, matrix.update(T.data).cancel(), small.solve(client.share(B))]
        matrix.release(), client.free_buffers(), client.traffic()
        for request in requests:
            with pytest.raises(native.Failure):
                request.finish()

    alone = bytes_touched("self", work)
    crowd = [(client.matrix(T), small.solve(B), small.update(T.data).cancel()) for _ in range(1000)]
    return alone, bytes_touched("self", work), len(crowd)


def test_a_call_touches_no_other_in_the_library(measured):
    script = "import gc, test_service as t; gc.disable(); print(*t.library_cost(sys.argv[1]), flush=True); os._exit(0)"
    command = [sys.executable, "-c", WITHOUT_HUGE_PAGES, sys.executable, "-c", f"import os, sys; {script}"]
    alone, crowded, crowd = map(int, run([*command, measured.address], cwd=Path(__file__).parent).stdout.split())
    assert crowded < alone + 1024 * crowd


def test_a_call_visits_no_other_in_python(start_daemon):
    """Each of the crowd locks an input, has an `out`, and holds a matrix that has been dropped."""
    with start_daemon(device="cpu").connect() as client:
        inputs, outputs = client.shared_zeros((301, 3)), np.zeros((301, 3))
        endless = client.matrix(SLOW[:2000, :2000], **ENDLESS).submit_solve(SLOW_B[:2000])

        def submit(number):
            return client.matrix(T, wait=False).submit_solve(inputs[number], out=outputs[number])

        def calls_made():
            with cProfile.Profile() as profile:
                request = submit(300)
                request.cancel()
                with pytest.raises(krylovd.CancelledError):
                    request.result()
            return pstats.Stats(profile).total_calls

        alone, crowd = calls_made(), [submit(number) for number in range(300)]
        assert calls_made() < alone + len(crowd)
        endless.cancel()
        assert all(request.result().converged for request in crowd)


def test_a_connection_reads_no_table_of_the_others(start_daemon):
    daemon = start_daemon(device="cpu")
    if "skmem" not in run([require("ss"), "--all", "--tcp", "--memory"], status=None).stdout:
        pytest.skip("this kernel has no sock_diag")
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        others = [stack.enter_context(socket.create_connection(listener.getsockname())) for _ in range(100)]
        before = daemon.process.io_counters().read_chars
        for _ in range(5):
            daemon.connect().close()
        assert daemon.process.io_counters().read_chars - before < 100 * len(others)  # a line has 150 bytes


def test_jobs_behind_the_first_meet_their_deadlines(start_daemon):
    with start_daemon().connect() as client:
        kept, first = client.keep("t", T), client.keep("slow", SLOW, **ENDLESS).detach_solve(SLOW_B)
        patient, hasty = kept.detach_solve(B, deadline=1e9), [kept.detach_solve(B, deadline=0.1 * k) for k in (3, 1, 2)]
        assert all("deadline" in job.wait(PATIENCE).message for job in hasty)
        first.cancel()
        assert_solution(patient.result(), X)


# ---- Limits ----


@pytest.mark.parametrize("kind", ["sparse", "solved", "dense", "handles", "kept", "jobs"])
def test_tiny_objects_count_what_they_take(quick_state, start_daemon, kind):
    daemon = start_daemon(device="cpu", arguments=["--user-host-memory", 2 * MB, "--state-dir", quick_state])
    with daemon.connect() as client:
        kept = client.keep("t", T)
        kept.solve(B)
        create = {
            "sparse": lambda _: client.matrix(T),
            "solved": lambda _: (matrix := client.matrix(T), matrix.solve(B, pc="amg")),
            "dense": lambda _: client.dense(np.eye(1)),
            "handles": lambda _: client.open("t"),
            "kept": lambda number: client.keep(f"t{number}", T),
            "jobs": lambda _: kept.detach_solve(B),
        }[kind]
        crowd = []
        with pytest.raises(krylovd.OutOfMemoryError, match="--user-host-memory"):
            crowd.extend(map(create, range(1200)))
        assert len(crowd) > 20


def test_releases_that_wait_behind_a_job_count_and_lift_no_limit(start_daemon):
    daemon = start_daemon(device="cpu", arguments=["--user-host-memory", 11 * MB])
    with daemon.connect() as client:
        client.keep("t", T).release()

        def is_refused():
            try:
                for _ in range(500):
                    client.open("t").release()
            except krylovd.OutOfMemoryError:
                return True
            return False

        with endless_solve(daemon):
            ballast = client.shared_zeros((10 * MB - held(client)) // 8)
            wait_until(is_refused, "a refusal")
        wait_until(lambda: held(client) < ballast.nbytes + MB // 2, "the releases")


@pytest.mark.heavy
def test_what_is_counted_for_a_tiny_matrix_covers_it(start_daemon):
    daemon = start_daemon(device="cpu", arguments=["--log-requests=off"])
    with daemon.connect() as client:
        crowd, levels = [], []
        for _ in range(2):
            for _ in range(400):
                crowd.append(client.matrix(T))
                crowd[-1].solve(B)
            levels.append((daemon.process.memory_info().rss, held(client)))
    resident, counted = np.diff(levels, axis=0)[0]
    assert resident < 1.25 * counted


def test_a_history_counts(start_daemon):
    with start_daemon(device="cpu", arguments=["--user-host-memory", MB]).connect() as client:
        matrix = client.matrix(SLOW[:1000, :1000], **{**ENDLESS, "restart": 1})
        with pytest.raises(krylovd.OutOfMemoryError, match="history would pass the daemon's --user-host-memory"):
            matrix.solve(SLOW_B[:1000], history=True)
        before = held(client)
        assert len(matrix.solve(SLOW_B[:1000], history=True, max_iter=99, check=False).columns[0].history) == 100
        assert held(client) <= before


def test_waiting_requests_count(start_daemon):
    daemon = start_daemon(device="cpu")
    with daemon.connect() as client, daemon.connect() as observer:
        matrix = client.matrix(banded(1000))
        with endless_solve(daemon):
            wait_until(lambda: held(observer) == held(observer) == held(observer), "the set-up to end")
            before, request = held(observer), matrix.submit_solve(np.ones(1000))
            wait_until(lambda: held(observer) >= before + 2 * 8000, "b and x to count")
        assert request.result().converged


@pytest.mark.parametrize("way", ["rank 0", "relay", "port"])
def test_unread_replies_count(start_daemon, schema, way):
    """The client asks for the same chunk again and again, and reads nothing until the end."""
    rows, gets, rank = 40_000, 200, int(way != "rank 0")
    flags = ["--user-host-memory", 25 * MB, "--max-chunk-size", 8 * rows]
    daemon = start_daemon(2, device="cpu", arguments=flags, listen=f"ipc://@unread-{os.getpid()}")
    with daemon.connect() as client:
        client.keep("a", banded(rows), ranks=2, partition="rows", method="bicgstab", pc="none")
        wire = Wire(schema, daemon.address)
        wire.greet()
        job = {"matrix": wire.ask(open={"name": "a"}).listing.handle, "solve": ONE_COLUMN}
        job["arrays"] = [{"role": "RIGHT_HAND_SIDE"}, {"role": "SOLUTION", "place": "STREAM"}]
        ticket = wire.ask(np.ones(rows).tobytes(), job=job).done.transfer.ticket
        get = {"ticket": ticket, "rank": rank, "role": "SOLUTION", "bytes": 4 * rows}
        before = held(client)
        address = wire.welcome.ports[-1].address if way == "port" else daemon.address
        hoarder, reader = (Wire(schema, address, queue=1) for _ in range(2))
        for each in hoarder, reader:
            each.instance = wire.instance
            each.greet() if way != "port" else None
        for _ in range(gets):
            hoarder.send(get=get)
            if (reply := reader.ask(get=get)).HasField("failure"):
                break
        reader.refused(reply, "MEMORY", "have not read")
        if way != "port":
            assert held(client) > before + 3 * MB
            for call in client.matrices, lambda: client.matrix(T):
                with pytest.raises(krylovd.OutOfMemoryError, match=r"have not read, which passes .* --user-host"):
                    call()
        hoarder.socket.close()
        wait_until(lambda: reader.ask(get=get).HasField("chunk") and held(client) <= before, "the replies to be freed")


def test_members_that_wait_count_what_their_requests_take(start_daemon, schema):
    """An empty array is two bytes on the wire, and dozens in memory."""
    daemon = start_daemon(device="cpu", arguments=["--user-host-memory", 10 * MB])
    first, second = wires = [Wire(schema, daemon.address) for _ in range(2)]
    for number, wire in enumerate(wires):
        wire.greet()
        member = {"group": str(number), "count": 2, "rows": 1}
        wire.send(job={"create": {**SHAPE, "member": member}, "arrays": 100_000 * [{}]})
        if wire is first:
            assert first.ask(status={}).status.devices[0].host_bytes_held > 5 * MB
    second.refused(second.receive(), "MEMORY", "--user-host-memory")


# ---- Shortages ----


def test_a_stored_job_waits_for_memory_that_clients_hold(start_daemon):
    daemon = start_daemon(device="cpu", arguments=["--max-host-memory", 30 * MB])
    a, b = banded(20_000), np.ones(20_000)
    with daemon.connect() as client:
        kept = client.keep("a", a, method="gmres", pc="jacobi")
        with daemon.connect() as hog:
            ballast = hog.shared_zeros(20 * MB // 8)
            fits, too_large = kept.detach_solve(b, restart=100), kept.detach_solve(b, restart=1000)
            wait_until(lambda: f"job {fits.id} of" in daemon.log(), "the job to be postponed")
            wait_until(lambda: fits.info().reason == "shortage", "the listing to say so")
            del ballast
        assert relative_residual(a, fits.result().x, b) < 1e-8
        with pytest.raises(krylovd.OutOfMemoryError, match="--max-host-memory"):
            too_large.result()


def test_no_job_waits_for_memory_that_has_passed_to_a_kept_matrix(start_daemon):
    """A solve with an unnamed matrix builds the preconditioner of a kept one."""
    daemon = start_daemon(device="cpu", arguments=["--max-host-memory", 30 * MB])
    a, b = banded(40_000), np.ones(40_000)
    with daemon.connect() as client:
        kept = client.keep("a", a)
        with client.matrix(a) as matrix:
            matrix.solve(b, method="bicgstab", pc="amg", preconditioner_source=kept)
        assert kept.detach_solve(b, method="gmres", restart=1000).wait(PATIENCE).state == "failed"


@pytest.mark.parametrize("limit", [f"--max-host-memory={12 * MB}", "--max-matrices=2"])
def test_a_stored_job_waits_until_its_matrix_fits(start_daemon, tmp_path, limit):
    """After the restart, an endless job holds it back until a client has taken the room."""
    a, b = banded(20_000), np.ones(20_000)
    daemon = start_daemon(device="cpu", arguments=["--state-dir", tmp_path])
    with daemon.connect() as client:
        kept = client.keep("a", a, method="bicgstab", pc="jacobi")
        first = client.keep("slow", SLOW[:2000, :2000], **{**ENDLESS, "restart": 1}).detach_solve(SLOW_B[:2000])
        number = kept.detach_solve(b).id
    daemon.kill()
    daemon = start_daemon(device="cpu", arguments=["--state-dir", tmp_path, limit])
    with daemon.connect() as client, daemon.connect() as hog:
        wait_until(lambda: client.job(first.id).info().state == "running", "the endless job to run")
        ballast = hog.shared_zeros(11 * MB // 8), hog.matrix(T, wait=False)
        wait_until(lambda: client.status().queued_requests == 2, "the upload to be queued")
        client.job(first.id).cancel()
        wait_until(lambda: "kept matrix 1 of" in daemon.log(), "the loading to be postponed")
        assert client.job(number).info().reason == "shortage"
        del ballast
        hog.close()
        assert relative_residual(a, client.job(number).result().x, b) < 1e-8


@pytest.mark.heavy
def test_a_stored_job_outlasts_the_systems_want_of_memory(start_daemon, tmp_path):
    daemon = start_daemon(device="cpu", arguments=["--state-dir", tmp_path])
    limits = daemon.process.rlimit(resource.RLIMIT_AS)
    a, b = banded(20_000), np.ones(20_000)
    with daemon.connect() as client:
        kept = client.keep("a", a, method="gmres", pc="jacobi", restart=1000)
        kept.detach_solve(b, restart=5).result()
        daemon.process.rlimit(resource.RLIMIT_AS, (daemon.process.memory_info().vms + 50 * MB, limits[1]))
        job = kept.detach_solve(b)
        wait_until(lambda: f"job {job.id} of" in daemon.log(), "the job to be postponed")
        daemon.process.rlimit(resource.RLIMIT_AS, limits)
        assert relative_residual(a, job.result().x, b) < 1e-8


def with_descriptors(count):
    return ["sh", "-c", f'ulimit -n {count} && exec "$@"', "sh"]


def listening_addresses(daemon):
    """The main socket, the ports, the metrics and the buffers' listener."""
    for connection in daemon.process.connections("tcp"):
        if connection.status == "LISTEN":
            yield socket.AF_INET, ("127.0.0.1", connection.laddr.port)
    for name in {connection.laddr for connection in daemon.process.connections("unix")}:
        if "krylovd" in name and name.startswith("@"):
            yield socket.AF_UNIX, "\0" + name[1:]


def connect_silently(stack, family, address):
    for kind in socket.SOCK_STREAM, socket.SOCK_SEQPACKET:
        connection = stack.enter_context(socket.socket(family, kind))
        if connection.connect_ex(address) == 0:
            return
        connection.close()
    pytest.fail(f"cannot connect to {address}")


@pytest.mark.parametrize("keyed", [False, True], ids=["local", "keys"])
def test_silent_connections_take_no_descriptors_from_others(start_daemon, tmp_path, keyed):
    keys = Keys(tmp_path)
    flags = ["--state-dir", tmp_path / "state", "--metrics=0", "--streams=1", *(keys.flags if keyed else [])]
    daemon = start_daemon(device="cpu", arguments=flags, wrapper=with_descriptors(256))
    addresses = list(listening_addresses(daemon))
    assert len(addresses) >= 4
    connect = (lambda: keys.connect("admin")) if keyed else daemon.connect
    a, b = banded(100_000), np.ones(100_000)
    with connect() as earlier:
        kept = earlier.keep("a", a)
        for family, address in addresses:
            with contextlib.ExitStack() as stack:
                for _ in range(300):
                    connect_silently(stack, family, address)
                wait_until(lambda: daemon.process.num_fds() < 192, "the oldest to be closed", seconds=20)
                with connect() as later:
                    assert_still_serves(later)
                assert relative_residual(a, kept.detach_solve(b).result().x, b) < 1e-8


def test_a_connection_that_finds_no_descriptor_does_no_harm(start_daemon):
    daemon = start_daemon(device="cpu")
    limits, addresses = daemon.process.rlimit(resource.RLIMIT_NOFILE), list(listening_addresses(daemon))
    assert socket.AF_UNIX in dict(addresses)
    with contextlib.ExitStack() as stack, daemon.connect() as client:
        taken = {int(name) for name in os.listdir(f"/proc/{daemon.process.pid}/fd")}
        daemon.process.rlimit(resource.RLIMIT_NOFILE, (min(set(range(len(taken) + 1)) - taken), limits[1]))
        for family, address in addresses:
            connect_silently(stack, family, address)
        for _ in range(100):
            client.status()
        daemon.process.rlimit(resource.RLIMIT_NOFILE, limits)
        assert_still_serves(client)


def test_clients_leave_descriptors_for_the_daemon(start_daemon, tmp_path):
    daemon = start_daemon(device="cpu", arguments=["--state-dir", tmp_path], wrapper=with_descriptors(128))
    with contextlib.ExitStack() as stack:
        clients = []
        with pytest.raises(krylovd.RefusedError, match="no file descriptor for another client"):
            clients.extend(stack.enter_context(daemon.connect()) for _ in range(128))
        assert_solution(clients[0].keep("t", T).detach_solve(B).result(), X)
        clients.pop().close()
        wait_until(lambda: daemon.process.num_fds() < 96, "its descriptor to be free")
        with daemon.connect() as client:
            assert_still_serves(client)


@pytest.mark.parametrize("flags", [[], ["--ranks=2"]], ids=["alone", "launched"])
def test_sighup_does_no_harm(start_daemon, flags):
    daemon = start_daemon(arguments=flags, wrapper=["env", "--default-signal=HUP"])
    with daemon.connect() as client:
        for process in daemon.rank_processes():
            process.send_signal(signal.SIGHUP)
        assert_still_serves(client)
    daemon.stop()


# ---- The state directory on a cluster ----


@pytest.fixture
def elsewhere(tmp_path):
    """A wrapper under which the daemon is on another host, and flock locks nothing."""
    source, library = tmp_path / "flock.c", tmp_path / "flock.so"
    source.write_text("int flock(int file, int how) { return 0; }\n")
    run([require("cc"), "-shared", "-fPIC", source, "-o", library])
    (tmp_path / "boot").write_text("another\n")
    mounts = with_own_mounts(f"mount --bind '{tmp_path}/boot' /proc/sys/kernel/random/boot_id")
    return [*mounts, "env", f"LD_PRELOAD={library}"]


@pytest.mark.heavy
def test_one_daemon_holds_a_directory_whose_locks_are_local(start_daemon, tmp_path, elsewhere):
    state = tmp_path / "state"
    first = start_daemon(arguments=["--state-dir", state])
    with first.connect() as client:
        client.keep("t", T)
    (state / "7.new").touch()
    command = [*elsewhere, "krylovd", "--listen=tcp://127.0.0.1:0", "--device=cpu", "--state-dir", state]
    assert (
        f"another daemon uses the state directory {state}, on {socket.gethostname()}" in run(command, status=2).stderr
    )
    assert (state / "7.new").exists()

    first.process.suspend()
    second = start_daemon(arguments=["--state-dir", state], wrapper=elsewhere)
    first.process.resume()
    assert first.process.wait(PATIENCE) == 1
    assert "has taken over the state directory" in first.log()
    with second.connect() as client:
        assert_solution(client.open("t").solve(B), X)
    second.stop()
    assert "has not released" not in start_daemon(arguments=["--state-dir", state]).log()


@pytest.mark.heavy
def test_a_short_soak(device):
    if run([require("unshare"), "--mount", "--net", require("ip"), "link", "set", "lo", "up"], status=None).returncode:
        pytest.skip("this user cannot make namespaces")
    command = [sys.executable, Path(__file__).with_name("soak.py"), "--requests=3000", "--kills=5", "--device", device]
    counts = json.loads(run(command, timeout=4 * PATIENCE).stdout)["counts"]
    assert counts["lost"] > 0
    assert counts["disk_full"] > 0
