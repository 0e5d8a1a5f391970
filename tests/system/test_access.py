"""Keys, users and administrators."""

import contextlib
import re
import select
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from harness import PATIENCE, ROOT, build, mpirun, run, wait_until
from keys import Keys
from serving import ENDLESS, SLOW, SLOW_B, await_activity, banded
from systems import B, T, X, assert_solution, assert_still_serves
from wire import COO, Wire

import krylovd

LARGE = banded(150_000)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    made = Keys(tmp_path_factory.mktemp("keys"))
    made.admit("alice", "bob")
    return made


@pytest.fixture(scope="module")
def guarded(launch, keys):
    """Two ranks, with keys over TCP and also on ipc."""
    local = f"ipc://{keys.folder}/socket"
    daemon = launch(2, arguments=[*keys.flags, "--key", keys.path("daemon"), "--listen", local])
    daemon.local = local
    yield daemon
    keys.stop(daemon)


def assert_streams_to_the_ports(client):
    x = np.random.default_rng(0).uniform(1, 2, LARGE.shape[0])
    with client.matrix(LARGE, ranks="all", partition="rows", rtol=1e-12) as matrix:
        assert_solution(matrix.solve(LARGE @ x), x)
        before = client.status()
        matrix.update(2 * LARGE.data)
        after = client.status()
        assert_solution(matrix.solve(LARGE @ x), x / 2)
    assert after.streamed_bytes > before.streamed_bytes
    assert after.relayed_bytes == before.relayed_bytes


def test_two_commands_set_it_up(start_daemon, krylovctl, tmp_path):
    home = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": "", "KRYLOVD_SERVER": str(tmp_path / "my daemon")}
    key = tmp_path / ".config/krylovd/key"
    line = krylovctl("keygen", "--admin", "--user", "carol", env=home).stdout
    assert re.fullmatch(r"carol [0-9a-f]{64} admin\n", line)
    assert Path(f"{key}.pub").read_text() == line
    assert [stat.S_IMODE(path.stat().st_mode) for path in (key, key.parent)] == [0o600, 0o700]
    secret = key.read_text()
    assert "never replaced" in krylovctl("keygen", env=home, status=2).stderr
    assert "a user's name" in krylovctl("keygen", tmp_path / "k", "--user", "a b", status=2).stderr
    assert key.read_text() == secret

    assert "no connection file" in krylovctl("status", env=home, status=3).stderr
    with ThreadPoolExecutor(1) as pool:
        early = pool.submit(krylovctl.json, "status", "--connect-timeout", PATIENCE, env=home)
        daemon = start_daemon(
            arguments=["--authorized-keys", f"{key}.pub", "--connection-file", home["KRYLOVD_SERVER"]]
        )
        assert (early.result()["user"], early.result()["admin"]) == ("carol", True)
    scipy.io.mmwrite(tmp_path / "a.mtx", T)
    assert krylovctl.solve(tmp_path / "a.mtx", env=home)["converged"]
    krylovctl("stop", "--key", key, "--server", home["KRYLOVD_SERVER"])
    assert daemon.process.wait(PATIENCE) == 0
    assert not Path(home["KRYLOVD_SERVER"]).exists()


def test_a_listed_user_has_ports_and_shared_memory(guarded, keys):
    with keys.connect("alice") as client:
        assert (client.status().user, client.status().is_admin) == ("alice", False)
        assert_streams_to_the_ports(client)
        assert krylovd.is_shared(client.shared_zeros(3))
        assert client.address == f"{guarded.address}/{keys.public('daemon')}"
        with keys.connect("bob", client.address) as other:
            assert_still_serves(other)


def test_ipc_needs_no_key(guarded):
    with krylovd.Client(guarded.local, connect_timeout=PATIENCE) as client:
        assert client.status().is_admin
        assert_streams_to_the_ports(client)


@pytest.mark.parametrize(
    ("compiler", "source", "package", "launcher"),
    [("gfortran", "solve.f90", "krylovd-fortran", []), ("mpicc", "newton_mpi.c", "krylovd-mpi", mpirun(2))],
)
@pytest.mark.usefixtures("guarded")
def test_programs_need_only_the_environment(keys, tmp_path, compiler, source, package, launcher):
    program = build(compiler, ROOT / "clients/examples" / source, tmp_path, package)
    with keys.connect("admin") as client:
        before = client.status().finished_solves
        run([*launcher, program], env=keys.environment("bob"))
        assert client.status().finished_solves > before


