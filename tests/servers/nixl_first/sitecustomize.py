"""NIXL's library crashes in protobuf if conda's torch was loaded before it."""

import ctypes
import importlib.util
from pathlib import Path

ctypes.CDLL(str(next(Path(importlib.util.find_spec("nixl_cu12").origin).parent.glob("_bindings*.so"))))
