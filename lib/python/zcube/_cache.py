"""A KV cache's layers, and the parts of them that a transfer moves."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _native
from ._memory import Region
from ._tensors import is_tensor


class CacheLayer(NamedTuple):
    """Block b has `block_bytes` bytes at address + b * stride. A `stride` of 0 means `block_bytes`."""

    address: int
    block_count: int
    block_bytes: int
    stride: int = 0


class Part(NamedTuple):
    """Of each block: `length` bytes at these offsets, `repeat` times, a step further each."""

    length: int
    local_offset: int = 0
    remote_offset: int = 0
    repeat: int = 1
    local_step: int = 0
    remote_step: int = 0


class Cache:
    """From `Engine.register_cache` or `Engine.describe_cache`."""

    def __init__(self, native: _native.Cache, regions: Iterable[Region] = ()) -> None:
        self._native = native
        self._regions = list(regions)

    @property
    def description(self) -> str:
        """For peers to pass to `connect`."""
        return self._native.description

    def close(self) -> None:
        """Closes the regions that `register_cache` made. After an error, call it again."""
        _native.close_regions(self._regions)

    def __enter__(self) -> "Cache":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def layer_of(memory: Any, region: Region) -> CacheLayer:  # noqa: ANN401
    """The first dimension counts the blocks."""
    if is_tensor(memory):
        shape, strides = memory.shape, [stride * memory.element_size() for stride in memory.stride()]
    elif hasattr(memory, "strides"):
        shape, strides = memory.shape, memory.strides
    else:
        raise TypeError(f"a layer must be an array or a tensor, not {type(memory).__name__}")
    if len(shape) < 2 or not math.prod(shape) or (shape[0] > 1 and strides[0] * shape[0] != region.length):
        raise ValueError("a layer needs its blocks in the first of two or more dimensions, and each block in one piece")
    return CacheLayer(region.address, shape[0], region.length // shape[0])


def fields_of(layers: Iterable[CacheLayer]) -> list[int]:
    return [field for layer in layers for field in CacheLayer(*layer)]


def choice_of(layers: range | None, remote_layer: int | None, part: Part | None) -> list[int]:
    """The library reads a count of 0 as all, so none may reach it by accident."""
    if layers is None and remote_layer is not None:
        raise ValueError("`remote_layer` needs `layers`")
    if layers is not None and not (isinstance(layers, range) and layers.step == 1 and layers):
        raise ValueError("`layers` must be a range of one or more consecutive layers")
    if part is not None and not (part.length and part.repeat):
        raise ValueError("a part needs `length` and `repeat` above 0")
    chosen = (
        [layers.start, layers.start if remote_layer is None else remote_layer, len(layers)] if layers else [0, 0, 0]
    )
    return [*chosen, *(part or Part(0, repeat=0))]
