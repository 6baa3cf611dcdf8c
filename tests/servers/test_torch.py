import copy
import io
import pickle
import weakref
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from support import LOOPBACK
from torch.multiprocessing.reductions import StorageWeakRef

import zcube


@pytest.fixture
def engines():
    with zcube.Engine(**LOOPBACK) as sender, zcube.Engine(**LOOPBACK) as target:
        yield sender, target, sender.connect(target.address)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float32])
def test_tensors_as_memory_and_as_columns(engines, dtype):
    sender, target, peer = engines
    source = torch.randn(65, 32).to(dtype)[1:].requires_grad_()
    destination = torch.zeros(64, 32, dtype=dtype)
    local, remote = sender.register(source), target.register(destination.T, remote_write=True)
    order, row = torch.randperm(64), source[0].nbytes
    columns = torch.stack([local.address + order * row, remote.address + torch.arange(64) * row], dim=1)
    peer.write(columns[:, 0], columns[:, 1], torch.tensor(row)).wait()
    assert torch.equal(destination.float(), source.float()[order])

    layer = zcube.Layer(local.address, remote.address, row, row, row)
    peer.write_pages([layer], order.int(), order).wait()
    assert torch.equal(destination.float(), source.float())


def test_a_tensor_lives_while_registered(engines):
    tensor = torch.zeros(8)
    alive = weakref.ref(tensor)
    with engines[0].register(tensor):
        del tensor
        assert alive() is not None
    assert alive() is None


def test_bad_tensors(engines):
    sender, _, peer = engines
    for view in (torch.zeros(8)[::2], torch.zeros(1).expand(8), torch.zeros(4, 4)[:, :2]):
        with pytest.raises(ValueError, match="not contiguous"):
            sender.register(view)
    with pytest.raises(zcube.Error, match="null"):
        sender.register(torch.zeros(8, device="meta"))
    with pytest.raises(TypeError, match="integer dtype"):
        peer.write(torch.ones(2), 1, 1)


