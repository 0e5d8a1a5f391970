"""Loads libkrylovd, and translates its statuses and options. ctypes releases the GIL for the length of each call."""

import ctypes
import functools
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from . import _abi
from ._errors import BY_STATUS_NAME, Error, InputError, LibraryError

SONAME = "libkrylovd.so.1"

Option = str | os.PathLike[str] | int | float | bool | None


def _candidates() -> list[str]:
    if chosen := os.environ.get("KRYLOVD_LIBRARY"):
        return [chosen]
    daemon = shutil.which("krylovd")
    return [SONAME, str(Path(daemon).resolve().parents[1] / "lib" / SONAME)] if daemon else [SONAME]


@functools.cache
def library() -> ctypes.CDLL:
    failures = []
    for candidate in _candidates():
        try:
            loaded = ctypes.CDLL(candidate)
            for name, (result, *arguments) in _abi.FUNCTIONS.items():
                function = getattr(loaded, name)
                function.restype, function.argtypes = result, arguments
        except (OSError, AttributeError) as failure:
            failures.append(str(failure))
        else:
            return loaded
    raise LibraryError(
        f"cannot load the C library libkrylovd ({'; '.join(failures)}). Install the Debian package libkrylovd1 from "
        "deploy/build-packages in krylovd's sources; or build it there with deploy/quickstart, and put its bin folder "
        f"on PATH; or set KRYLOVD_LIBRARY to the path of {SONAME}."
    )


def library_version() -> str:
    """The version of the C library in use."""
    return text(library().kd_version())


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def check(status: int) -> None:
    """Raises for a failed call. KD_NOT_CONVERGED comes with a report, so read_result() raises for that."""
    if status not in (_abi.KD_OK, _abi.KD_NOT_CONVERGED):
        kind = BY_STATUS_NAME.get(text(library().kd_status_name(status)), Error)
        raise kind(text(library().kd_last_error()))


def c_string(name: str, value: str) -> bytes:
    if "\0" in value:
        raise InputError(f"the {name} {value!r} holds a NUL")
    return value.encode(errors="surrogateescape")  # as in a path that is not UTF-8


def encode_options(options: Mapping[str, Option]) -> bytes:
    """A double underscore in a name stands for a dot, and None leaves the option at its default."""
    pairs = []
    for name, value in options.items():
        if value is None:
            continue
        written = str(value)
        pair = f"{name.replace('__', '.')}={written.lower() if written in ('True', 'False') else written}"
        if re.search(r"[\s,\0]", pair):
            raise InputError(f"the option {pair!r} holds white space, a comma or a NUL")
        pairs.append(pair)
    return c_string("options", " ".join(pairs))
