"""Without keys, a daemon admits its own user and those of --allow-user, on each of its sockets."""

import contextlib
import os
import pwd
import select
import shutil
import socket
import struct
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from harness import PATIENCE, require, run, wait_until
from keys import Keys
from serving import banded, client_process
from systems import B, T, X, assert_solution, assert_still_serves, relative_residual
from wire import Wire

import krylovd

FIXTURE = Path(__file__).parent / "fixtures" / "state-1"
OWNER = pwd.getpwuid(os.geteuid()).pw_name
FRIEND, STRANGER = 54321, 54322
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")

AS_USER = """
import os, sys, numpy as np, krylovd
from serving import banded
krylovd.library_version()
os.setuid(int(sys.argv[2]))
try:
    client = krylovd.Client(sys.argv[1], connect_timeout=60)
    result = client.matrix(banded(100_000), device="cpu", ranks="all").solve(np.ones(100_000))
    status, shares = client.status(), krylovd.is_shared(client.shared_zeros(3))
    print(status.user, result.converged, status.relayed_bytes, shares, len(client.matrices()))
    client.stop_server()
except krylovd.Error as error:
    print(type(error).__name__, error)
"""

# As sshd does for `ssh -L`: a process of the user connects to the daemon, and copies both ways.
TUNNEL = """
import socket, threading
os.setuid(int(sys.argv[3]))
def copy(source, target):
    while data := source.recv(1 << 20):
        target.sendall(data)
    target.shutdown(socket.SHUT_WR)
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print()
while True:
    near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", int(sys.argv[2])))
    for ends in (near, far), (far, near):
        threading.Thread(target=copy, args=ends).start()
"""


def as_user(address, uid):
    return run([sys.executable, "-c", AS_USER, address, uid], cwd=Path(__file__).parent).stdout


def port_of(daemon):
    return int(daemon.address.rsplit(":", 1)[1])


@contextlib.contextmanager
def acting_as(uid):
    """A socket belongs to the user who makes or connects it."""
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


def raw_connection(daemon, uid):
    """A DEALER's side of ZeroMQ's handshake (RFC 23), over a socket of that user."""
    with acting_as(uid):
        connection = socket.socket()
    connection.settimeout(PATIENCE)
    connection.connect(("127.0.0.1", port_of(daemon)))
    connection.sendall(b"\xff" + bytes(8) + b"\x7f\3\0" + b"NULL".ljust(52, b"\0"))
    connection.sendall(b"\4\x1c\5READY\x0bSocket-Type\0\0\0\6DEALER")
    greeting = b""
    while b"ROUTER" not in greeting:
        greeting += connection.recv(256) or pytest.fail("the handshake has failed")
    return connection


def is_closed_while_sending(connection, data, times):
    """A blocked send() learns of a close only minutes later, from TCP's window probes, so this polls for it."""
    poller = select.poll()
    poller.register(connection, select.POLLOUT | select.POLLRDHUP)
    sent = 0
    try:
        while sent < times * len(data):
            ((_, events),) = poller.poll(1000 * PATIENCE)
            if events & select.POLLRDHUP:
                return True
            sent += connection.send(memoryview(data)[sent % len(data) :])
    except ConnectionError:
        return True
    return False


def frame(request):
    body = request.SerializeToString()
    return bytes([0, len(body)]) + body


@pytest.fixture
def open_folder():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield name


@as_root
@pytest.mark.parametrize(
    ("listen", "count"),
    [("127.0.0.1:0", 2), ("[::1]:0", None), ("ipc://@{}/abstract", None), ("ipc://{}/socket", None)],
)
def test_only_the_owner_and_allowed_users_get_in(start_daemon, open_folder, listen, count):
    if "::" in listen and "::1" not in [each.address for each in psutil.net_if_addrs()["lo"]]:
        pytest.skip("loopback has no IPv6 address")
    for allowed in [], ["--allow-user", FRIEND]:
        daemon = start_daemon(count, listen=listen.format(open_folder), arguments=allowed)
        with daemon.connect() as owner:
            assert (owner.status().user, owner.status().is_admin) == (OWNER, True)
            owner.keep("private", T)
        refusal = as_user(daemon.address, STRANGER)
        assert refusal.startswith("RefusedError")
        assert f"--allow-user {STRANGER}" in refusal
        if allowed:
            expected = f"uid-{FRIEND} True 0 True 0\nRefusedError only an administrator may stop"
            assert as_user(daemon.address, FRIEND).startswith(expected)
        daemon.stop()


@as_root
def test_a_daemon_without_flags(tmp_path):
    """The default port, in a network namespace of its own."""
    if run([require("unshare"), "-n", require("ip"), "link", "set", "lo", "up"], status=None).returncode:
        pytest.skip("this user cannot make network namespaces")
    require("ss")
    script = f"""
        ip link set lo up
        krylovd >{tmp_path}/log 2>&1 &
        trap "kill $! 2>/dev/null" EXIT
        krylovctl status --connect-timeout {PATIENCE} >/dev/null
        ss -Hltn | awk '{{print $4}}'
        "$0" -c "$1" $KRYLOVD_SERVER {STRANGER}
        krylovctl stop && wait $!"""
    command = ["unshare", "-n", "env", "-u", "OMPI_MCA_btl", "sh", "-c", script, sys.executable, AS_USER]
    env = {"KRYLOVD_SERVER": "127.0.0.1:5795"}
    listening, refusal = run(command, env=env, cwd=Path(__file__).parent).stdout.splitlines()
    assert listening == "127.0.0.1:5795"
    assert refusal.startswith(f"RefusedError the daemon belongs to {OWNER}")