MOVES = {
    "resize_": lambda tensor: tensor.resize_(1 << 20),
    "resize_as_": lambda tensor: tensor.resize_as_(torch.empty(1 << 20)),
    "resize_ of a view": lambda tensor: tensor[8:].resize_(1 << 20),
    "out": lambda tensor: torch.ones(1 << 20, dtype=tensor.dtype, out=tensor[:0]),
    "emptied storage": lambda tensor: tensor.untyped_storage().resize_(0),
    "larger storage": lambda tensor: tensor.untyped_storage().resize_(1 << 20),
    "share_memory_": lambda tensor: tensor.share_memory_(),
    "sent to a process": ForkingPickler.dumps,
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
@pytest.mark.parametrize("part", [slice(None), slice(32, 48)], ids=["whole", "view"])
def test_a_storage_moves_only_after_its_last_region_closes(engines, move, part):
    sender, target, peer = engines
    tensor = torch.zeros(64, dtype=torch.uint8)
    address, view = tensor.data_ptr(), tensor[part]
    first = sender.register(tensor)
    with target.register(view, remote_write=True) as remote:
        first.close()
        with pytest.raises(RuntimeError, match=r"not resizable|registered with zcube"):
            move(tensor.detach())
        peer.write(sender.register(b"abc").address, remote.address, 3).wait()
        assert view[:3].tolist() == list(b"abc")
    move(tensor)
    assert tensor.untyped_storage().data_ptr() != address


@pytest.mark.parametrize(
    "repoint",
    [
        torch.Tensor.set_,
        lambda tensor: tensor.set_(torch.ones(8)),
        lambda tensor: setattr(tensor, "data", torch.ones(8)),
    ],
)
def test_a_region_keeps_the_storage_that_its_tensor_left(engines, repoint):
    tensor = torch.zeros(64)
    storage = StorageWeakRef(tensor.untyped_storage())
    with engines[0].register(tensor):
        repoint(tensor)
        assert not storage.expired()
    assert storage.expired()


def test_a_tensor_is_held_through_its_array(engines):
    tensor = torch.zeros(64)
    with engines[0].register(tensor.numpy()[8:]), pytest.raises(RuntimeError, match="registered with zcube"):
        tensor.share_memory_()
    assert not tensor.untyped_storage().resizable()


@pytest.mark.parametrize("first", ["file_descriptor", "file_system"])
def test_a_shared_tensor_can_be_shared_again_in_the_same_way(engines, monkeypatch, first):
    monkeypatch.setattr(torch.multiprocessing, "_sharing_strategy", first)
    tensor = torch.zeros(64).share_memory_()
    with engines[0].register(tensor) as region:
        assert tensor.share_memory_().is_shared()
        (other,) = torch.multiprocessing.get_all_sharing_strategies() - {first}
        monkeypatch.setattr(torch.multiprocessing, "_sharing_strategy", other)
        with pytest.raises(RuntimeError, match="registered with zcube"):
            tensor.share_memory_()
        assert tensor.data_ptr() == region.address


@pytest.mark.parametrize("name", ["resize_", "resize_as_"])
def test_a_refused_resize_keeps_the_shape(engines, name):
    tensor = torch.zeros(16)
    argument = 1 << 20 if name == "resize_" else torch.empty(1 << 20)
    first = engines[0].register(tensor)
    with engines[1].register(tensor):
        first.close()
        with pytest.raises(RuntimeError, match="registered with zcube"):
            getattr(tensor, name)(argument)
        assert tensor.shape == (16,)
    assert getattr(tensor, name)(argument).shape == (1 << 20,)


def test_a_registered_tensor_cannot_be_swapped(engines):
    tensor, other = torch.zeros(8), torch.ones(8)
    with engines[0].register(tensor), pytest.raises(RuntimeError, match="weakref"):
        torch.utils.swap_tensors(tensor, other)
    torch.utils.swap_tensors(tensor, other)
    assert tensor.all()


@pytest.mark.parametrize("older_views", [0, 1])
def test_an_array_made_while_registered_keeps_the_storage_in_place(engines, older_views):
    tensor = torch.zeros(64)
    views = [tensor[8:] for _ in range(older_views)]
    with engines[0].register(tensor):
        views.clear()
        array = tensor.numpy()
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.untyped_storage().resize_(1 << 20)
    assert array.ctypes.data == tensor.data_ptr()


def test_an_array_whose_region_closes_last_keeps_the_storage_in_place(engines):
    tensor = torch.zeros(64)
    first = engines[0].register(tensor)
    array = tensor.numpy()
    with engines[1].register(array):
        first.close()
    assert not tensor.untyped_storage().resizable()


def test_an_array_that_is_gone_keeps_nothing_in_place(engines):
    tensor = torch.zeros(64)
    with engines[0].register(tensor):
        tensor.numpy()
    assert tensor.untyped_storage().resizable()


def test_a_tensor_behind_dlpack_is_refused(engines):
    with pytest.raises(TypeError, match="register the owner"):
        engines[0].register(np.from_dlpack(torch.zeros(64)))


def test_a_registered_tensor_can_be_copied_and_saved(engines):
    tensor = torch.arange(64)
    tensor.label = "cache"
    with engines[0].register(tensor):
        file = io.BytesIO()
        torch.save(tensor, file)
        file.seek(0)
        saved = torch.load(file, weights_only=True)
        for other in (copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor)), saved, copy.copy(tensor)):
            assert vars(other) == {"label": "cache"}
            assert torch.equal(other, tensor)
        for other in (copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor)), tensor.clone()):
            assert torch.equal(other.resize_(128).share_memory_()[:64], tensor)
    assert vars(tensor) == {"label": "cache"}


def test_a_view_of_a_shrunken_storage_is_refused(engines):
    tensor = torch.zeros(64)
    view = tensor[32:]
    tensor.untyped_storage().resize_(16)
    for memory in (tensor, view):
        with pytest.raises(ValueError, match="outside"):
            engines[0].register(memory)
