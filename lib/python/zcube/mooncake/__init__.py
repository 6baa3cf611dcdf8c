"""The part of Mooncake's `TransferEngine` that most callers use, over zcube."""

from ._engine import TransferEngine
from ._settings import settings_for

__all__ = ["TransferEngine", "settings_for"]
