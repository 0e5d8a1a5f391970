"""The configuration file, metrics, the log of requests, and draining."""

import contextlib
import json
import os
import pwd
import re
import shlex
import signal
import subprocess
import urllib.error
import urllib.request

import numpy as np
import pytest
from harness import PATIENCE, ROOT, require, run, wait_until
from serving import ENDLESS, SLOW, SLOW_B, await_activity, banded, endless_solve
from systems import B, T, X, assert_solution, assert_still_serves

import krylovd

HOSTILE = ['a"} 1\nkrylovd_up{x="', "back\\slash\\n", "%s%n\x1b[2J", "größe ☃", "krylovd: listening on x"]
HOSTILE += ["c1\x9b2J\x7f", "\u202ereversed\u2028line"]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(daemon, path, data=None):
    site = re.search(r"^krylovd: metrics on (http://127\.0\.0\.1:\d+)/metrics$", daemon.log(), re.MULTILINE)[1]
    try:
        page = DIRECT.open(site + path, data, PATIENCE)
    except urllib.error.HTTPError as error:
        page = error
    with page:
        return page.status, page.read().decode()


def metrics(daemon):
    lines = [line.rsplit(" ", 1) for line in fetch(daemon, "/metrics")[1].splitlines() if line[0] != "#"]
    return {name.removeprefix("krylovd_"): float(value) for name, value in lines}


def records(daemon):
    return [json.loads(line) for line in daemon.log().splitlines(keepends=True) if line[0] == "{" and line[-1] == "\n"]


@pytest.fixture(scope="module")
def watched(launch, tmp_path_factory):
    """Set up by a file as an editor on another system might save it. The command line's --listen replaces its own."""
    config = tmp_path_factory.mktemp("config") / "krylovd.conf"
    lines = ["\ufeff# ours", "listen = 192.0.2.1:1", "", "  metrics=0  # any port", "log-format = 'json'"]
    config.write_bytes("\r\n".join([*lines, 'connection-file = "the #1 daemon"']).encode())
    daemon = launch(2, arguments=["--config", config])
    daemon.address = config.parent / "the #1 daemon"
    yield daemon
    daemon.stop()


def test_metrics_and_the_log_tell_what_happened(watched):
    a = banded(100_000)
    before = metrics(watched)
    with watched.connect() as client, client.matrix(a, ranks="all", method="gmres", pc="jacobi") as matrix:
        results = [matrix.solve(np.ones(a.shape[0]), max_iter=most, check=False) for most in (100, 2)]
        with pytest.raises(krylovd.InputError):
            matrix.solve(np.ones(a.shape[0]), rtol="small")
        wait_until(lambda: metrics(watched)["matrices"] == 1, "the gauges")
        after = metrics(watched)
    grown = {name: value - before.get(name, 0) for name, value in after.items()}
    assert grown['requests_total{kind="solve"}'] == 3
    assert grown['failures_total{reason="input"}'] == 1
    assert grown['solves_total{reason="converged"}'] == grown['solves_total{reason="max_iterations"}'] == 1
    assert grown['iterations_total{method="gmres",pc="jacobi"}'] == sum(each.iterations for each in results)
    assert grown['phase_seconds_total{kind="solve",phase="solve"}'] == pytest.approx(
        sum(each.solve_seconds for each in results)
    )
    assert grown['phase_seconds_total{kind="create",phase="upload"}'] > 0
    assert grown["job_duration_seconds_count"] == 4
    for rank in 0, 1:
        held = sum(grown[f'rank_memory_bytes{{rank="{rank}",memory="{kind}"}}'] for kind in ("host", "gpu"))
        assert held > a.data.nbytes / 2

    wait_until(lambda: records(watched)[-1].get("request") == "goodbye", "the last line")
    lines = [each for each in records(watched) if "request" in each][-7:]
    assert [each["request"] for each in lines] == ["hello", "create", "solve", "solve", "solve", "release", "goodbye"]
    assert [each.get("reason") for each in lines[2:5]] == ["converged", "max_iterations", None]
    assert (lines[2]["iterations"], lines[2]["user"]) == (results[0].iterations, pwd.getpwuid(os.geteuid()).pw_name)
    assert (lines[4]["status"], "rtol" in lines[4]["error"]) == ("input", True)


