"""Registered memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from . import _native
from ._owners import hold
from ._tensors import bytes_of, is_tensor

if TYPE_CHECKING:
    from ._engine import Engine


class Span(NamedTuple):
    address: int
    length: int
    read_only: bool
    owner: object = None


def span_of(memory: object, read_only: bool = False) -> Span:
    """Finds the bytes of a tensor or a buffer. They stay in place for as long as the span's owner lives."""
    if is_tensor(memory):
        place = bytes_of(memory)
    else:
        # Exported until `hold` has done the same, so that another thread cannot resize it in between.
        buffer = _native.Buffer(memory)
        if not buffer.contiguous:
            raise ValueError("the memory is not contiguous: pass the whole array that it is a view of")
        place = range(buffer.address, buffer.address + buffer.length)
        read_only = read_only or buffer.read_only
    return Span(place.start, len(place), read_only, hold(memory, place))


def unopened(engine: _native.Engine, span: Span, remote_read: bool, remote_write: bool) -> _native.Region:
    if remote_write and span.read_only:
        raise ValueError("read-only memory cannot have `remote_write`")
    rights = (
        (_native.REMOTE_READ if remote_read else 0)
        | (_native.REMOTE_WRITE if remote_write else 0)
        | (_native.READ_ONLY if span.read_only else 0)
    )
    return _native.Region(engine, span.address, span.length, rights, span.owner)


class Region(_native.Region):
    """Memory from `Engine.register`. It stays registered, and alive, until this or its engine is closed."""

    # `close` and `with` are inherited: in Python code, Ctrl-C could stop them half-way.

    def __init__(self, engine: Engine, native: _native.Region) -> None:
        super().__init__(native)
        # An engine that nothing refers to closes.
        self._engine = engine

    def __repr__(self) -> str:
        return f"<zcube.Region of {self.length} bytes at {self.address:#x}>"
