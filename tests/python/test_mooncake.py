import itertools
import socket

import numpy as np
import pytest
from support import ROOT, interrupt_registering, interrupted_at, run, run_python, shim

from zcube.mooncake import TransferEngine
from zcube.mooncake._settings import settings_for


class Node:
    def __init__(self, fill, host="127.0.0.1"):
        self.engine = TransferEngine()
        assert self.engine.initialize(host, "P2PHANDSHAKE", "tcp", "") == 0
        self.port = self.engine.get_rpc_port()
        self.session = f"127.0.0.1:{self.port}"
        self.memory = np.full(4096, fill, np.uint8)
        self.base = self.memory.ctypes.data
        assert self.engine.register_memory(self.base, 4096) == 0

    def regions(self):
        return self.engine._started.engine.stats()["regions"]

    def stop(self):
        self.engine._started.engine.close()


@pytest.mark.parametrize(("host", "dialled"), [("::1", "::1"), ("::1", "[::1]"), ("[::1]:7000", "[::1]")])
def test_ipv6(host, dialled):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    sender, target = Node(1, host), Node(2, host)
    assert sender.engine.transfer_sync_write(f"{dialled}:{target.port}", sender.base, target.base, 4096) == 0
    assert (target.memory == 1).all()


def test_each_start_takes_a_fresh_port():
    first = Node(1)
    assert Node(2, first.session).port != first.port


def test_arguments_and_variables_become_settings(monkeypatch):
    monkeypatch.setenv("MC_IB_TC", "106")
    assert settings_for("node7:12001", "P2PHANDSHAKE", "rdma", " mlx5_0 , mlx5_1,") == {
        "wire": "verbs",
        "advertise": "node7",
        "ports": "mlx5_0,mlx5_1",
        "traffic_class": "106",
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("127.0.0.1", "etcd://127.0.0.1:1", "tcp", ""), "P2PHANDSHAKE"),
        (("127.0.0.1", "P2PHANDSHAKE", "efa", ""), "'rdma' or 'tcp'"),
        (("", "P2PHANDSHAKE", "tcp", ""), "no host"),
        (("127.0.0.1", "P2PHANDSHAKE", "tcp", "mlx5_99"), "mlx5_99"),
        (("127.0.0.1", "P2PHANDSHAKE", "rdma", "lo"), "RDMA"),
    ],
)
def test_a_failed_start_logs_its_cause(arguments, cause, caplog, monkeypatch):
    monkeypatch.setenv("ZCUBE_WIRE", "tcp")
    engine = TransferEngine()
    assert engine.initialize(*arguments) == -1
    assert cause in caplog.text
    assert engine.register_memory(4096, 1) == engine.get_rpc_port() == engine.send_probe("127.0.0.1:1") == -1


def test_a_bad_traffic_class(monkeypatch, caplog):
    monkeypatch.setenv("MC_IB_TC", "256")
    assert TransferEngine().initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "") == -1
    assert "MC_IB_TC" in caplog.text


def test_no_call_is_retried_across_a_restart(monkeypatch):
    sender, target = Node(1), Node(2)
    assert sender.engine.send_probe(target.session) == 0
    target.stop()
    monkeypatch.setenv("ZCUBE_LISTEN", target.session)
    successor = Node(3)
    assert successor.port == target.port
    assert sender.engine.transfer_sync_write(target.session, sender.base, successor.base, 4096) == -1
    assert (successor.memory == 3).all()
    assert sender.engine.transfer_sync_write(target.session, sender.base, successor.base, 4096) == 0
    assert (successor.memory == 1).all()


def test_zcube_variables_apply(monkeypatch, silent_address, caplog):
    monkeypatch.setenv("ZCUBE_TRANSFER_TIMEOUT_MS", "20")
    assert Node(1).engine.send_probe(silent_address) == -1
    assert "TIMEOUT" in caplog.text


def test_every_batch_is_waited_for_and_then_forgotten(caplog):
    sender, target = Node(1), Node(2)
    engine = sender.engine
    bad = engine.batch_transfer_async_write(target.session, [sender.base], [4096], [1])
    good = engine.batch_transfer_async_write(target.session, [sender.base], [target.base], [4096])
    assert engine.get_batch_transfer_status([bad, good]) == -1
    assert (target.memory == 1).all()
    assert engine.get_batch_transfer_status([good]) == -1
    assert "status has been taken" in caplog.text