def test_the_log_follows_detached_jobs(watched):
    before = metrics(watched).get('requests_total{kind="solve"}', 0)
    with watched.connect() as client:
        kept = client.keep("followed", T)
        with endless_solve(watched):
            first, second = kept.detach_solve(B), kept.detach_solve(B)
            second.cancel()
        first.result()
        client.remove("followed")
        assert metrics(watched)['requests_total{kind="solve"}'] == before + 3
    wait_until(lambda: any(each.get("request") == "remove" for each in records(watched)), "the last line")

    def story(job):
        lines = [each for each in records(watched) if each.get("job") == job.id and each["request"] != "list_jobs"]
        return [(each["request"], each["status"]) for each in lines]

    assert story(first) == [("submit", "ok"), ("solve", "ok"), ("fetch", "ok")]
    assert story(second) == [("submit", "ok"), ("cancel_job", "ok"), ("solve", "cancelled")]


def test_the_pages_answer_during_a_solve(watched):
    with endless_solve(watched), watched.connect() as client:
        waiting = client.matrix(T, wait=False)
        wait_until(lambda: (metrics(watched)["busy"], metrics(watched)["queued_jobs"]) == (1, 1), "the gauges")
        assert fetch(watched, "/healthz") == (200, "ok\n")
        waiting.upload.cancel()
    assert fetch(watched, "/../etc/passwd")[0] == 404
    assert fetch(watched, "/metrics", b"x")[0] == 405


def use_hostile_names(daemon):
    with daemon.connect() as client:
        for name in HOSTILE:
            member = krylovd.Member(group=name, number=0, count=1, first_row=0, rows=3, total_rows=3)
            with client.matrix(T, member=member) as matrix:
                assert_solution(matrix.solve(B), X)
                with pytest.raises(krylovd.InputError):
                    matrix.solve(B, pc=re.sub(r"\s", "", name))
            for kept in name, re.sub(r"[\0-\x1f\x7f-\x9f]", "", name):
                with contextlib.suppress(krylovd.InputError):
                    client.keep(kept, T).detach_solve(B).wait()
        assert len([each for each in client.matrices() if each.name]) == len(HOSTILE)


def test_messages_keep_accents_and_stay_text(watched, tmp_path):
    with watched.connect() as client:
        with pytest.raises(krylovd.InputError, match="has no matrix 'größe ☃'"):
            client.open("größe ☃")
        with pytest.raises(krylovd.InputError, match=r"has no matrix '\?\[2J\?+é\?x'"):
            client.open("\x1b[2J\x9bé\nx")
        with pytest.raises(krylovd.InputError, match=r"has no matrix 'é{127}\?'"):  # cut inside a letter
            client.open(200 * "é")
    with pytest.raises(krylovd.UnreachableError, match=r"/données\?\[31m\?x: "):
        krylovd.Client(tmp_path / "données\x1b[31m\nx")


def test_promtool_accepts_the_metrics(watched):
    promtool = require("promtool")
    use_hostile_names(watched)
    page = fetch(watched, "/metrics")[1]
    verdict = run([promtool, "check", "metrics"], input=page)
    assert not verdict.stdout + verdict.stderr
    assert "slash" not in page
    documented = set(re.findall(r"`(krylovd_\w+)", (ROOT / "docs/daemon.md").read_text()))
    assert set(re.findall(r"^# TYPE (\S+)", page, re.MULTILINE)) == documented


