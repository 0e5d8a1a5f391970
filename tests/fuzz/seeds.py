"""usage: seeds.py PREFIX FOLDER FUZZER...

Writes each fuzzer's first inputs to FOLDER/FUZZER. They come from the installed programs, and so follow the formats.
"""

import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import re
import sys
import tarfile
import tempfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scenarios
import scipy.io
import scipy.sparse as sp
import zmq
from formats import matlab_bytes, npz_bytes, petsc_bytes, saved
from harness import ROOT, Daemon, run
from matlab_hdf5 import matlab_hdf5_bytes
from systems import B, T
from wire import load_schema

KEY = "0123456789abcdef" * 4


def market(content, **keywords):
    file = io.BytesIO()
    scipy.io.mmwrite(file, content, precision=2, **keywords)
    return file.getvalue()


def archives(members):
    tar, zipped = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as first, zipfile.ZipFile(zipped, "w") as second:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            first.addfile(member, io.BytesIO(content))
            second.writestr(zipfile.ZipInfo(name), content)
    return tar.getvalue()[: 1024 * (len(members) + 1)], gzip.compress(tar.getvalue(), mtime=0), zipped.getvalue()


def matrices(_):
    plain = market(T)
    files = [plain, market(T + T.T), market(T - T.T), market(1j * (T - T.T)), market(T, field="pattern")]
    files += [market(T.astype(int)), market(T.toarray()), market((T + T.T).toarray()), market(B[:, None])]
    files += [b"1.5\r\n-2D+3\n# c\n0x1p3", b"1, 2 3;4\n% c", petsc_bytes(T, B, B), petsc_bytes(T.toarray())]
    files += [petsc_bytes(T, B, integer=">i8", scalar=">c16"), petsc_bytes(sp.eye(2).tocsr(), scalar=">f4")]
    files += [gzip.compress(plain, mtime=0), bz2.compress(plain), lzma.compress(plain, preset=0)]
    files += archives({"a/a_b.mtx": market(B[:, None]), "a/a.mtx": plain})
    files += [b'Title\n,a,b\n0,"1.5",(2-1e+3j)\n1,3,(4, 5)\n', b"1;1;2,5\n2;2;1\n2;1;3\n1;2;4\n", b"1E0 2 3\n4\n"]
    files += [
        b"t\n4 1 1 1 1\nRSA 2 2 3 0\n(3I1) (3I2) (1P,3D7.1) (2F4.1)\nF 1\n"
        b"134\n 1 2 2\n4.0D+00-1.0D+05.0D 00\n 2.0 1.0\n"
    ]
    files += [plain.replace(b"%\n", b"%%AMGX 1 1 diagonal rhs\n") + b"1 1 1\n3\n1\n2\n3\n"]
    files += [b"0 1 0 1\n0 0 2.0\n0 1 1\n1 1 3e0\n", b"1 2\n1 0.5\n2 4\n"]
    files += [b"0 0 0 0\n0 0 2\n|F|1 0 1 0\n|F|1 2 1 2\n1 0 1\n1 1 3\n2 2 1\n", b"1 1\n1 0.5\n|F|2 3\n2 4\n3 1\n"]
    for form in ("csr", "coo", "dia", "bsr"):  # in tar, whose data has no checksum to stop a mutation
        with zipfile.ZipFile(io.BytesIO(saved(sp.save_npz, T.asformat(form)))) as npz:
            files.append(archives({name: npz.read(name) for name in npz.namelist()})[0])
    files += [npz_bytes({"A": T.toarray(), "b": B}), saved(np.save, 1j * T.toarray().T)]
    problem = {"Problem": {"name": "t", "A": T, "b": 1j * B, "aux": {"c": np.array([1, "a"], object)}}, "n": 3}
    files += [matlab_bytes(problem, compress) for compress in (False, True)]
    # A byte at the end chooses the reader.
    return [each + bytes([reader]) for each in files for reader in range(4)]


def matrices_hdf5(_):
    files = [matlab_hdf5_bytes({"Problem": {"A": T, "b": 1j * B}}, False), matlab_hdf5_bytes({"A": T.toarray()})]
    return [each + bytes([reader]) for each in files for reader in range(4)]


