"""Many clients at once, each a process that makes mixed requests and judges every answer: crowd.py FOLDER CLIENTS EACH.

Each user's matrices and each right-hand side are their own, so an answer that went astray cannot pass.
"""

import collections
import json
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from harness import PATIENCE
from serving import banded

import krylovd

USERS = [f"user{number}" for number in range(8)]
SMALL, LARGE = [banded(rows) for rows in (3, 20, 90, 400)], banded(40_000)


class Client:
    def __init__(self, folder, number, seed):
        self.user, self.rng = USERS[number % len(USERS)], np.random.default_rng([seed, number])
        self.connect = lambda: krylovd.Client(folder / "connection", key=folder / f"{self.user}.key", timeout=PATIENCE)
        self.client, self.name = self.connect(), f"{self.user}-{number}"
        self.create()

    def new_values(self, a):
        a = a.copy()
        a.data *= self.rng.uniform(1, 1.2, a.nnz)
        return a

    def create(self):
        self.a = self.new_values(LARGE if self.rng.random() < 0.01 else SMALL[self.rng.integers(len(SMALL))])
        self.matrix = self.client.matrix(self.a, ranks=self.rng.choice(["1", "all"]), partition="rows")

    def update(self):
        self.a = self.new_values(self.a)
        self.matrix.update(self.a.data)

    def judge(self, a, solve):
        b = self.rng.normal(size=a.shape[0])
        x = solve(b, method=self.rng.choice(["bicgstab", "gmres"]), pc=self.rng.choice(["jacobi", "bilu0"])).x
        assert np.linalg.norm(b - a @ x) <= 1e-8 * np.linalg.norm(b)

    def solve(self):
        self.judge(self.a, self.matrix.solve)

    def status(self):
        assert self.client.status().user == self.user

    def listing(self):
        assert all(each.name.startswith(self.user) for each in self.client.matrices() if each.name)

    def invalid(self):
        rows, outside = self.a.shape[0], krylovd.coo(2, [0, 1], [0, 2], [1.0, 1.0])
        calls = [
            ("not finite", lambda: self.matrix.update(self.a.data * np.nan)),
            ("not finite", lambda: self.matrix.solve(np.full(rows, np.inf))),
            ("nonsense", lambda: self.matrix.solve(np.ones(rows), nonsense=1)),
            ("out of range", lambda: self.client.matrix(outside)),
            ("has no matrix", lambda: self.client.open("nobody's")),
        ]
        cause, call = calls[self.rng.integers(len(calls))]
        with pytest.raises(krylovd.InputError, match=cause):
            call()

    def detached(self):
        def solve(b, **options):
            job = kept.detach_solve(b, **options)
            result = job.result()
            job.remove()
            return result

        a = self.new_values(SMALL[2])
        with self.client.keep(self.name, a) as kept:
            self.judge(a, solve)
        self.client.remove(self.name)

    def reconnect(self):
        self.client.close()
        self.client = self.connect()
        self.create()

    def killed(self):
        pause, name = self.rng.uniform(0, 0.02), f"{self.name}-{self.rng.integers(2**60)}"
        options = {"keep": name} if self.rng.random() < 0.5 else {}
        if not (child := os.fork()):
            try:
                upload = self.connect().matrix(LARGE, wait=False, ranks="all", partition="rows", **options)
                time.sleep(pause if upload else 0)
            finally:
                os.kill(os.getpid(), signal.SIGKILL)
        os.waitpid(child, 0)


MIX = {"solve": 480, "update": 170, "create": 100, "invalid": 100, "status": 70, "listing": 50}
MIX.update(detached=18, reconnect=6, killed=6)


def act(folder, number, requests):
    client = Client(folder, number, requests)
    kinds = client.rng.choice(list(MIX), requests, p=np.array(list(MIX.values())) / sum(MIX.values())).tolist()
    for kind in kinds:
        getattr(client, kind)()
    client.client.close()
    return collections.Counter(kinds)


if __name__ == "__main__":
    clients, each = map(int, sys.argv[2:])
    with multiprocessing.get_context("fork").Pool(clients) as pool:
        counts = pool.starmap(act, [(Path(sys.argv[1]), number, each) for number in range(clients)], chunksize=1)
    print(json.dumps(sum(counts, collections.Counter())))
