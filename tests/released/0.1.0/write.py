import numpy as np
import zcube

with zcube.Engine(listen="127.0.0.1:0") as target, zcube.Engine(listen="127.0.0.1:0") as sender:
    source, destination = np.arange(1024), np.zeros(1024, int)
    local = sender.register(source)
    remote = target.register(destination, remote_write=True)

    peer = sender.connect(target.address)
    offsets = np.arange(0, source.nbytes, 512)
    peer.write(local.address + offsets, remote.address + offsets, 512, notify=b"done").wait()
    assert (destination == source).all()
