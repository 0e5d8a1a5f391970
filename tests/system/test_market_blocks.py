"""Matrix Market files that are large enough for several blocks of lines, and so for several threads."""

import gzip
import os
from decimal import Decimal, localcontext

import numpy as np
import pytest

ROWS = 120_000


def diagonal_lines(words):
    head = ["%%MatrixMarket matrix coordinate real general", f"{len(words)} {len(words)} {len(words)}"]
    return head + [f"{row} {row} {word}" for row, word in enumerate(words, 1)]


def hard_words(rng):
    """Doubles of every size in every length, and numbers on and next to the ties between two."""
    doubles = rng.integers(1, 0x7FE << 52, 30_000).view(float) * rng.choice([-1, 1], 30_000)
    doubles[::2] = rng.normal(size=15_000) * 10.0 ** rng.integers(-8, 18, 15_000)
    for k, x in enumerate(doubles.tolist()):
        with localcontext(prec=1100):
            tie = (Decimal(x) + Decimal(np.nextafter(x, 0))) / 2
        yield from (repr(x), f"{x:.{k % 25}g}", f"{tie:.{16 + k % 8}e}", f"{tie:.40E}".replace("E", "eD"[k % 2]))
    yield from ["9007199254740993", "9007199254740993.000000000000000000001", "4503599627370496.5", "1e23", "5e-324"]
    yield from [
        "1.7976931348623157e308",
        "2.2250738585072011e-308",
        "+.5",
        "5.",
        "1e-999",
        "0e999",
        "0." + "0" * 70 + "1",
    ]


@pytest.mark.ranks(1)
def test_values_are_correctly_rounded(krylovctl, daemon, tmp_path):
    words = list(hard_words(np.random.default_rng(1)))
    (tmp_path / "a.mtx").write_text("\n".join(diagonal_lines(words)))
    server = ["--server", daemon.address]
    krylovctl("upload", tmp_path / "a.mtx", "--name", "rounded", *server)
    krylovctl("dump", "rounded", tmp_path / "a.bin", *server)
    krylovctl("remove", "rounded", *server)
    values = np.fromfile(tmp_path / "a.bin", ">f8", len(words), offset=4 * (4 + 2 * len(words)))
    assert [word for word, value in zip(words, values, strict=True) if value != float(word.replace("D", "e"))] == []


@pytest.fixture(params=["one CPU", "all CPUs"])
def info(krylovctl, tmp_path, request):
    cpus = sorted(os.sched_getaffinity(0))[: 1 if request.param == "one CPU" else None]

    def describe(lines, pack=bytes, **keywords):
        (tmp_path / "a").write_bytes(pack("\n".join(lines).encode() + b"\n"))
        return krylovctl.json("info", tmp_path / "a", preexec_fn=lambda: os.sched_setaffinity(0, cpus), **keywords)

    return describe


def test_unusual_lines_among_usual_ones(info):
    lines = diagonal_lines(range(1, ROWS + 1))
    forms = ["% a comment\n{0} {0} {0}", "\n\t{0} {0} {0} # another", "{0}.0 +{0} {0}.0+000", "{0} {0} {0}\r% CR"]
    for row, form in zip(range(7, ROWS, ROWS // 4), forms, strict=True):
        lines[row + 1] = form.format(row)
    lines[-9] += "\n%" + "long" * 300_000
    report = info(lines)
    assert (report["entries"], report["weighted_sum"]) == (ROWS, 3 * sum(row**2 for row in range(ROWS + 1)))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 1 1x", "the value '1x'"),
        (f"1 {ROWS + 1} 1", "column index"),
        ("1 1", "the banner calls"),
        ("1 1 1\0", "a NUL"),
    ],
)
def test_the_first_error_is_reported_with_its_line(info, line, cause):
    lines = diagonal_lines(range(ROWS))
    lines[9] += "\n\n% two more lines"
    lines[60_000], lines[90_000] = line, "0 0 0"
    assert f"line 60003: {cause}" in info(lines, status=2)["error"]


def test_counts_and_damage(info):
    lines = diagonal_lines(range(ROWS))
    assert f"line {ROWS + 1}: the file ends after {ROWS - 1} of" in info(lines[:-1], status=2)["error"]
    assert "gzip data is damaged" in info(lines, lambda text: gzip.compress(text, 1)[:-9], status=2)["error"]
    lines[1] = f"{ROWS} {ROWS} 70000"
    assert "line 70003: more than the 70000" in info(lines, status=2)["error"]
