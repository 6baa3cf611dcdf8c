"""A multipath RDMA transport for KV cache."""

from . import _native
from ._cache import Cache, CacheLayer, Part
from ._engine import Engine, Event
from ._memory import Region
from ._peer import Peer
from ._transfer import Request, Transfer
from ._values import Error, Layer, Path, Result, Status

__all__ = [
    "Cache",
    "CacheLayer",
    "Engine",
    "Error",
    "Event",
    "Layer",
    "Part",
    "Path",
    "Peer",
    "Region",
    "Request",
    "Result",
    "Status",
    "Transfer",
]
__version__: str = _native.version()
