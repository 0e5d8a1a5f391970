"""Prints how many tests passed and how many failed in the given build folder."""

import sys
from pathlib import Path
from xml.etree import ElementTree

build = Path(sys.argv[1])
passed = failed = 0
for result in build.rglob("*.trs"):
    log = result.with_suffix(".log").read_text(errors="replace")
    passed += log.count("[       OK ]")
    failed += "global-test-result: FAIL" in result.read_text()
for case in ElementTree.parse(build / "system.xml").iter("testcase"):
    outcomes = {child.tag for child in case}
    failed += bool(outcomes & {"failure", "error"})
    passed += not outcomes & {"failure", "error", "skipped"}
print(passed, failed)
