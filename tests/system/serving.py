"""What the tests of the daemon, its protocol and its library have in common."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from harness import require, run, wait_until
from systems import endless

SLOW, SLOW_B, ENDLESS = endless()
ENDLESS_TEXT = " ".join(f"{name}={value}" for name, value in ENDLESS.items())


def banded(rows):
    """Quick to solve at any size, and different in every row, so that a misplaced chunk changes the solution."""
    rng = np.random.default_rng(rows)
    bands = [rng.uniform(-1, 0, rows - 1), rng.uniform(4, 5, rows), rng.uniform(-1, 0, rows - 1)]
    return sp.diags(bands, [-1, 0, 1], format="csr")


def with_own_mounts(script):
    """A daemon's wrapper that first runs a script in a mount namespace of its own."""
    wrapper = [require("unshare"), "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]
    if run([*wrapper, "true"], status=None).returncode:
        pytest.skip("this user cannot mount file systems")
    return wrapper


def remove_all_kept(client):
    for job in client.jobs():
        client.job(job.id).cancel()
        client.job(job.id).remove()
    for matrix in client.matrices():
        if matrix.name:
            client.remove(matrix.name)


def mapped_buffers(daemon):
    return [Path(f"/proc/{rank.pid}/maps").read_text().count("krylovd-buffer") for rank in daemon.rank_processes()]


def held(client):
    return sum(device.host_bytes_held + device.gpu_bytes_held for device in client.status().devices)


def await_activity(client, activity):
    wait_until(lambda: client.status().activity == activity, f"the daemon to report '{activity}'")


@contextlib.contextmanager
def endless_solve(daemon, **options):
    """Keeps the daemon solving for another client. Gives the future of that solve, and cancels it in the end."""
    over = []
    with daemon.connect(**options) as client, daemon.connect() as observer, ThreadPoolExecutor(1) as pool:
        client.set_progress(lambda _: bool(over))
        future = pool.submit(client.matrix(SLOW, ranks="all", **ENDLESS).solve, SLOW_B)
        try:
            await_activity(observer, "solve")
            yield future
        finally:
            over.append(True)


@contextlib.contextmanager
def client_process(script, *arguments):
    """Runs a script until it prints a line, and kills it in the end."""
    prelude = "import os, sys, time, krylovd\nfrom serving import *\nfrom systems import *\n"
    command = [sys.executable, "-u", "-c", prelude + script, *map(str, arguments)]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()
