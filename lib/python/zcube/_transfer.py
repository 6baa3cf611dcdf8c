"""Waiting for a transfer, on a thread or in asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import weakref
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from . import _native
from ._values import Error, Result, Status

if TYPE_CHECKING:
    from ._engine import Engine


class _Watcher:
    """Wakes one event loop's tasks when their transfers end. The loop keeps it alive."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop  # so that no other loop gets its id meanwhile
        self._waker = _native.Waker()
        self._events: dict[int, asyncio.Event] = {}
        loop.add_reader(self._waker.fileno(), self._wake)

    def watch(self, transfer: _native.Transfer) -> asyncio.Event:
        ended = asyncio.Event()
        self._waker.watch(transfer, id(ended))
        self._events[id(ended)] = ended
        return ended

    def _wake(self) -> None:
        for key in self._waker.take():
            if ended := self._events.pop(key, None):
                ended.set()


_watchers: weakref.WeakValueDictionary[int, _Watcher] = weakref.WeakValueDictionary()


def _watch(transfer: _native.Transfer) -> asyncio.Event:
    loop = asyncio.get_running_loop()
    watcher = _watchers[id(loop)] = _watchers.get(id(loop)) or _Watcher(loop)
    return watcher.watch(transfer)


class Transfer:
    """A transfer, message or fence in progress.

    Dropping it does not stop it. A failure that `wait` has not raised then comes as a "completion" event and a warning.
    """

    def __init__(self, engine: Engine, native: _native.Transfer) -> None:
        # An engine that nothing refers to closes.
        self._engine = engine
        self._native = native

    def done(self) -> bool:
        return self._native.done()

    def wait(self, timeout: float | None = None) -> Result:
        """Raises the transfer's `Error`, or one with `Status.PENDING` if it goes on after `timeout` seconds."""
        status, message, size, elapsed_ns, remote_quiet, cause = self._native.wait(timeout)
        result = Result(size, elapsed_ns, remote_quiet)
        if status != Status.OK:
            raise Error(status, message, None if status == Status.PENDING else result, cause)
        return result

    def cancel(self) -> None:
        """Asks the transfer to end. Its memory is in use until it has."""
        self._native.cancel()

    def detach(self, user: int = 0) -> None:
        """Gives up this handle. However the transfer ends, that comes as one event with `user`."""
        self._native.detach(_native.integer(user, "user"))

    def __await__(self) -> Generator[Any, None, Result]:
        """As `wait`. A cancelled task cancels the transfer and waits for its end, so the memory is free to reuse.

        If it fails otherwise, or its bytes may still land, the task raises that `Error` instead of being cancelled.
        """
        return self._wait_in_loop().__await__()

    async def _wait_in_loop(self) -> Result:
        if not self.done():
            ended = _watch(self._native)
            try:
                await ended.wait()
            except asyncio.CancelledError:
                with contextlib.suppress(Error):  # A fence cannot be cancelled.
                    self.cancel()
                while not ended.is_set():
                    with contextlib.suppress(asyncio.CancelledError):  # Nested timeouts cancel more than once.
                        await ended.wait()
                if self._native.wait(0)[0] in (Status.OK, Status.CANCELLED, Status.CLOSED):
                    raise
        return self.wait()


class Request(Transfer):
    """From `Engine.open_request`. Once it has ended it is fenced, unless its error has `Status.MAY_LAND`."""

    def __init__(self, engine: Engine, native: _native.Transfer, tag: int) -> None:
        super().__init__(engine, native)
        self.tag = tag

    def abort(self) -> None:
        """Starts the fence, even after `detach`. It ends with `Status.CANCELLED`, unless it was ending already."""
        self._engine._native.abort_request(self.tag)
