"""The servers' commands with the real Mooncake and NIXL, which tests/servers/install puts in a folder of their own."""

import json

from cluster import WORK
from servers import ROOT, Sglang


def command(kind, transport, role, host):
    """`host` carries both the server's channel and Mooncake's data."""
    path = f"PYTHONPATH={WORK}/peers" + (f":{ROOT}/tests/servers/nixl_first" if transport == "nixl" else "")
    if kind is Sglang:
        variables = f"{path} SGLANG_HOST_IP={host} MOONCAKE_PROTOCOL=tcp"
        return f"{variables} {kind.single} --disaggregation-mode {role} --disaggregation-transfer-backend {transport}"
    config = {
        "kv_connector": f"{transport.title()}Connector",
        "kv_role": "kv_producer" if role == "prefill" else "kv_consumer",
    }
    if transport == "mooncake":
        config["kv_connector_extra_config"] = {"mooncake_protocol": "tcp"}
    variables = f"{path} VLLM_HOST_IP={host} VLLM_NIXL_SIDE_CHANNEL_HOST={host}"
    return f"{variables} {kind.single} --kv-transfer-config '{json.dumps(config)}'"
