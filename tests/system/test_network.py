"""Connections as they are in the field: tunnels, slow links, host names, and clients that fork."""

import contextlib
import os
import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import PATIENCE, require, run, wait_until
from keys import Keys
from serving import ENDLESS, SLOW, SLOW_B, await_activity, banded, client_process, endless_solve
from systems import B, T, X, assert_solution

import krylovd


class Tunnel:
    """As ssh -L: it accepts, and closes again unless something listens at `far_end`. `rate` slows the way back."""

    def __init__(self, far_end=None, banner=b""):
        self.far_end, self.banner, self.rate, self.refused = far_end, banner, 0, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _serve(self):
        with contextlib.suppress(OSError):
            while near := self.listener.accept()[0]:
                threading.Thread(target=self._forward, args=[near], daemon=True).start()

    def _forward(self, near):
        with near, contextlib.suppress(OSError):
            if not self.far_end:
                self.refused += 1
                near.sendall(self.banner)
                return
            with socket.create_connection(("127.0.0.1", port_of(self.far_end))) as far:
                threading.Thread(target=self._copy, args=[near, far, False], daemon=True).start()
                self._copy(far, near, True)

    def _copy(self, source, target, is_slow):
        with contextlib.suppress(OSError):
            while data := source.recv(4096):
                target.sendall(data)
                time.sleep(len(data) / self.rate if is_slow and self.rate else 0)
            target.shutdown(socket.SHUT_RDWR)


def port_of(address):
    return int(address.rsplit(":")[-1])


@pytest.mark.ranks(1)
def test_a_message_may_take_longer_than_the_silence_timeout(daemon):
    a = banded(60_000)
    with Tunnel(daemon.address) as tunnel, krylovd.Client(tunnel.address, streams=0, silence_timeout=1) as client:
        matrix = client.matrix(a)
        tunnel.rate = 250e3  # x comes in one message, which takes two seconds
        np.testing.assert_allclose(matrix.solve(a @ np.ones(60_000)).x, 1, rtol=1e-5)


@pytest.mark.parametrize("has_keys", [False, True])
def test_a_client_behind_a_tunnel_waits_for_its_daemon(start_daemon, tmp_path, has_keys):
    keys = Keys(tmp_path)
    keys.admit("alice")
    daemon = start_daemon(arguments=keys.flags if has_keys else [])
    with Tunnel() as tunnel, ThreadPoolExecutor() as pool:
        server, options = tunnel.address, {}
        if has_keys:
            server, options = tmp_path / "tunnel.connection", {"key": keys.path("alice")}
            server.write_text(re.sub(r"tcp://\S+", tunnel.address, keys.connection.read_text()))
        connecting = pool.submit(krylovd.Client, server, connect_timeout=PATIENCE, **options)
        wait_until(lambda: tunnel.refused >= 3, "the client to try again")
        tunnel.far_end = daemon.address
        with connecting.result() as client:
            assert_solution(client.matrix(T).solve(B), X)


def test_a_failure_to_connect_names_its_cause(tmp_path):
    with (
        socket.socket() as bound,
        socket.create_server(("127.0.0.1", 0)) as silent,
        Tunnel() as tunnel,
        Tunnel(banner=b"SSH-2.0-Other\r\n") as other,
    ):
        bound.bind(("127.0.0.1", 0))
        for address, cause in [
            (f"127.0.0.1:{bound.getsockname()[1]}", "nothing listens there"),
            (f"localhost:{bound.getsockname()[1]}", r"at 127.0.0.1 nothing listens there .*; at \[::1\]"),
            (f"127.0.0.1:{silent.getsockname()[1]}", "accepts connections but says nothing"),
            (tunnel.address, "as a tunnel does while no daemon listens"),
            (other.address, "not a krylovd daemon|not krylovd's"),
            (f"ipc://{tmp_path}/absent", "no such socket file"),
        ]:
            with pytest.raises(krylovd.Error, match=cause):
                krylovd.Client(address, connect_timeout=0.2)


def test_host_names(tmp_path):
    """In namespaces of its own, so that no query leaves the host."""
    (tmp_path / "hosts").write_text("127.0.0.1 localhost both\n::1 six both\n")
    isolated = [require("unshare"), "-rnm", "sh", "-ec"]
    prepare = f"{require('ip')} link set lo up; ip -6 address show lo | grep -q ::1; mount --bind hosts /etc/hosts"
    if run([*isolated, prepare], cwd=tmp_path, status=None).returncode:
        pytest.skip("this user has no namespaces with IPv6")
    script = f"""{prepare}
        krylovd --device cpu --listen six:1 --trusted-network >&2 & first=$!
        krylovd --device cpu --listen 127.0.0.1:2 >&2 & trap "kill $first $!" EXIT
        for name in six:1 both:1 localhost:1 both:2; do
            krylovctl status --server $name --connect-timeout {PATIENCE // 2} >&2; echo reached $name
        done
        for name in absent.invalid:1 192.0.2.1:1; do
            krylovctl status --server $name --connect-timeout 0.1 2>&1 || :
        done"""
    said = run([*isolated, script], cwd=tmp_path).stdout
    assert said.count("reached") == 4
    assert "cannot resolve the host name absent.invalid" in said
    assert "the network is unreachable" in said


@pytest.mark.ranks(1)
def test_a_forked_child_does_not_keep_a_dead_client_alive(daemon):
    script = """import os
client = krylovd.Client(sys.argv[1]); a = client.matrix(banded(777)); shared = client.shared_zeros(9)
if not os.fork():
    sys.stdin.read()
    os._exit(0)
print(); sys.stdin.read()"""
    with daemon.connect() as observer, client_process(script, daemon.address) as parent:
        assert any(each.rows == 777 for each in observer.matrices())
        os.kill(parent.pid, signal.SIGKILL)
        wait_until(lambda: all(each.rows != 777 for each in observer.matrices()), "its matrix to go")


@pytest.mark.ranks(1)
def test_a_deadline_covers_uploads_and_updates(daemon):
    with daemon.connect() as client:
        matrix = client.matrix(T, deadline=1)
        with endless_solve(daemon):
            for call in (
                lambda: krylovd.solve(T, B, server=daemon.address, deadline=0.1),
                lambda: client.matrix(banded(100_000), deadline=0.1),
                lambda: client.dense(T.toarray(), deadline=0.1),
                lambda: matrix.update(2 * T.data),
            ):
                with pytest.raises(krylovd.DeadlineError, match="within its deadline"):
                    call()
        assert_solution(matrix.solve(B), X)


@pytest.mark.ranks(1)
def test_an_upload_and_its_first_solve_share_a_deadline(daemon):
    with daemon.connect() as client, daemon.connect() as observer:
        with endless_solve(daemon):
            start = time.monotonic()
            matrix = client.matrix(SLOW, wait=False, deadline=4, **ENDLESS)
            wait_until(lambda: observer.status().queued_requests == 1, "the upload to queue")
            time.sleep(2)
        request = matrix.submit_solve(SLOW_B)
        await_activity(observer, "solve")
        with pytest.raises(krylovd.DeadlineError, match="deadline of 4 s"):
            request.result()
        assert 4 <= time.monotonic() - start < 6
