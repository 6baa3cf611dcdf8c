import contextlib
import gc
import json
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from support import LOOPBACK, ROOT, fails_with

import zcube
from zcube import Status

HEADER = (ROOT / "include/zcube/zcube.h").read_text()


def test_statuses_and_counters_are_the_headers(sender):
    errors = {name: int(value) for name, value in re.findall(r"ZCUBE_ERR_(\w+) = (-\d+)", HEADER)}
    assert {status.name: status.value for status in Status} == {"OK": 0, **errors}
    counters = HEADER.partition("typedef struct zcube_counters")[2].partition("}")[0]
    assert list(sender.engine.stats()) == ["wire", *re.findall(r"uint64_t (\w+);", counters)]


def test_keywords_beat_the_file(tmp_path):
    file = tmp_path / "zcube.toml"
    file.write_text('wire = "tcp"\nlisten = "127.0.0.2:0"\nadvertise = "127.0.0.3"\n')
    with zcube.Engine(file, advertise="127.0.0.2", ports=["127.0.0.1", "127.0.0.2"], index=None) as engine:
        assert engine.address.startswith("127.0.0.2:")
        assert engine.stats()["ports"] == 2
        assert engine.poll(0) is None


def test_bad_settings(tmp_path):
    with fails_with(Status.CONFIG, "lanes_per_path"):
        zcube.Engine(lanes_per_pth=2, **LOOPBACK)
    with fails_with(Status.CONFIG, "missing"):
        zcube.Engine(tmp_path / "missing-\udcff.toml", **LOOPBACK)
    with pytest.raises(ValueError, match="NUL"):
        zcube.Engine(policy="adaptive\0", **LOOPBACK)


@pytest.mark.parametrize("closed", ["region", "engine"])
def test_memory_lives_exactly_while_registered(sender, closed):
    memory = np.zeros((16, 16), np.float16).T
    alive = weakref.ref(memory)
    region = sender.engine.register(memory)
    assert (region.address, region.length) == (memory.ctypes.data, 512)
    del memory
    assert alive() is not None
    (region if closed == "region" else sender.engine).close()
    assert alive() is None
    region.close()


def test_a_dropped_region_stays_registered_and_cannot_be_resized(sender):
    memory = bytearray(64)
    sender.engine.register(memory)
    gc.collect()
    assert sender.engine.stats()["regions"] == 2
    with pytest.raises(BufferError):
        memory.extend(bytes(1 << 20))


def test_refused_memory_is_not_kept(sender):
    memory = np.zeros(0)
    alive = weakref.ref(memory)
    with contextlib.suppress(zcube.Error):
        sender.engine.register(memory)
    del memory
    assert alive() is None


def test_a_transfer_keeps_a_dropped_engine_open(target):
    engine = zcube.Engine(**LOOPBACK)
    alive = weakref.ref(engine)
    transfer = engine.connect(target.engine.address).write(engine.register(b"abc").address, target.base, 3)
    del engine
    transfer.wait()
    assert target.memory[:3].tobytes() == b"abc"
    del transfer
    assert alive() is None


def test_rights_are_opt_in(sender, target, peer):
    with target.engine.register(bytearray(8), remote_read=True) as region:
        peer.read(sender.base, region.address, 8).wait()
        with fails_with(Status.REMOTE_ACCESS):
            peer.write(sender.base, region.address, 8).wait()
    with fails_with(Status.REMOTE_ACCESS):
        peer.read(sender.base, region.address, 8).wait()


def test_bad_memory(sender):
    engine = sender.engine
    with pytest.raises(ValueError, match="not contiguous"):
        engine.register(np.zeros(8)[::2])
    with pytest.raises(ValueError, match="read-only"):
        engine.register(b"constant", remote_write=True)
    with pytest.raises(TypeError, match="bytes-like"):
        engine.register([1, 2])
    with fails_with(Status.INVALID_ARGUMENT, "above 0"):
        engine.register(np.zeros(0))
    with fails_with(Status.INVALID_ARGUMENT, "mapped"):
        engine.register_address(4096, 4096)


@pytest.mark.parametrize("repetition", range(10))
def test_closing_under_other_threads(sender, target, peer, silent_address, repetition):
    engine = sender.engine
    calls = [
        engine.poll,
        engine.stats,
        engine.connect(silent_address).write([], [], []).wait,
        lambda: engine.register(bytearray(64)).close(),
        lambda: peer.write(sender.base, target.base, 65536).wait(),
    ]
    ready = Barrier(len(calls) + 2)

    def until_error(call):
        ready.wait()
        with pytest.raises(zcube.Error) as caught:
            while True:
                call()
        return caught.value.status

    def close():
        ready.wait()
        engine.close()

    with ThreadPoolExecutor(len(calls) + 2) as pool:
        closers = [pool.submit(close) for _ in range(2)]
        assert set(pool.map(until_error, calls)) == {Status.CLOSED}
        assert [closer.result() for closer in closers] == [None, None]


def test_metrics_come_as_json_or_for_prometheus(sender):
    assert json.loads(sender.engine.metrics())["wire"] == "tcp"
    assert 'zcube_engine_info{wire="tcp"} 1\n' in sender.engine.metrics("prometheus")
    with pytest.raises(ValueError, match="xml"):
        sender.engine.metrics("xml")
