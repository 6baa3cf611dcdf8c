"""How long calls take beside a Python thread that computes, as a server's scheduler does."""

import statistics
import threading
import time
from collections.abc import Callable

import numpy as np

import zcube

LAYERS, ROUNDS = 61, 11


def median_ms(call: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def main() -> None:
    sender, target = (zcube.Engine(wire="tcp", listen="127.0.0.1:0") for _ in range(2))
    layers = np.ones((LAYERS, 4, 512))
    cache = sender.register_cache(layers)
    peer = sender.connect(target.register_cache(layers.copy(), remote_write=True).description)

    def write_layers() -> None:
        writes = [peer.write_blocks(cache, [0], [1], layers=range(layer, layer + 1)) for layer in range(LAYERS)]
        for write in writes:
            write.wait()

    def pass_messages() -> None:
        for send in [peer.send(b"") for _ in range(LAYERS)]:
            send.wait()
        while target.poll(0):
            pass

    cases: dict[str, Callable[[], object]] = {
        f"write {LAYERS} layers one by one, and wait": write_layers,
        f"send {LAYERS} messages, wait, and poll them": pass_messages,
        f"register and close a cache of {LAYERS} layers": lambda: sender.register_cache(layers).close(),
    }
    alone = [median_ms(case) for case in cases.values()]

    def compute() -> None:
        while True:
            pass

    threading.Thread(target=compute, daemon=True).start()
    print(f"ms, median of {ROUNDS}: alone, and beside a busy thread")
    for (name, case), quiet in zip(cases.items(), alone, strict=True):
        print(f"{name:44}{quiet:7.1f}{median_ms(case):7.1f}")


if __name__ == "__main__":
    main()
