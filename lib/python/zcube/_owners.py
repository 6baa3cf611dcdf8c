"""Keeps an object's bytes in place. A view does not own them, so this follows it to the object that does."""

import array
import ctypes
import mmap
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from . import _native
from ._pointers import CData, holds_pointers
from ._tensors import freeze, is_tensor, refuse_resizing

# A ctypes object starts with a pointer to its bytes, and then the flag `_b_needsfree_`.
_CTYPES_OWNS_OFFSET = object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p)
_RESIZABLE: tuple[Any, ...] = (bytearray, mmap.mmap, array.array, CData)


def hold(memory: object, place: range) -> list[object]:
    """Until the result is dropped, the addresses in `place` belong to `memory`. Raises if a transfer would harm it."""
    return list(_holds(memory, place, all_in_reach=True))


def _holds(memory: Any, place: range, all_in_reach: bool) -> Iterator[object]:  # noqa: ANN401
    yield memory
    if is_tensor(memory):
        if place.start and place:
            storage = memory.untyped_storage()
            yield freeze(memory, storage)
            yield refuse_resizing(memory)
            _require_inside(place, storage.data_ptr(), storage.nbytes())
        return
    if type(memory).__name__ == "PyCapsule" and "dltensor" in repr(memory):
        raise TypeError("an array from DLPack hides its owner, which could free the memory: register the owner itself")

    try:
        buffer = _native.Buffer(memory)
    except (TypeError, BufferError):
        # NumPy's stride tricks put an object that is no buffer between a view and its array.
        if hasattr(memory, "__array_interface__") and hasattr(memory, "base"):
            yield from _holds(memory.base, place, all_in_reach)
        return
    yield buffer
    if all_in_reach and holds_pointers(memory):
        raise TypeError("the memory holds objects or pointers, which mean nothing to a peer: pass plain data")
    # Only of these: an extension may name any object as an array's base.
    if buffer.contiguous and (_is_numpy(memory, "ndarray") or isinstance(memory, _RESIZABLE)):
        _require_inside(place, buffer.address, buffer.length)

    if _is_numpy(memory, "ndarray"):
        # NumPy ignores exports, but never resizes an array with a weak reference, even with `refcheck=False`.
        yield weakref.ref(memory)
        yield from _holds(memory.base, place, all_in_reach)
    elif _is_numpy(memory, "void"):
        # One record of a structured array is a view too.
        yield from _holds(memory.base, place, all_in_reach)
    elif isinstance(memory, memoryview):
        yield from _holds(memory.obj, place, all_in_reach)
    elif isinstance(memory, CData):
        yield from _ctypes_holds(memory, place, all_in_reach)
    elif buffer.exporter is not memory:
        yield from _holds(buffer.exporter, place, all_in_reach)


def _ctypes_holds(memory: Any, place: range, all_in_reach: bool) -> Iterator[object]:  # noqa: ANN401
    if memory._b_base_ is None:
        # `ctypes.resize` ignores exports too, but refuses an object that does not own its bytes.
        yield _native.Freeze(memory, id(memory) + _CTYPES_OWNS_OFFSET, {}, lambda: True)
        # `from_buffer` keeps its source as the object at index -1, or as the only one.
        kept = memory._objects
        source = kept.get("ffffffff") if isinstance(kept, dict) else kept
        if isinstance(source, memoryview):
            yield from _holds(source, place, all_in_reach)
    elif not isinstance(memory._b_base_, ctypes._Pointer):
        # A field: its neighbours may be pointers.
        yield from _holds(memory._b_base_, place, all_in_reach=False)


def _is_numpy(memory: object, name: str) -> bool:
    return isinstance(memory, getattr(sys.modules.get("numpy"), name, ()))


def _require_inside(place: range, address: int, length: int) -> None:
    if place and not (address <= place.start and place.stop <= address + length):
        raise ValueError("the memory reaches outside the object that it is a view of, which may have been resized")
