"""usage: unshare -rn python3 links.py [--mbit RATE] [--delay MILLISECONDS] [--loss PERCENT] [-- KRYLOVD_FLAG...]

Solves a system of 20 MB with default settings, over an emulated link between this network namespace and the daemon's.
The rate, the delay and the loss hold in each direction. It needs the krylovd package, the daemon on PATH, and
/dev/net/tun.
"""

import argparse
import contextlib
import fcntl
import os
import queue
import random
import socket
import struct
import subprocess
import threading
import time

import numpy as np
import scipy.sparse as sp

import krylovd

ROWS, BUFFER_SECONDS = 420_000, 0.5
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000


def open_tun(name):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN | IFF_NO_PI))
    return descriptor


def carry(source, target, link, seed):
    """A router's queue, which drops packets when it is full, and then the line."""
    under_way, rng = queue.SimpleQueue(), random.Random(seed)

    def receive():
        free_at = 0
        while packet := os.read(source, 2048):
            now = time.monotonic()
            if free_at - now < BUFFER_SECONDS and 100 * rng.random() >= link.loss:
                free_at = max(free_at, now) + 8 * len(packet) / (1e6 * link.mbit)
                under_way.put((free_at + link.delay / 1e3, packet))

    def deliver():
        while True:
            due, packet = under_way.get()
            time.sleep(max(due - time.monotonic(), 0))
            os.write(target, packet)

    def until_closed(task):
        with contextlib.suppress(OSError):
            task()

    for task in receive, deliver:
        threading.Thread(target=until_closed, args=[task], daemon=True).start()


def address_commands(device, own, other):
    return f"ip link set lo up; ip address add {own} peer {other} dev {device}; ip link set {device} up"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    for flag, default in ("--mbit", 100), ("--delay", 0), ("--loss", 0):
        parser.add_argument(flag, type=float, default=default)
    parser.add_argument("flags", nargs="*")
    link = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("run it in an empty network namespace")
    near, far = open_tun("near"), open_tun("far")
    script = f'echo; read -r _; {address_commands("far", "10.0.0.2", "10.0.0.1")}; exec krylovd "$@"'
    flags = ["--listen", "10.0.0.2:5795", "--trusted-network", "--stop-on-eof", *link.flags]
    command = ["unshare", "-n", "sh", "-ec", script, "sh", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as daemon:
        daemon.stdout.readline()
        setup = f"ip link set far netns {daemon.pid}; {address_commands('near', '10.0.0.1', '10.0.0.2')}"
        subprocess.run(["sh", "-ec", setup], check=True)
        print(file=daemon.stdin, flush=True)
        next(line for line in daemon.stdout if "listening on" in line)
        carry(near, far, link, 1)
        carry(far, near, link, 2)

        rng = np.random.default_rng(0)
        a = sp.diags([rng.random(ROWS - 1), 4 + rng.random(ROWS), rng.random(ROWS - 1)], [-1, 0, 1], format="csr")
        x = rng.random(ROWS)
        start = time.monotonic()
        error = abs(krylovd.solve(a, a @ x, server="10.0.0.2:5795").x - x).max()
        seconds = time.monotonic() - start
        megabytes = sum(part.nbytes for part in (a.indptr, a.indices, a.data, x, x)) / 1e6
        print(f"{megabytes:.1f} MB in {seconds:.0f} s, {8 * megabytes / seconds:.2f} Mbit/s; x is off by {error:.0e}")
        assert error < 1e-6


if __name__ == "__main__":
    main()
