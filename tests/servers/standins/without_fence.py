"""The control of the late-write test: while the file that TEST_UNFENCE names exists, prefill ignores its tags."""

import os


def install():
    switch = os.environ.get("TEST_UNFENCE")
    if not switch:
        return
    from zcube.integrations.endpoint import Sending

    fenced_write = Sending.write

    def write(sending, local, remote, lengths, *, last=False):
        if os.path.exists(switch) and len(lengths):
            return sending._peer.write(local, remote, lengths)
        return fenced_write(sending, local, remote, lengths, last=last)

    Sending.write = write