@as_root
def test_a_tunnel_counts_as_its_user(start_daemon):
    daemon = start_daemon()
    for uid in 0, STRANGER:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        with client_process(TUNNEL, port, port_of(daemon), uid):
            if uid == STRANGER:
                with pytest.raises(krylovd.RefusedError, match=f"--allow-user {STRANGER}"):
                    krylovd.Client(f"127.0.0.1:{port}", connect_timeout=PATIENCE)
                continue
            with krylovd.Client(f"127.0.0.1:{port}", connect_timeout=PATIENCE, streams=0) as client:
                a = banded(100_000)
                assert relative_residual(a, client.matrix(a).solve(a.diagonal()).x, a.diagonal()) < 1e-8


def test_an_ipv6_socket_may_connect_to_the_ipv4_address(start_daemon, schema):
    wire = Wire(schema, f"tcp://[::ffff:127.0.0.1]:{port_of(start_daemon())}", connect=False)
    with wire.socket:
        wire.socket.ipv6 = True
        wire.socket.connect(wire.address)
        wire.greet()
        assert wire.ask(status={}).status.user == OWNER


@as_root
def test_the_ports_and_the_buffers_turn_others_away(start_daemon, schema):
    daemon = start_daemon(2)
    wire = Wire(schema, daemon.address)
    with wire.socket:
        wire.greet()
    names = [(socket.SOCK_STREAM, port.address.removeprefix("ipc://@")) for port in wire.welcome.ports]
    names += [(socket.SOCK_SEQPACKET, f"krylovd-{wire.instance:016x}-{rank}-buffers") for rank in (0, 1)]
    assert len(names) == 6
    for kind, name in names:
        with socket.socket(socket.AF_UNIX, kind) as connection:
            with acting_as(STRANGER):
                connection.connect("\0" + name)
            connection.settimeout(PATIENCE)
            assert connection.recv(1) == b""


@as_root
def test_requests_left_on_a_closed_connection_are_not_the_next_ones(start_daemon, schema):
    """The owner's connections take the descriptors over while the requests are still unread."""
    daemon = start_daemon()
    with daemon.connect() as client:
        instance = client.status().instance
    requests = frame(schema.Request(hello={"protocol": 1})) + frame(schema.Request(instance=instance, stop={}))
    for attempt in range(200):
        with raw_connection(daemon, STRANGER) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", attempt % 2, 0))
            connection.sendall(20 * requests)
        raw_connection(daemon, 0).close()
    with daemon.connect() as client:
        assert_still_serves(client)
    assert f"--allow-user {STRANGER}" in daemon.log()
    daemon.stop()


@as_root
def test_a_refused_user_cannot_fill_the_memory(start_daemon):
    """ZeroMQ would buffer a message that never ends."""
    daemon = start_daemon()
    part = b"\3" + struct.pack(">Q", 1 << 20) + bytes(1 << 20)
    with raw_connection(daemon, STRANGER) as connection:
        assert is_closed_while_sending(connection, part, times=1000)
    with daemon.connect() as client:
        assert_still_serves(client)


def test_the_owner_inherits_from_anonymous_even_under_a_taken_name(start_daemon, tmp_path):
    state, local = tmp_path / "state", f"ipc://@{tmp_path.name}-{os.getpid()}"
    shutil.copytree(FIXTURE, state)
    daemon = start_daemon(arguments=["--state-dir", state, "--trusted-network", "--listen", local])
    with daemon.connect() as anyone, krylovd.Client(local) as owner:
        assert (anyone.status().user, len(anyone.matrices()), owner.matrices()) == ("anonymous", 3, [])
        owner.keep("T", 2 * T)
        unnamed = anyone.matrix(T)
        with daemon.connect() as other, pytest.raises(krylovd.RefusedError, match="is another client's"):
            other.open(str(unnamed.info().id))
    daemon.stop()

    daemon = start_daemon(arguments=["--state-dir", state])
    with daemon.connect() as owner:
        assert_solution(owner.open("T").solve(B), X / 2)
        assert_solution(owner.open("T@anonymous").solve(B), X)
        assert_solution(owner.job(4).result(), X)
    wait_until(lambda: "is listed as 'T@anonymous'" in daemon.log(), "the warning")
    daemon.stop()


@pytest.mark.parametrize("heir", [OWNER, "anonymous"])
def test_with_keys_anonymous_work_goes_to_the_owner_or_a_key_of_that_name(start_daemon, tmp_path, heir):
    shutil.copytree(FIXTURE, tmp_path / "state")
    keys = Keys(tmp_path)
    keys.admit(*{OWNER, heir})
    start_daemon(arguments=["--state-dir", tmp_path / "state", *keys.flags])
    for user in {OWNER, heir, "admin"}:
        with keys.connect(user) as client:
            assert len(client.matrices()) == (3 if user == heir else 0)
