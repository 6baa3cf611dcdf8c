"""Registration with Mooncake's return codes."""

from collections.abc import Iterable

from .. import Engine, Error, _native


class Overlap(ValueError):
    pass


class NotRegistered(ValueError):
    pass


def _error(status: int, message: str) -> Exception:
    kind = {_native.Ranges.OVERLAP: Overlap, _native.Ranges.UNKNOWN: NotRegistered}.get(status)
    return kind(message) if kind else Error(status, message)


class Regions:
    """Ranges that never overlap, each named by its first address. Methods return their failures."""

    def __init__(self, engine: Engine) -> None:
        self._ranges = _native.Ranges(engine._native)

    def add(self, addresses: Iterable[int], lengths: Iterable[int]) -> list[Exception]:
        """Registers all or none."""
        return [_error(*failure) for failure in self._ranges.add(list(addresses), list(lengths))]

    def remove(self, addresses: Iterable[int]) -> list[Exception]:
        """Goes on after a failure."""
        return [_error(*failure) for failure in self._ranges.remove(list(addresses))]
