"""The scripts that turn krylovctl's JSON into the chart and the estimate of scaling."""

import json
import sys
from xml.etree import ElementTree

import pytest
from harness import ROOT, run

pytestmark = pytest.mark.ranks(1)


@pytest.fixture
def bench(krylovctl, daemon):
    """A real report, with round times: an iteration of 2 * 400 + 2 * 100 + 200 microseconds."""
    flags = ["--server", daemon.address, "--device", daemon.device, "--variant", "pc=bilu0"]
    report = krylovctl.json("bench", "--model", "reservoir", 8, 9, 4, *flags)
    variant = report["variants"][0]
    variant["seconds"]["iteration"] = 1200e-6
    for name, seconds in {"pc_apply": 400e-6, "product": 100e-6}.items():
        variant["measurements"][name]["seconds"] = seconds
    return report


def script(name, folder, reports, *flags):
    for stem, report in reports.items():
        (folder / f"{stem}.json").write_text(json.dumps(report))
    paths = [folder / f"{stem}.json" for stem in reports]
    return run([sys.executable, ROOT / "tests/bench" / name, *paths, *flags]).stdout


def test_model_matches_a_calculation_by_hand(bench, tmp_path):
    runs = [(2, 864, 70_000), (4, 4 * 864, 100_000), (4, 2 * 864, 100_000 / 4 ** (1 / 3))]
    halos = {
        str(k): {"rows": rows, "ranks": ranks, "halo_rows": halo, "halo_neighbours": ranks - 1}
        for k, (ranks, rows, halo) in enumerate(runs)
    }
    table = script("scaling_model.py", tmp_path, {"one": bench, **halos}, "--levels", "300", "--gpus", "8")
    weak, strong = (line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith("| 8 "))
    assert weak == ["8", "100,000*", "7*", "800", "200", "200", "168", "75", "1,443", "83%"]
    assert strong == ["8", "25,000*", "7*", "300", "25", "30", "81", "75", "511", "29%"]


def test_chart_has_bars_in_proportion(bench, tmp_path):
    vendor = json.loads(json.dumps(bench["variants"][0])) | {"kernels": "vendor"}
    vendor["measurements"]["product"]["seconds"] *= 4
    bench["variants"].append(vendor)
    chart = ElementTree.fromstring(script("chart.py", tmp_path, {"R & <D>": bench}))
    ours, theirs = (
        [float(bar.get("width")) for bar in chart.findall(f"*[@class='{kind}']")] for kind in ("native", "vendor")
    )
    assert [b / a for a, b in zip(ours[1:], theirs[1:], strict=True)] == [4, 1, 1, 1]
    assert "R & <D>: 864 rows" in "".join(chart.itertext())
