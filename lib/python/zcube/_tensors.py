"""torch's tensors and their storages. A tensor is known by its methods, so that torch is never imported."""

import ctypes
import functools
import sys
import weakref
from typing import Any, NoReturn

from . import _native

# torch's StorageImpl is longer than this, and has its flags within it.
_STORAGE_HEAD_BYTES = 80
_SHADOWED = ("resize_", "resize_as_", "__deepcopy__", "__getstate__")


def is_tensor(memory: object) -> bool:
    return hasattr(memory, "data_ptr") and hasattr(memory, "untyped_storage")


def bytes_of(tensor: Any) -> range:  # noqa: ANN401
    count = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride != count and tensor.numel():
            raise ValueError("the memory is not contiguous: pass the whole tensor that it is a view of")
        count *= size
    address = tensor.data_ptr()
    return range(address, address + count * tensor.element_size())


def freeze(tensor: Any, storage: Any) -> _native.Freeze:  # noqa: ANN401
    """Makes torch refuse to move the storage, on any device and through any view, until the result is dropped."""
    refusals = dict.fromkeys(_methods_that_move(storage), _refuse_sharing)
    flag = storage._cdata + _resizable_offset(storage.__class__)
    return _native.Freeze(storage, flag, refusals, lambda: not _may_have_array(tensor, storage))


def _may_have_array(tensor: Any, storage: Any) -> bool:  # noqa: ANN401
    """`numpy()` clears `resizable` for good, which leaves no trace while it is clear. Its array holds a view, though.

    Comparing with an earlier count would miss an array that took the place of another view.
    """
    if storage.device.type != "cpu":
        return False
    known = sum(view is not None and view.untyped_storage()._cdata == storage._cdata for view in (tensor, tensor._base))
    # `storage` is a user too.
    return bool(sys.modules["torch"]._C._storage_Use_Count(storage._cdata) != known + 1)


def refuse_resizing(tensor: Any) -> _native.Freeze:  # noqa: ANN401
    """torch sets the new shape before it finds that the storage cannot grow, and the next use overruns the storage."""
    # Being weak, this also stops `swap_tensors`, which would hand these methods to another tensor.
    registered = weakref.ref(tensor)

    # Copies and pickles take a tensor's attributes, and must leave these behind.
    def deepcopy(memo: dict[int, object]) -> object:
        original: Any = registered()
        copy = type(original).__deepcopy__(original, memo)
        copy.__dict__ = _without_shadows(copy.__dict__)
        return copy

    def getstate() -> object:
        original: Any = registered()
        state = getattr(type(original), "__getstate__", vars)(original)
        return tuple(map(_without_shadows, state)) if isinstance(state, tuple) else _without_shadows(state)

    shadows = dict(zip(_SHADOWED, (_refuse_resizing, _refuse_resizing, deepcopy, getstate), strict=True))
    return _native.Freeze(tensor, 0, shadows, lambda: True)


def _without_shadows(state: object) -> object:
    return {name: value for name, value in state.items() if name not in _SHADOWED} if isinstance(state, dict) else state


def _refuse_resizing(*arguments: object, **keywords: object) -> NoReturn:
    raise RuntimeError("a tensor that is registered with zcube cannot be resized: close its region first")


def _methods_that_move(storage: Any) -> list[str]:  # noqa: ANN401
    """Sharing ignores `resizable`, and copies a host storage unless it is shared in the same way already."""
    if storage.device.type != "cpu":
        return []
    if not storage.is_shared():
        return ["_share_fd_cpu_", "_share_filename_cpu_"]
    try:
        storage._get_shared_fd()
    except RuntimeError:
        return ["_share_fd_cpu_"]
    return ["_share_filename_cpu_"]


def _refuse_sharing(*arguments: object) -> NoReturn:
    raise RuntimeError(
        "sharing would move a tensor that is registered with zcube: call share_memory_() before register"
    )


@functools.cache
def _resizable_offset(storage_type: Any) -> int:  # noqa: ANN401
    """Finds where a storage keeps `resizable`, by trial on a scratch one.

    torch's own way to clear the flag, `numpy()`, is for host memory only and cannot be undone.
    """
    scratch = storage_type(1, device="cpu")
    fixed = scratch[:]
    scratch_head, fixed_head = (
        (ctypes.c_ubyte * _STORAGE_HEAD_BYTES).from_address(storage._cdata) for storage in (scratch, fixed)
    )
    for offset in range(_STORAGE_HEAD_BYTES):
        if (scratch_head[offset], fixed_head[offset]) == (1, 0):
            trial = _native.Freeze(scratch, scratch._cdata + offset, {}, lambda: True)
            found = not scratch.resizable()
            del trial
            if found:
                return offset
    raise TypeError("zcube cannot keep this torch's tensors from being resized: use `register_address`")