def test_a_clients_text_stays_text_in_the_log(start_daemon):
    daemon = start_daemon()
    use_hostile_names(daemon)
    daemon.stop()
    assert all(line.startswith("krylovd: ") and line.isprintable() for line in daemon.log()[:-1].split("\n"))
    assert 'name="größe ☃"' in daemon.log()
    lines = re.findall(r"^krylovd: (time=.*)", daemon.log(), re.MULTILINE)
    fields = [dict(word.split("=", 1) for word in shlex.split(line)) for line in lines]
    assert [each["status"] for each in fields if each["request"] == "solve"].count("input") == len(HOSTILE)
    assert {"back\\slash\\n", "krylovd: listening on x"} <= {each.get("name") for each in fields}
    assert any(each.get("options") == "pc=back\\slash\\n" for each in fields)


@pytest.mark.heavy
def test_a_log_that_nobody_reads_stops_nothing():
    command = ["krylovd", "--listen", "127.0.0.1:0", "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            with krylovd.Client(daemon.stdout.readline().split()[-1], connect_timeout=PATIENCE) as client:
                matrix = client.matrix(T)
                for _ in range(2000):  # more than the pipe and the daemon's own backlog hold
                    with pytest.raises(krylovd.InputError):
                        matrix.solve(B, pc="x" * 1500)
                assert_still_serves(client)
                client.stop_server()
            assert daemon.wait(PATIENCE) == 0
        finally:
            daemon.kill()


@pytest.mark.parametrize("how", ["request", "signal"])
def test_a_drain_finishes_accepted_jobs_and_takes_no_more(start_daemon, krylovctl, how):
    daemon = start_daemon(2, arguments=["--metrics", "0"])
    a = banded(600_000)
    x = np.linspace(1, 2, a.shape[0])
    with daemon.connect() as first, daemon.connect() as second, daemon.connect() as late:
        large = second.matrix(a, ranks="all", partition="rows", rtol=1e-12)
        running = first.matrix(SLOW, ranks="all", **ENDLESS).submit_solve(SLOW_B)
        await_activity(late, "solve")
        queued = large.submit_solve(a @ x)
        wait_until(lambda: late.status().queued_requests == 1, "the second solve to be accepted")
        if how == "request":
            assert krylovctl.json("drain", "--server", daemon.address) == {"draining": True, "stopped": False}
        else:
            for rank in daemon.rank_processes():
                os.kill(rank.pid, signal.SIGUSR2)
        wait_until(lambda: fetch(daemon, "/healthz") == (503, "draining\n"), "the drain")
        assert late.status().draining
        with pytest.raises(krylovd.RefusedError, match="draining"):
            late.matrix(T)
        with subprocess.Popen(["krylovctl", "drain", "--wait", "--server", daemon.address]) as waiter:
            wait_until(lambda: late.status().clients == 4, "the tool to connect")
            assert waiter.poll() is None
            running.cancel()
            assert_solution(queued.result(), x)
            assert waiter.wait(PATIENCE) == 0
        assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# ours\n\nlisen = x", "conf:3: 'lisen' is not a setting"),
        ("streams 2", "conf:1: 'streams 2' is not a setting"),
        ("config = other", "'config' is not a setting"),
        ("streams", "streams needs a value"),
        ("streams = 1\rstreams = 2", "conf:2: streams is set twice"),
        ("device = tpu", "conf:1: device takes auto, gpu or cpu"),
        ("trusted-network = maybe", "takes true or false"),
        ("key = ~/key", "only a shell expands"),
        ("state-dir = $STATE", "only a shell expands"),
        ("state-dir = 'the #1 folder'", "lacks its closing quote"),
        ("state-dir = state ; ours", "a comment starts with #"),
        ("listen = *:0\ntrusted-network = false", "add --authorized-keys"),
        ("trusted-network\nauthorized-keys = k", "cannot go with"),
        ("key = k", "--key needs --authorized-keys"),
        ("allow-user = 1\ntrusted-network", "is for ipc"),
        ("metrics = *:0", "add --public-metrics"),
        ("metrics = many", "takes PORT or HOST:PORT"),
        ("advertise = host:1", "without a port"),
    ],
)
def test_bad_settings(tmp_path, text, cause):
    (tmp_path / "conf").write_text(text, newline="")
    assert cause in run(["krylovd", "--config", tmp_path / "conf", "--help"], status=2).stderr
