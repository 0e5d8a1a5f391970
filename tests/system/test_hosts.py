"""Two hosts with a rank each, and a client on a third: network namespaces, joined to nothing else."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import scipy.io
from harness import PATIENCE, mpirun, require, run, wait_until
from keys import Keys
from systems import T

pytestmark = pytest.mark.heavy

# The client reaches rank 0 on one link and rank 1 on another; the ranks have a third to themselves.
LINKS = [("a", "b", "10.77.0"), ("a", "client", "10.77.1"), ("b", "client", "10.77.2")]

CLIENT = """
import sys, native, numpy as np
from serving import banded
rows = int(sys.argv[2])
a, client = banded(rows), native.Client(sys.argv[3], sys.argv[1])
matrix = client.matrix(a, place=client.share).creation.finish()
before = client.traffic()
x = np.random.default_rng(0).uniform(1, 2, rows)
np.testing.assert_allclose(matrix.solve(client.share(a @ x)).finish(), x, rtol=1e-5)
print(*(client.traffic() - before), native.kd().kd_buffer_is_shared(client.buffers[0]))
"""

TWO_USERS = """
import sys
from pathlib import Path
sys.path.append(sys.argv[2])
import krylovd_pb2
from keys import Keys
from systems import X
from wire import Wire
keys = Keys(Path(sys.argv[1]))
_, address, _, server_key = [word for word in keys.connection.read_text().split()[-6:] if word != "="]
def dial(user, address=address, key=bytes.fromhex(server_key), **options):
    return Wire(krylovd_pb2, address, user and keys.secret(user), key, **options)
