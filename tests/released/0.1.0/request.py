import asyncio

import numpy as np
import zcube


async def request(engine, peer, layers, source, destination):
    tag = engine.create_tag()
    peer.write_pages(layers, source, destination, tag=tag)
    peer.write([], [], [], tag=tag, last=True)
    while (event := engine.poll(60)).type != "notification":
        pass
    assert event.error is None and event.last and event.tag == tag and event.bytes == 128
    await engine.fence_tag(tag)


with zcube.Engine(listen="127.0.0.1:0") as decode, zcube.Engine(listen="127.0.0.1:0") as prefill:
    ours, theirs = np.arange(32).reshape(4, 8), np.zeros((4, 8), int)
    local, remote = prefill.register(ours), decode.register(theirs, remote_write=True)
    layer = zcube.Layer(local.address, remote.address, 64, 64, 64)
    asyncio.run(request(decode, prefill.connect(decode.address), [layer], [0, 1], [3, 2]))
    assert (theirs[[3, 2]] == ours[[0, 1]]).all()
