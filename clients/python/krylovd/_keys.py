"""Keys, for daemons that admit only those on their list."""

import ctypes
import os

from . import _abi
from ._library import c_string, check, library
from ._results import Key, read


def create_key(path: str | os.PathLike[str] | None = None, user: str | None = None, *, is_admin: bool = False) -> Key:
    """As `krylovctl keygen`: writes a secret key to `path`, and its public line beside it."""
    c_path = None if path is None else c_string("path", os.fspath(path))
    c_user = None if user is None else c_string("user", user)
    key = ctypes.POINTER(_abi.kd_key)()
    try:
        check(library().kd_key_create(c_path, c_user, is_admin, ctypes.byref(key)))
        return read(Key, key.contents)
    finally:
        library().kd_key_free(ctypes.byref(key))
