"""No server runs unfenced on zcube."""

import asyncio
import subprocess
import sys

import peers
import pytest
from cluster import DECODE, FAILURES, Cluster, prompt, until
from servers import Sglang, Vllm, recipe


def stops_with(cluster, command, words):
    server = cluster.add("decode", DECODE, command)
    with pytest.raises(AssertionError, match="a server has stopped"):
        until(server.is_ready)
    assert words in server.log.read_text()


def test_the_mooncake_engine_refuses_a_server_that_skips_the_plugin(kind):
    command = f"{recipe('mooncake.md', 'both sides')}\n{recipe('mooncake.md', f'{kind.name} decode')}"
    with Cluster(kind, VLLM_PLUGINS="cpu_kernels", SGLANG_PLUGINS="none") as cluster:
        stops_with(cluster, command, "would not be fenced")


def test_sglang_refuses_a_copy_that_no_tag_covers():
    with Cluster(Sglang, SGLANG_MOONCAKE_SEND_AUX_TCP="1") as cluster:
        stops_with(cluster, None, "cannot fence requests with SGLANG_MOONCAKE_SEND_AUX_TCP")


def test_a_version_without_a_hook_is_refused(kind):
    code = {
        Vllm: """
import vllm.distributed.kv_transfer.kv_connector.v1.mooncake.mooncake_connector as base
del base.MooncakeConnectorWorker._complete_pull_task
import zcube.integrations.vllm""",
        Sglang: """
import sglang.srt.disaggregation.common.conn as base, sglang.srt.plugins as plugins
del base.CommonKVManager.is_abort_release_safe
plugins.load_plugins()""",
    }[kind]
    with Cluster(kind, ZCUBE_SGLANG="1") as cluster:
        done = subprocess.run([sys.executable, "-c", code], env=cluster.environment, capture_output=True, text=True)
    assert done.returncode == 1 and f"zcube cannot fence {kind.name}" in done.stderr and "which lacks" in done.stderr


def test_a_fenced_end_refuses_the_real_mooncake(kind):
    with Cluster(kind) as cluster:
        cluster.start()
        fenced_prefill, fenced_decode = cluster.prefill, cluster.decode
        unfenced = {}
        for role, nic in (("prefill", "1"), ("decode", "2")):
            unfenced[role] = cluster.add(role, nic, peers.command(kind, "mooncake", role, f"${role.upper()}"))
        until(lambda: all(server.is_ready() for server in unfenced.values()))

        for prefill, cluster.decode in ((unfenced["prefill"], fenced_decode), (fenced_prefill, unfenced["decode"])):
            with pytest.raises(FAILURES) as caught:
                asyncio.run(asyncio.wait_for(cluster.ask_pair(prompt(1, 1), 4, prefill), 60))
            assert caught.type is not TimeoutError
        for server in (fenced_prefill, fenced_decode):
            assert "switch zcube on at both ends" in server.log.read_text()
        assert fenced_prefill.zcube("bytes_written") == fenced_decode.zcube("tags") == 0
