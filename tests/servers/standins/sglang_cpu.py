"""What SGLang needs to run MLA, and NIXL, on a CPU."""

import os
import sys


def absorb_mla_always():
    """The attention in plain torch reads only the cache, so prompts too must take MLA's absorbed form."""
    from sglang.srt.models.deepseek_common import attention_backend_handler as handlers

    handlers.AttentionBackendRegistry.register("torch_native", lambda *_: handlers.AttnForwardMethod.MLA)


def give_nixl_host_memory():
    """SGLang calls every KV cache VRAM."""
    from nixl._api import nixl_agent

    start = nixl_agent.__init__

    def start_on_host(agent, *arguments, **keywords):
        start(agent, *arguments, **keywords)
        agent.nixl_mems["VRAM"] = agent.nixl_mems["DRAM"]

    nixl_agent.__init__ = start_on_host


def install():
    if os.environ.get("MODEL", "").endswith("/mla"):
        absorb_mla_always()
    if any(folder.endswith("nixl_first") for folder in sys.path):
        give_nixl_host_memory()
