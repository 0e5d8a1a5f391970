"""The script that turns krylovctl's JSON into the chart."""

import json
import sys
from xml.etree import ElementTree

import pytest
from harness import ROOT, run

pytestmark = pytest.mark.ranks(1)


@pytest.fixture
def bench(krylovctl, daemon):
    """A real report, with round times."""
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