def test_each_refusal_names_its_cause(guarded, keys, shared_daemon, krylovctl, tmp_path):
    def refused(cause, server, key):
        for _ in range(5):  # a handshake can end in several orders
            with pytest.raises(krylovd.RefusedError, match=cause):
                krylovd.Client(server, key=key, connect_timeout=PATIENCE)

    refused(f"does not list the key .* {keys.public('stranger')}", keys.connection, keys.path("stranger"))
    refused("admits only clients with a key", guarded.address, keys.path("alice"))
    refused("there is no key in", keys.connection, tmp_path / "absent")
    refused("server key is wrong", f"{guarded.address}/{keys.public('bob')}", keys.path("alice"))
    refused("has no key", f"{shared_daemon(1).address}/{keys.public('daemon')}", keys.path("alice"))
    assert krylovctl.json("status", env=keys.environment("stranger"), status=3)["reason"] == "refused"
    wait_until(lambda: f"refused the unlisted key {keys.public('stranger')} from 127.0.0.1" in guarded.log(), "the log")


def forward_with_breaks(listener, port, breaks):
    """A tunnel. At each of the first `breaks` handshakes it closes all connections, as a daemon does that is killed."""
    peers, sent = {}, {}
    while listener.fileno() >= 0:
        for each in select.select([listener, *peers], [], [], 0.05)[0]:
            if each is listener:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                peers.update({near: far, far: near})
                continue
            with contextlib.suppress(OSError):
                data = each.recv(4096)
                sent[each] = sent.get(each, b"") + data
                if breaks and b"HELLO" in sent[each]:
                    breaks -= 1
                    while peers:
                        peers.popitem()[0].close()
                    break
                peers[each].sendall(data)
    for each in peers:
        each.close()


def test_restarts_during_handshakes_are_no_wrong_key(guarded, keys):
    with ThreadPoolExecutor(1) as pool, socket.create_server(("127.0.0.1", 0)) as listener:
        pool.submit(forward_with_breaks, listener, int(guarded.address.rpartition(":")[2]), 4)
        with keys.connect("alice", f"tcp://127.0.0.1:{listener.getsockname()[1]}/{keys.public('daemon')}") as client:
            assert_still_serves(client)


@pytest.mark.usefixtures("guarded")
def test_stopping_takes_an_administrator(keys, krylovctl):
    for command in "stop", "drain":
        assert "only an administrator" in krylovctl(command, env=keys.environment("alice"), status=3).stderr
    with keys.connect("alice") as client:
        assert_still_serves(client)


@pytest.mark.usefixtures("guarded")
def test_keys_come_and_go_while_it_runs(keys):
    keys.admit("dave")
    with keys.connect("dave") as busy, keys.connect("dave") as idle, keys.connect("bob") as bystander:
        kept = bystander.matrix(T)
        idle.matrix(T)
        with ThreadPoolExecutor(1) as pool:
            solve = pool.submit(busy.matrix(SLOW, ranks="all", **ENDLESS).solve, SLOW_B)
            await_activity(bystander, "solve")
            keys.revoke("dave")
            with pytest.raises(krylovd.RefusedError, match="revoked"):
                solve.result()
        with pytest.raises(krylovd.RefusedError, match="revoked"):
            idle.status()
        with pytest.raises(krylovd.RefusedError, match="does not list"):
            keys.connect("dave")
        assert_solution(kept.solve(B), X)
        wait_until(lambda: bystander.status().matrices == 1, "the revoked user's matrices to be released")


def test_a_slip_in_the_list_neither_admits_nor_locks_out(guarded, keys):
    sound = keys.list.read_text()
    with keys.connect("alice") as alice:
        keys.list.unlink()
        wait_until(lambda: "the last keys stay in force" in guarded.log(), "the warning")
        assert_still_serves(alice)
        keys.list.write_text(
            sound.replace(keys.public("bob"), keys.public("bob") + " root").replace(
                keys.public("alice"), keys.public("alice") + " admin"
            )
        )
        wait_until(lambda: alice.status().is_admin, "the new rights")
        with pytest.raises(krylovd.RefusedError, match="does not list"):
            keys.connect("bob")
        wait_until(lambda: f"{keys.list}:3: only the word 'admin'" in guarded.log(), "the warning")
        keys.list.write_text(sound)
        wait_until(lambda: not alice.status().is_admin, "the old rights")


@pytest.fixture
def dial(schema, guarded, keys):
    wires = []

    def connect(user, address=guarded.address, server_key=None, **options):
        secret = user and keys.secret(user)
        wires.append(Wire(schema, address, secret, server_key or bytes.fromhex(keys.public("daemon")), **options))
        return wires[-1]

    yield connect
    for each in wires:
        each.socket.close()


