"""Peers by their "host:port", connected on first use."""

import weakref

from .. import Engine, Status
from ._hosts import peer_address

_ENDS_SESSION = {Status.UNREACHABLE, Status.INCOMPATIBLE, Status.PEER_LOST, Status.PEER_RESTARTED}


class Session:
    def __init__(self, engine: Engine, name: str) -> None:
        self.name = name
        self.peer = engine.connect(peer_address(name))


class Sessions:
    """No lock: a finalizer could need it on the thread that holds it, and Ctrl-C or a fork could leave it held."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._by_name: dict[str, Session] = {}

    def get(self, name: str) -> Session:
        if known := self._by_name.get(name):
            return known
        new = Session(self._engine, name)
        first = self._by_name.setdefault(name, new)
        if first is not new:
            new.peer.close()
        return first

    def note_failure(self, session: Session, cause: Status) -> None:
        """The failed call is never repeated, but a later one dials afresh."""
        is_current = self._by_name.get(session.name) is session
        if cause in _ENDS_SESSION and is_current and (ended := self._by_name.pop(session.name, None)):
            # Only when its last user lets go, so that one call's failure never cuts another's short.
            weakref.finalize(ended, ended.peer.close)
