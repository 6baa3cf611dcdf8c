"""The plain values of the API. They mirror zcube.h, which explains each field."""

import enum
from dataclasses import dataclass
from typing import Literal, NamedTuple

PathState = Literal["untested", "up", "probing", "down"]
PATH_STATES: tuple[PathState, ...] = ("untested", "up", "probing", "down")


class Status(enum.IntEnum):
    OK = 0
    PENDING = -1
    INVALID_ARGUMENT = -2
    CONFIG = -3
    NO_DEVICE = -4
    ADDRESS_IN_USE = -5
    NO_MEMORY = -6
    SYSTEM = -7
    LIMIT = -8
    NOT_REGISTERED = -9
    REMOTE_ACCESS = -10
    BUSY = -11
    TIMEOUT = -12
    CANCELLED = -13
    FENCED = -14
    UNREACHABLE = -15
    INCOMPATIBLE = -16
    PEER_LOST = -17
    PEER_RESTARTED = -18
    UNCONFIRMED = -19
    CLOSED = -20
    MAY_LAND = -21


@dataclass(frozen=True)
class Result:
    """How a transfer ended."""

    bytes: int
    elapsed_ns: int
    remote_quiet: bool


class Error(Exception):
    """A failure in the library, with its message. `result` is set when a transfer ended with it.

    With `Status.MAY_LAND`, `cause` says why it failed. Otherwise it is the status.
    """

    def __init__(self, status: int, message: str, result: Result | None = None, cause: int | None = None) -> None:
        super().__init__(status, message, result, cause)
        self.status = Status(status)
        self.cause = Status(cause or status)
        self.result = result

    def __str__(self) -> str:
        return f"{self.args[1]} ({self.status.name})"


class Layer(NamedTuple):
    """Block b starts at base + b * stride on each side. `length` bytes move `repeat` times, a step further each."""

    local_base: int
    remote_base: int
    local_stride: int
    remote_stride: int
    length: int
    repeat: int = 1
    local_step: int = 0
    remote_step: int = 0


@dataclass(frozen=True)
class Path:
    """A pair of a local and a remote port."""

    state: PathState
    name: str
    local_address: str
    remote_address: str
    switches: int
    bulk: bool
    messages: bool
    weight: int
    lanes: int
    bytes: int
    round_trip_ns: int
    lanes_replaced: int
    failovers: int