def test_every_port_checks_keys(dial, keys):
    keys.admit("erin")
    main = dial("erin")
    main.greet()
    ports = []
    for port in main.welcome.ports[::2]:
        assert not dial("erin", port.address, port.key, connect=False).is_turned_away()
        assert dial("stranger", port.address, port.key, connect=False).is_turned_away()
        assert dial(None, port.address, connect=False).is_turned_away()
        ports.append(dial("erin", port.address, port.key))
        ports[-1].instance = main.instance
        assert ports[-1].ask(ping={}).HasField("progress")
    assert len(ports) == 2
    keys.revoke("erin")
    for port in ports:
        wait_until(lambda port=port: "revoked" in port.ask(ping={}).failure.message, "the port to learn of it")


def test_nothing_of_another_users_can_be_named(dial):
    alice, bob = dial("alice", routing_id=b"alice"), dial("bob")
    alice.greet(), bob.greet()
    matrix = alice.create().done.matrix
    bob.refused(bob.solve(matrix), "INPUT", "holds no matrix")
    bob.refused(bob.ask(job={"matrix": matrix, "update": {"count": COO.nnz}}), "INPUT", "holds no matrix")
    bob.send(release={"matrix": matrix})

    # Both wait in vain, for a group's name is each user's own.
    for number, wire in enumerate([alice, bob]):
        create = {"rows": 3, "member": {"group": "g", "number": number, "count": 2}}
        wire.send(job={"create": create, "gather_seconds": 0.5})
    for wire in alice, bob:
        wire.refused(wire.receive(), "TIMEOUT", "1 of 2 members did")
    alice.assert_solves(matrix, X)

    # ZeroMQ ignores the heir to a routing id until the first holder has gone.
    alice.socket.close()

    def inherit():
        heir = dial("bob", routing_id=b"alice")
        heir.instance = alice.instance
        heir.send(status={})
        return heir.socket.poll(500) and heir

    heir = wait_until(inherit, "the routing id to be free")
    heir.refused(heir.receive(), "LOST", "matrices are gone")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("alice {a}\nbob {a}\n", "lines 1 and 2 give one key"),
        ("# people\r\n\r\nalice {a}0\r\n", "list:3: a line has a name"),
        ("{a}\n", "list:1: a line has a name"),
        ("../alice {a}\n", "list:1: a name has"),
        ("alice {a} admin bob {a}", "list:1: only the word"),
        ("{secret}", "list:2: this is a secret key"),
        ("a\0l\0", "UTF-16"),
    ],
)
def test_a_faulty_list_stops_the_start(keys, tmp_path, text, cause):
    secret = keys.path("alice").read_text()
    (tmp_path / "list").write_text(text.format(a=keys.public("alice"), secret=secret), newline="")
    refusal = run(
        ["krylovd", "--listen", "127.0.0.1:0", "--device", "cpu", "--authorized-keys", tmp_path / "list"], status=2
    )
    assert cause in refusal.stderr
    assert secret.split()[-1] not in refusal.stderr


def test_files_that_are_open_or_of_the_wrong_kind(guarded, keys, tmp_path):
    def start(*flags):
        return run(["krylovd", "--listen", "127.0.0.1:0", "--device", "cpu", *flags], status=2).stderr

    own = Keys(tmp_path)
    key = own.path("admin")
    secret = key.read_text()
    assert "another kind of file" in start("--connection-file", key)
    assert key.read_text() == secret
    for server, given, cause in [(key, key, "a connection file has"), (keys.connection, f"{key}.pub", "not a secret")]:
        with pytest.raises(krylovd.InputError, match=cause):
            krylovd.Client(server, key=given)
    key.chmod(0o640)
    assert "open to other users" in start(*own.flags, "--key", key)
    with pytest.raises(krylovd.InputError, match="open to other users"):
        own.connect("admin", keys.connection)
    own.list.chmod(0o666)
    assert "anyone may write" in start(*own.flags)

    # As they arrive by mail, on another system.
    for name, source in ("key", keys.path("bob")), ("connection", keys.connection):
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + source.read_bytes().strip().replace(b"\n", b" \r\n\t"))
        (tmp_path / name).chmod(0o600)
    with krylovd.Client(tmp_path / "connection", key=tmp_path / "key", connect_timeout=PATIENCE) as client:
        assert client.status().address == guarded.address


def test_a_waiting_client_follows_a_replaced_connection_file(start_daemon, tmp_path):
    file = tmp_path / "connection"
    start_daemon(arguments=["--connection-file", file]).kill()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(krylovd.Client, file, connect_timeout=PATIENCE)
        daemon = start_daemon(arguments=["--connection-file", file])
        with waiting.result() as client:
            assert client.address == daemon.address
