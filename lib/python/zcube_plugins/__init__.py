"""The entry points that inference servers load.

They stand outside `zcube`, so that a server that did not ask for it loads nothing of it, and one that did is stopped
even when `import zcube` fails.
"""

import importlib
import os


def _install_in_sglang(*, as_mooncake: bool) -> None:
    try:
        importlib.import_module("zcube.integrations.sglang").install(as_mooncake=as_mooncake)
    except Exception as error:
        # SGLang would log an Exception, and run unfenced.
        raise SystemExit(f"zcube's plugin for SGLang cannot load: {error}") from error


def sglang() -> None:
    switch = os.environ.get("ZCUBE_SGLANG", "").strip()
    if switch == "1":
        _install_in_sglang(as_mooncake=False)
    elif switch not in ("", "0"):
        raise SystemExit(f"ZCUBE_SGLANG must be 1 or 0, not {switch!r}")


# Only `zcube.mooncake`'s folder names these two.


def sglang_as_mooncake() -> None:
    _install_in_sglang(as_mooncake=True)


def vllm_as_mooncake() -> None:
    factory = importlib.import_module("vllm.distributed.kv_transfer.kv_connector.factory").KVConnectorFactory
    factory._registry.pop("MooncakeConnector", None)
    factory.register_connector("MooncakeConnector", "zcube.integrations.vllm", "MooncakeConnector")
