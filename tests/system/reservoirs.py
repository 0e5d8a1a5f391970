"""Runs OPM Flow on its decks, which are not part of the project, and reads what it writes."""

import os
import re
import struct
import tarfile
from pathlib import Path

import numpy as np
from harness import ROOT, mpirun, run

DECKS = Path(os.environ.get("KRYLOVD_TEST_DECKS", ROOT.parent / "shared" / "decks" / "opm-decks.tar.xz"))

# The dome has Norne's rock, fluids, wells and first 115 days, but on a synthetic grid: it is not the real Norne.
NAMES = {
    "SPE1": "spe1/SPE1CASE1.DATA",
    "SPE3": "spe3/SPE3CASE1.DATA",
    "SPE9": "spe9/SPE9_CP.DATA",
    "dome": "norne/NORNE_DOME.DATA",
}

# Production and injection rates, and pressures, of the field and of each well.
CURVES = re.compile(r"[FW][OGW][PI]R|FPR|WBHP")


def unpack(name, folder):
    """The path of one of NAMES, after unpacking its folder of the archive."""
    deck = Path(NAMES[name])
    if not (folder / deck).exists():
        with tarfile.open(DECKS, "r|xz") as archive:
            archive.extractall(folder, (each for each in archive if deck.parent in Path(each.name).parents))
    return folder / deck


def simulate(program, deck, output, *flags, processes=1, env=None, **keywords):
    """With one thread in each process."""
    single = {"OPENBLAS_NUM_THREADS": "1", "OMPI_MCA_ess_singleton_isolated": "1"}
    command = [program, deck, "--threads-per-process=1", "--enable-async-ecl-output=false", f"--output-dir={output}"]
    launcher = mpirun(processes) if processes > 1 else []
    done = run([*launcher, *command, *flags], env={**single, **(env or {})}, **keywords)
    (output / "stdout").write_text(done.stdout)
    return Run(output)


def records(path):
    """The names and arrays of an ECLIPSE file: big-endian Fortran records, a header and then its data in pieces."""
    data, at = path.read_bytes(), 0
    types = {b"INTE": ">i4", b"REAL": ">f4", b"DOUB": ">f8", b"LOGI": ">i4", b"CHAR": "S8", b"MESS": "S1"}
    while at < len(data):
        name, count, kind = struct.unpack_from(">8si4s", data, at + 4)
        at, dtype, content = at + 24, np.dtype(types.get(kind) or f"S{int(kind[1:])}"), b""
        while len(content) < count * dtype.itemsize:
            (size,) = struct.unpack_from(">i", data, at)
            content, at = content + data[at + 4 : at + 4 + size], at + size + 8
        yield name.decode().strip(), np.frombuffer(content, dtype)


class Run:
    """A simulation that has reached its end."""

    def __init__(self, output):
        self.text = (output / "stdout").read_text()
        self.newton = int(self._figure("Overall Newton Iterations"))
        self.linear = int(self._figure("Overall Linear Iterations"))
        self.linear_seconds = self._figure(r"Linear solve time \(seconds\)")
        keywords = dict(records(next(output.glob("*.SMSPEC"))))["KEYWORDS"]
        self.keywords = np.array([each.decode().strip() for each in keywords])
        at_reports = []
        for name, values in records(next(output.glob("*.UNSMRY"))):
            if name == "SEQHDR":
                at_reports.append(None)
            elif name == "PARAMS":
                at_reports[-1] = values
        self.summary = np.array(at_reports, float)

    def _figure(self, label):
        return float(re.search(rf"{label}: *([\d.]+)", self.text)[1])

    def distance(self, other):
        """The largest difference of a curve from the other run's, over that run's peak of all curves of its kind."""
        assert self.summary.shape == other.summary.shape, "the runs have different report steps"
        kinds = [self.keywords == kind for kind in set(self.keywords) if CURVES.fullmatch(kind)]
        difference, size = abs(self.summary - other.summary), abs(other.summary)
        return max(difference[:, kind].max() / size[:, kind].max() for kind in kinds if size[:, kind].any())
