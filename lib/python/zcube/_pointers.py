"""Tells memory of objects or pointers, which a transfer would turn into wild ones, from plain data."""

import ctypes
import re
from typing import Any

# In a buffer's format: object, void*, pointer, function, char*, and wchar_t*, whose Z also starts a complex number.
_POINTER_CODE = re.compile(r"[OP&Xz]|Z(?![efdg])")
_FIELD_NAME = re.compile(r":[^:]*:")

# The base of every ctypes type, which the module does not name.
CData: Any = ctypes.Array.__base__


def holds_pointers(memory: Any) -> bool:  # noqa: ANN401
    # Types first: NumPy has no format for some dtypes, and ctypes calls a union or a packed structure bytes.
    if isinstance(memory, CData):
        return _has_pointers(type(memory))
    if hasattr(getattr(memory, "dtype", None), "hasobject"):
        return bool(memory.dtype.hasobject)
    with memoryview(memory) as view:
        return bool(_POINTER_CODE.search(_FIELD_NAME.sub("", view.format)))


def _has_pointers(kind: Any) -> bool:  # noqa: ANN401
    if issubclass(kind, ctypes.Array):
        return _has_pointers(kind._type_)
    if issubclass(kind, ctypes.Structure | ctypes.Union):
        return any(_has_pointers(field[1]) for base in kind.__mro__ for field in vars(base).get("_fields_", ()))
    return not issubclass(kind, ctypes._SimpleCData) or kind._type_ in "OPzZ"