def test_ranges_may_touch_but_not_overlap(caplog):
    node, memory = Node(1), np.zeros(300, np.uint8)
    engine, base = node.engine, memory.ctypes.data
    assert engine.register_memory(base + 100, 100) == 0
    for start, length in [(100, 1), (199, 50), (0, 101), (0, 300)]:
        assert engine.register_memory(base + start, length) == -7
    assert f"overlap the region at {base + 100:#x}" in caplog.text
    assert engine.batch_register_memory([base, base + 200], [100]) == -1
    assert engine.batch_register_memory([base, 4096], [100, 1]) == -1
    assert node.regions() == 2
    assert engine.batch_register_memory(np.array([base, base + 200]), (100, 100)) == 0
    assert engine.batch_unregister_memory([base, base + 1, base + 200]) == -3
    assert f"no region starts at {base + 1:#x}" in caplog.text
    assert node.regions() == 2


def test_memory_in_use_stays_registered_and_can_be_unregistered_later(silent_address):
    node = Node(1)
    batch = node.engine.batch_transfer_async_write(silent_address, [node.base], [4096], [1])
    assert node.engine.unregister_memory(node.base) == -1
    node.engine._batches[batch].transfer.cancel()
    assert node.engine.get_batch_transfer_status([batch]) == -1
    assert node.engine.unregister_memory(node.base) == 0
    assert node.regions() == 0


def test_ctrl_c_undoes_a_batch_of_registrations():
    node, small = Node(1), np.zeros(64, np.uint8)
    memory = interrupt_registering(
        lambda large: node.engine.batch_register_memory([small.ctypes.data, large.ctypes.data], [64, large.nbytes])
    )
    assert node.regions() == 1
    assert node.engine.register_memory(memory.ctypes.data, 64) == 0


def test_after_an_exception_at_any_bytecode_a_batch_is_whole_and_can_be_unregistered():
    node, memory = Node(1), np.zeros(128, np.uint8)
    engine, addresses = node.engine, [memory.ctypes.data, memory.ctypes.data + 64]

    def cycle():
        assert engine.batch_register_memory(addresses, [64, 64]) == 0
        assert engine.batch_unregister_memory(addresses) == 0

    seen = set()
    for step in itertools.count():
        if not interrupted_at(step, cycle):
            break
        seen.add((node.regions(), engine.batch_unregister_memory(addresses)))
        assert node.regions() == 1
    assert seen == {(1, -3), (3, 0)}


def test_a_finalizer_may_unregister_inside_another_call():
    done = run_python("""
        import gc, weakref, numpy as np, zcube.mooncake
        engine, codes = zcube.mooncake.TransferEngine(), []
        engine.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "")

        class Request:
            def __init__(self):
                self.cycle, memory = self, np.zeros(64, np.uint8)
                codes.append(engine.register_memory(memory.ctypes.data, 64))
                weakref.finalize(self, lambda: codes.append(engine.unregister_memory(memory.ctypes.data)))

        for threshold in range(1, 200):
            gc.set_threshold(threshold)
            Request()
        gc.collect()
        print(len(codes), set(codes))
    """)
    assert done.stdout == "398 {0}\n"


def test_the_nic_follows_the_gpu_of_the_thread_that_made_the_engine(tmp_path):
    driver = tmp_path / "libcuda.so.1"
    source = ROOT / "tests/gpu/stand_in.cpp"
    run("c++", "-std=c++20", "-shared", "-fPIC", f"-Wl,-soname,{driver.name}", source, "-o", driver)
    done = run_python(f"""
        import concurrent.futures, ctypes, zcube.mooncake._engine as module
        cuda, context = ctypes.CDLL("{driver}"), ctypes.c_void_p()

        def select(device):
            cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
            cuda.cuCtxPushCurrent_v2(context)

        def print_device():
            device = ctypes.c_int()
            print(device.value if cuda.cuCtxGetDevice(ctypes.byref(device)) == 0 else None)

        def start(engine):
            assert engine.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "") == 0
            print_device()

        open_engine = module.Engine
        module.Engine = lambda *file, **settings: print_device() or open_engine(*file, **settings)
        cuda.cuInit(0)
        select(1)
        with concurrent.futures.ThreadPoolExecutor(1) as other:
            other.submit(start, module.TransferEngine()).result()
            other.submit(select, 0).result()
            other.submit(start, module.TransferEngine()).result()
    """)
    assert done.stdout.split() == ["1", "None", "0", "0"]


def test_the_shim_alone():
    code = "import mooncake.engine, zcube.mooncake as z; print(mooncake.engine.TransferEngine is z.TransferEngine)"
    done = run_python(code, path=[shim(), shim()])
    assert done.stdout == "True\n"
    assert "mooncake.engine is zcube's" in done.stderr


def test_installing_zcube_adds_no_mooncake():
    assert run_python("import importlib.util as u; print(u.find_spec('mooncake'))").stdout == "None\n"
