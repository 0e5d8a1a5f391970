"""The picture of a solve, from krylovctl and from Python."""

import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest
import scipy.sparse as sp
from formats import write_market
from systems import poisson

pytestmark = pytest.mark.ranks(1)
NAME = "<b>&$x_1$\x1b\uffff"


def elements(path, tag):
    return list(ET.parse(path).iter("{http://www.w3.org/2000/svg}" + tag))


@pytest.fixture
def plot(krylovctl, daemon, tmp_path):
    def solve(matrix, b, *flags, status=0):
        files = write_market(tmp_path / NAME, matrix), write_market(tmp_path / "b", b)
        flags = "--server", daemon.address, "--plot", tmp_path / "p.svg", *flags
        report = krylovctl.json("solve", *files, *flags, status=status)
        lines = [[point.split(",") for point in line.get("points").split()] for line in elements(flags[3], "polyline")]
        return report, [np.array(line, float) for line in lines], [text.text for text in elements(flags[3], "text")]

    return solve


def test_the_curve_is_the_history_on_a_logarithmic_axis(plot):
    report, (line,), texts = plot(poisson(12, 12), np.ones(144), "--pc", "jacobi")
    assert np.corrcoef(line[:, 1], np.log(report["history"]))[0, 1] < -0.99999
    assert np.corrcoef(line[:, 0], np.arange(len(line)))[0, 1] > 0.99999
    assert texts[0].endswith("<b>&$x_1$??") and {"read", "upload", "set-up", "solve"} < set(texts)


def test_failed_and_zero_columns(plot):
    b = np.c_[np.ones(144), np.zeros(144)]
    _, lines, texts = plot(poisson(12, 12), b, "--pc", "none", "--max-iter", 3, status=1)
    assert [len(line) for line in lines] == [1, 4] and np.isfinite(np.vstack(lines)).all()
    assert texts[1].startswith("not converged (max_iterations) after 3") and "column 2" in texts


def test_each_fallback_is_marked(plot):
    matrix = poisson(12, 12) - 3 * sp.eye(144)  # indefinite, which CG finds out
    report, _, texts = plot(matrix, np.arange(144.0), "--pc", "jacobi")
    noted = re.findall(r"after (\d+) iterations.*going on with method=(\w+)", "\n".join(report["notes"]))
    assert [each["method"] for each in report["fallbacks"]] == [method for _, method in noted] != []
    assert f"1: at {noted[0][0]}, fallback to {noted[0][1]} with jacobi" in texts


def test_the_plot_is_checked_first(krylovctl, tmp_path):
    assert "must end in .svg" in krylovctl("solve", "absent", "--plot", tmp_path / "p.png", status=2).stderr
    matrix = write_market(tmp_path / "a.svg", poisson(3))
    assert "overwrite" in krylovctl("solve", matrix, "--plot", matrix, status=2).stderr


def test_python(client, tmp_path):
    matplotlib = pytest.importorskip("matplotlib")
    result = client.matrix(poisson(12, 12) - 3 * sp.eye(144)).solve(np.arange(144.0), pc="jacobi", history=True)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure = result.plot(tmp_path / "p.svg", title=NAME)
    (column,), curve = result.columns, figure.axes[0].lines[0]
    assert 10 ** curve.get_ydata() == pytest.approx(column.history)
    texts, first = [text.text for text in elements(tmp_path / "p.svg", "text")], column.fallbacks[0]
    assert "<b>&$x_1$??" in texts and f"1: at {first.iteration}, fallback to {first.method} with jacobi" in texts
