"""Waiting for a transfer, on a thread or in asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from . import _native
from ._values import Error, Result, Status

if TYPE_CHECKING:
    from ._engine import Engine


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

    def __await__(self) -> Generator[Any, None, Result]:
        """As `wait`. A cancelled task cancels the transfer and waits for its end, so the memory is free to reuse.

        If it fails otherwise, or its bytes may still land, the task raises that `Error` instead of being cancelled.
        """
        return self._wait_in_loop().__await__()

    async def _wait_in_loop(self) -> Result:
        if not self.done():
            ended = self._watch(asyncio.get_running_loop())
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

    def _watch(self, loop: asyncio.AbstractEventLoop) -> asyncio.Event:
        ended = asyncio.Event()

        def watch() -> None:
            self._native.wait(None)
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(ended.set)

        # Not a pool, where transfers to a dead peer would hold up the others, and the interpreter's exit.
        threading.Thread(target=watch, name="zcube-await", daemon=True).start()
        return ended