def options(_):
    rows = re.findall(r"^\| `(.+?)` \| (.+?) \| (.+?) \|", run(["krylovd", "--list-options"]).stdout, re.MULTILINE)
    texts = [
        " ".join(f"{name}={word}" for word in [default, *values.split(", ")[:-1]]) for name, default, values in rows
    ]
    texts += ["connect_timeout=1,timeout=2 silence_timeout=3e0 group_timeout=4 ranks=2 streams=0 device=cpu key=k"]
    texts += ["localhost:1", "tcp://[::1]:*", "ipc://@name", f"tcp://host:5795/{KEY}"]
    return [text.encode() for text in texts]


def settings(_):
    samples = {"ADDRESS": "*:0", "N": "2", "LIST": "0,2", "BYTES": "1.5M", "TIME": "15m", "[HOST:]PORT": "9"}
    flags = re.findall(r"^  --(\S+) (\S*)", run(["krylovd", "--help"]).stdout, re.MULTILINE)
    texts = [f"{name} = {samples.get(value, value.split('|')[0] or 'true')}\n" for name, value in flags]
    texts += ["".join(texts[:6]), '# c\nlisten = "ipc://a #b" # d\nallow-user = 7\nlisten=[::1]:0']
    texts += [f"alice {KEY} admin\nbob\t{KEY[::-1]}\nalice {KEY} admin", f"# c\nsecret-key = {KEY}\n"]
    texts += [f"address = tcp://host:1\nserver-key = {KEY}\n"]
    return [text.encode() for text in texts]


def schema_of(prefix):
    with tempfile.TemporaryDirectory() as folder:
        return load_schema(prefix, Path(folder))


def record(scenario):
    """What a scenario says to a new daemon, heard by a relay between them."""
    heard, over = [], threading.Event()
    with tempfile.TemporaryDirectory() as folder, zmq.Context() as context:
        daemon = Daemon(Path(folder), None, "cpu", listen=f"ipc://{folder}/daemon", arguments=["--streams", 0])
        near, far = context.socket(zmq.DEALER), context.socket(zmq.DEALER)
        near.bind(f"ipc://{folder}/relay"), far.connect(daemon.address)

        def relay():
            while not over.is_set():
                for ready in zmq.select([near, far], [], [], 0.05)[0]:
                    frames = ready.recv_multipart()
                    if ready is near:
                        heard.append(frames)
                    with contextlib.suppress(zmq.Again):
                        (far if ready is near else near).send_multipart(frames, zmq.DONTWAIT)

        thread = threading.Thread(target=relay)
        thread.start()
        try:
            scenario(f"ipc://{folder}/relay")
        finally:
            over.set(), thread.join(), context.destroy(0), daemon.kill()
    return heard


def requests(prefix):
    schema = schema_of(prefix)

    def tidy(frames):
        request = schema.Request.FromString(frames[0])
        request.instance = 1
        asks_again = request.HasField("ping") or request.list_jobs.again or request.open.again
        return None if asks_again else b"|P|".join([request.SerializeToString(), *frames[1:]])

    with ThreadPoolExecutor(4) as pool:  # a daemon for each, so that its matrices count from 1
        recordings = pool.map(record, scenarios.conversations(schema))
    return [b"|M|".join(filter(None, map(tidy, heard[1:]))) for heard in recordings]


def state(_):
    files = [path.read_bytes() for path in sorted((ROOT / "tests/system/fixtures").glob("state-*/*.[jm]*"))]
    parts = []
    for file in files:
        payload_end = 32 + int.from_bytes(file[16:24], "little")
        parts.append(file[payload_end:] + b"|P|" + file[32:payload_end])
    return [*files, *(b"|M|".join(pair) for pair in itertools.combinations(parts, 2))]


def main(prefix, folder, *fuzzers):
    for fuzzer in fuzzers:
        place = Path(folder, fuzzer)
        place.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(globals()[fuzzer](Path(prefix))):
            (place / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
