"""The constants, structs and callbacks of krylovd.h for ctypes, as attributes of this module under their own names."""

import ctypes
from typing import Any

from . import _header

_NUMBERS = {name: getattr(ctypes, f"c_{name}") for name in ("int", "size_t", "float", "double")}
_NUMBERS |= {f"{name}_t": getattr(ctypes, f"c_{name}") for name in ("int32", "int64", "uint64")}
_DECLARED: dict[str, Any] = {name: type(name, (ctypes.Structure,), {}) for name in _header.STRUCTS}


def _ctype(variable: _header.Variable) -> Any:
    """A handle, or a pointer to numbers, is a plain address. A callback's context is a Python object."""
    kind, stars, name = variable
    if stars == 0:
        return None if kind == "void" else _DECLARED.get(kind) or _NUMBERS[kind]
    if stars > 1 or kind in _header.STRUCTS:
        return ctypes.POINTER(_ctype(variable._replace(stars=stars - 1)))
    return ctypes.c_char_p if kind == "char" else ctypes.py_object if name == "context" else ctypes.c_void_p


_DECLARED.update({name: ctypes.CFUNCTYPE(*map(_ctype, types)) for name, types in _header.CALLBACKS.items()})
for _name, _members in _header.STRUCTS.items():
    _DECLARED[_name]._fields_ = [(member.name, _ctype(member)) for member in _members]
_DECLARED.update(_header.CONSTANTS)

# The result's type, then the arguments'.
FUNCTIONS = {name: [_ctype(each) for each in signature] for name, signature in _header.FUNCTIONS.items()}


def __getattr__(name: str) -> Any:
    try:
        return _DECLARED[name]
    except KeyError:
        raise AttributeError(f"krylovd.h does not declare {name}") from None
