"""Peers by their "host:port", connected on first use."""

import threading
import weakref

from .. import Engine, Error, Status

_ENDS_SESSION = {Status.UNREACHABLE, Status.INCOMPATIBLE, Status.PEER_LOST, Status.PEER_RESTARTED}


def _bracketed(name: str) -> str:
    """Some callers join an IPv6 address and a port with no brackets. There is always a port, so that is clear."""
    if not isinstance(name, str):
        raise TypeError(f"a session must be a string, not {type(name).__name__}")
    host, _, port = name.strip().rpartition(":")
    return f"[{host}]:{port}" if ":" in host and "[" not in host else name


class Session:
    """Disconnects when its last user lets go, so that one call's failure never cuts another's short."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.name = name
        self.peer = engine.connect(_bracketed(name))
        weakref.finalize(self, self.peer.close)


class Sessions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._by_name: dict[str, Session] = {}

    def get(self, name: str) -> Session:
        with self._lock:
            if name not in self._by_name:
                self._by_name[name] = Session(self._engine, name)
            return self._by_name[name]

    def note_failure(self, session: Session, error: Error) -> None:
        """The failed call is never repeated, but a later one dials afresh."""
        with self._lock:
            if error.cause in _ENDS_SESSION and self._by_name.get(session.name) is session:
                del self._by_name[session.name]
