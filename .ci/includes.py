"""usage: python3 .ci/includes.py [ROOT]
Checks that includes follow the tables of folders in docs/architecture.md, and that none run in a circle."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

TABLES = "docs/architecture.md"
SOURCES = {".c", ".h", ".hip", ".hh"}
INCLUDE = re.compile(r'^#\s*include "(\w+/[^"]+)"', re.MULTILINE)
FOLDER = re.compile(r"`([\w/]+/)`")

Graph = dict[str, set[str]]


def read_rules(root: Path) -> Graph:
    """For each folder, those that it may include: the ones that its row names, and what they may include."""
    rules: Graph = {}
    for row in re.findall(r"^\| `[\w/]+/` \|.*", (root / TABLES).read_text(), re.MULTILINE):
        cells = row.split("|")
        folder = FOLDER.findall(cells[1])[0]
        rules[folder] = {folder}.union(*(rules[lower] for lower in FOLDER.findall(cells[-2])))
    return rules


def read_includes(root: Path, rules: Graph) -> Graph:
    tops = {folder.split("/")[0] for folder in rules}
    files = sorted(path for top in tops for path in (root / top).rglob("*") if path.suffix in SOURCES)
    return {str(path.relative_to(root)): set(INCLUDE.findall(path.read_text())) for path in files}


def folder_of(file: str, rules: Graph) -> str:
    return max((folder for folder in rules if file.startswith(folder)), key=len, default="")


def wrong_directions(includes: Graph, rules: Graph) -> Iterator[str]:
    for file, headers in includes.items():
        allowed = rules.get(folder_of(file, rules), set())
        for header in sorted(headers):
            if folder_of(header, rules) not in allowed:
                yield f"{file}: {TABLES} does not let its folder include {header}"


def circles(includes: Graph) -> Iterator[str]:
    """Between modules. A source file and the header of its name are one."""
    modules: Graph = {}
    for file, headers in includes.items():
        module = file.rpartition(".")[0]
        modules.setdefault(module, set()).update({header.rpartition(".")[0] for header in headers} - {module})
    while True:
        try:
            graphlib.TopologicalSorter(modules).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            modules[circle[0]].remove(circle[1])
            yield f"modules include each other: {' > '.join(circle)}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    rules = read_rules(root)
    includes = read_includes(root, rules)
    faults = [*wrong_directions(includes, rules), *circles(includes)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
