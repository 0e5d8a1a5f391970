"""usage: seeds.py PREFIX FOLDER FUZZER...

Writes each fuzzer's first inputs to FOLDER/FUZZER. They come from the installed programs, and so follow the formats.
"""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
from pathlib import Path

import scipy.io
import scipy.sparse as sp
from formats import petsc_bytes
from harness import run
from systems import B, T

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
    return tar.getvalue()[:3072], gzip.compress(tar.getvalue(), mtime=0), zipped.getvalue()


def matrices(_):
    plain = market(T)
    files = [plain, market(T + T.T), market(T - T.T), market(1j * (T - T.T)), market(T, field="pattern")]
    files += [market(T.astype(int)), market(T.toarray()), market((T + T.T).toarray()), market(B[:, None])]
    files += [b"1.5\r\n-2D+3\n# c\n0x1p3", b"1, 2 3;4\n% c", petsc_bytes(T, B, B), petsc_bytes(T.toarray())]
    files += [petsc_bytes(T, B, integer=">i8", scalar=">c16"), petsc_bytes(sp.eye(2).tocsr(), scalar=">f4")]
    files += [gzip.compress(plain, mtime=0), bz2.compress(plain), lzma.compress(plain, preset=0)]
    files += archives({"a/a_b.mtx": market(B[:, None]), "a/a.mtx": plain})
    return [each + b"\n" * extra for each in files for extra in range(4)]  # the length chooses the reader


def options(_):
    rows = re.findall(r"^\| `(.+?)` \| (.+?) \| (.+?) \|", run(["krylovd", "--list-options"]).stdout, re.MULTILINE)
    texts = [
        " ".join(f"{name}={word}" for word in [default, *values.split(", ")[:-1]]) for name, default, values in rows
    ]
    texts += ["connect_timeout=1,timeout=2 silence_timeout=3e0 group_timeout=4 ranks=2 streams=0 device=cpu key=k"]
    texts += ["localhost:1", "tcp://[::1]:*", "ipc://@name", f"tcp://host:5795/{KEY}"]
    return [text.encode() for text in texts]


def settings(_):
    samples = {"ADDRESS": "*:0", "N": "2", "LIST": "0,2", "SIZE": "1.5G", "TIME": "15m", "[HOST:]PORT": "9"}
    flags = re.findall(r"^  --(\S+) (\S*)", run(["krylovd", "--help"]).stdout, re.MULTILINE)
    texts = [f"{name} = {samples.get(value, value.split('|')[0] or 'true')}\n" for name, value in flags]
    texts += ["".join(texts[:6]), '# c\nlisten = "ipc://a #b" # d\nallow-user = 7\nlisten=[::1]:0']
    texts += [f"alice {KEY} admin\nbob\t{KEY[::-1]}\nalice {KEY} admin", f"# c\nsecret-key = {KEY}\n"]
    texts += [f"address = tcp://host:1\nserver-key = {KEY}\n"]
    return [text.encode() for text in texts]


def main(prefix, folder, *fuzzers):
    for fuzzer in fuzzers:
        place = Path(folder, fuzzer)
        place.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(globals()[fuzzer](Path(prefix))):
            (place / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