alice, bob = dial("alice"), dial("bob")
alice.greet(), bob.greet()
matrix = alice.create().done.matrix
bob.refused(bob.solve(matrix), "INPUT", "holds no matrix")
alice.assert_solves(matrix, X)
far = alice.welcome.ports[-1]
assert "10.77.2.1" in far.address
assert [dial(user, far.address, far.key, connect=False).is_turned_away() for user in ("bob", "eve", None)] == [0, 1, 1]
"""


class Host:
    """Its name is its address towards the client, so that no name service is needed."""

    def __init__(self, stack, name):
        script = f"hostname {name} && ip link set lo up && echo && exec cat"
        self.holder = stack.enter_context(
            subprocess.Popen(["unshare", "-n", "-u", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        if not self.holder.stdout.readline():
            pytest.skip("this user cannot make network namespaces")
        self.enter = ["nsenter", "-t", str(self.holder.pid), "-n", "-u"]

    def run(self, command):
        run([*self.enter, *command.split()])

    def processes(self):
        return [
            psutil.Process(int(pid))
            for pid in run(["pgrep", "--ns", self.holder.pid, "--nslist", "net"]).stdout.split()
        ]


@pytest.fixture(scope="module")
def hosts():
    for program in "unshare", "nsenter", "ip", "tc", "pgrep":
        require(program)
    with contextlib.ExitStack() as stack:
        names = {"a": "10.77.1.1", "b": "10.77.2.1", "client": "client"}
        made = {key: Host(stack, name) for key, name in names.items()}
        for left, right, network in LINKS:
            made[left].run(f"ip link add to-{right} type veth peer name to-{left} netns {made[right].holder.pid}")
            for number, (own, other) in enumerate([(left, right), (right, left)], 1):
                made[own].run(f"ip address add {network}.{number}/24 dev to-{other}")
                made[own].run(f"ip link set to-{other} up")
        made["a"].run("ip route add 10.77.2.1 via 10.77.0.2")  # rank 0 watches rank 1 by its host's name
        yield made


@contextlib.contextmanager
def daemon_on_both(hosts, folder, device, *arguments):
    agent, log = folder / "agent", folder / "log"
    agent.write_text(f'#!/bin/sh\nshift\nexec {" ".join(hosts["b"].enter)} sh -c "$*"\n')
    agent.chmod(0o700)
    settings = {"plm": "rsh", "plm_rsh_agent": agent, "btl": "self,tcp"}
    settings |= dict.fromkeys(["oob_tcp_if_include", "btl_tcp_if_include"], "10.77.0.0/24")
    flags = [str(word) for pair in settings.items() for word in ("--mca", *pair)]
    command = [*mpirun(2), "-H", "10.77.0.1,10.77.0.2", *flags, "krylovd", "--device", device]
    with log.open("w") as output:
        process = psutil.Popen(
            [*hosts["a"].enter, *command, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        wait_until(lambda: "listening on" in log.read_text() or process.poll() is not None, "the daemon to listen")
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        if process.poll() is None:
            process.terminate()
        process.wait()


@pytest.fixture(scope="module")
def launcher(hosts, tmp_path_factory, device):
    arguments = ["--listen", "10.77.1.1:5795", "--trusted-network"]
    with daemon_on_both(hosts, tmp_path_factory.mktemp("hosts"), device, *arguments) as process:
        yield process
        run([*hosts["client"].enter, "krylovctl", "stop", "--server", "10.77.1.1:5795"])  # as anyone there may
        assert process.wait(PATIENCE) == 0


def solve_from_afar(hosts, options="", rows=200_000, server="10.77.1.1:5795"):
    """The share of the streamed bytes that rank 0 had to pass on."""
    command = [*hosts["client"].enter, sys.executable, "-c", CLIENT, options, rows, server]
    streamed, relayed, shared, buffer_is_shared = map(int, run(command, cwd=Path(__file__).parent).stdout.split())
    assert (shared, buffer_is_shared) == (0, 0)
    return relayed / streamed


@pytest.mark.usefixtures("launcher")
def test_streams_go_to_each_host_or_else_through_rank_0(hosts):
    assert solve_from_afar(hosts) < 0.1
    hosts["b"].run("ip link set to-client down")
    try:
        assert solve_from_afar(hosts) == pytest.approx(0.5, abs=0.01)
    finally:
        hosts["b"].run("ip link set to-client up")


@pytest.mark.usefixtures("launcher")
def test_a_slow_link_is_not_a_dead_one(hosts):
    hosts["client"].run("tc qdisc add dev to-a root tbf rate 12mbit burst 32k latency 50ms")
    try:
        solve_from_afar(hosts, "silence_timeout=1 streams=0", rows=80_000)
    finally:
        hosts["client"].run("tc qdisc delete dev to-a root")


def test_a_rank_on_another_host_sleeps(hosts, launcher):
    solve_from_afar(hosts, rows=100_000)
    (rank,) = [each for each in hosts["b"].processes() if each.name() == "krylovd"]
    time.sleep(0.2)
    before = sum(rank.cpu_times()[:2])
    time.sleep(3)
    assert sum(rank.cpu_times()[:2]) - before < 0.03 * 3
    assert launcher.poll() is None


def test_two_hosts_with_keys_and_a_frozen_rank(hosts, tmp_path, device, schema):
    pytest.importorskip("zmq")
    keys = Keys(tmp_path)
    keys.admit("alice", "bob")

    def krylovctl(user, *arguments, status=3):
        return run([*hosts["client"].enter, "krylovctl", *arguments], env=keys.environment(user), status=status).stderr

    with daemon_on_both(hosts, tmp_path, device, "--listen", "*:5796", "--rank-timeout=2", *keys.flags) as process:
        assert solve_from_afar(hosts, f"key={keys.path('alice')}", server=keys.connection) < 0.1
        assert "does not list the key" in krylovctl("eve", "status")
        assert "admits only clients with a key" in krylovctl("alice", "status", "--server", "10.77.1.1:5796")
        script = [sys.executable, "-c", TWO_USERS, tmp_path, Path(schema.__file__).parent]
        run([*hosts["client"].enter, *script], cwd=Path(__file__).parent)

        (rank,) = [each for each in hosts["b"].processes() if each.name() == "krylovd" and "*:5796" in each.cmdline()]
        solve = ["solve", tmp_path / "t.mtx", "--set", "ranks=all"]
        scipy.io.mmwrite(solve[1], T)
        assert "frozen" not in (tmp_path / "log").read_text()
        rank.suspend()
        try:
            assert "rank 1 of the daemon is frozen" in krylovctl("alice", *solve)
        finally:
            rank.resume()
        wait_until(lambda: "rank 1 runs again" in (tmp_path / "log").read_text(), "the rank to thaw")
        krylovctl("alice", *solve, status=0)

        assert "only an administrator" in krylovctl("alice", "stop")
        krylovctl("admin", "stop", status=0)
        assert process.wait(PATIENCE) == 0
