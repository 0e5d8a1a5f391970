"""The declarations of krylovd.h, from which the Python package and the Fortran module take the C interface.

It reads the C that the header uses: enumerators with values, structs of numbers and pointers, and prototypes.
Anything else is an error. The Fortran build runs this file on its own, so it imports nothing from the package.
"""

import re
from pathlib import Path
from typing import NamedTuple


class Variable(NamedTuple):
    """`const char *const *notes` has the type "char", two stars and the name "notes". An enum's type is "int"."""

    type: str
    stars: int
    name: str


_SOURCE = Path(__file__).with_name("krylovd.h").read_text(encoding="utf-8")
_SOURCE = re.sub(r"/\*.*?\*/|^#ifdef __cplusplus.*?^#endif|^#[^\n]*|\bconst\b", "", _SOURCE, flags=re.DOTALL | re.M)
_ENUMS = re.findall(r"typedef enum (\w+)", _SOURCE)

CONSTANTS: dict[str, int] = {}
STRUCTS: dict[str, list[Variable]] = {}
# The result, under the function's name, and then the parameters.
FUNCTIONS: dict[str, list[Variable]] = {}
CALLBACKS: dict[str, list[Variable]] = {}


def _match(pattern: str, text: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, text.strip(), re.DOTALL):
        return match
    raise SyntaxError(f"the bindings cannot read this part of krylovd.h: {text.strip()}")


def _variables(*declarations: str) -> list[Variable]:
    found = []
    for declaration in declarations:
        kind, declarators = _match(r"(\w+)\s(.*)", declaration).groups()
        for declarator in declarators.split(","):
            stars, name = _match(r"([*\s]*)(\w+)", declarator).groups()
            found.append(Variable("int" if kind in _ENUMS else kind, stars.count("*"), name))
    return found


def _read(declaration: str) -> None:
    if match := re.fullmatch(r"(?:typedef )?enum [\w ]*{(.*?),?\s*} ?\w*", declaration, re.DOTALL):
        for enumerator in match[1].split(","):
            name, value = _match(r"(\w+) = (-?\d+)", enumerator).groups()
            CONSTANTS[name] = int(value)
    elif match := re.fullmatch(r"typedef struct \w+ {(.*);\s*} (\w+)", declaration, re.DOTALL):
        STRUCTS[match[2]] = _variables(*match[1].split(";"))
    elif match := re.fullmatch(r"typedef (\w+) \(\*(\w+)\)\((.*)\)", declaration, re.DOTALL):
        CALLBACKS[match[2]] = _variables(f"{match[1]} {match[2]}", *match[3].split(","))
    elif not re.fullmatch(r"typedef struct \w+ \w+", declaration):
        result, parameters = _match(r"(.*)\((.*)\)", declaration).groups()
        signature = _variables(result, *([] if parameters == "void" else parameters.split(",")))
        FUNCTIONS[signature[0].name] = signature


for _declaration in re.findall(r"((?:[^;{]|{[^}]*})*);", _SOURCE.rstrip()):
    _read(_declaration.strip())
