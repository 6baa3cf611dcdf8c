"""SGLang's attention in plain torch reads only the cache, so MLA must take its absorbed form for prompts too."""

import os


def install():
    if os.environ.get("MODEL", "").endswith("/mla"):
        from sglang.srt.models.deepseek_common import attention_backend_handler as handlers

        handlers.AttentionBackendRegistry.register("torch_native", lambda *_: handlers.AttnForwardMethod.MLA)
