"""Keeps the unfenced engine out of inference servers, which reuse a request's blocks after giving it up."""

import inspect
import traceback

_REFUSALS = {
    "vllm": 'use "MooncakeConnector" or zcube\'s own, and if VLLM_PLUGINS is set, add zcube_as_mooncake to it',
    "sglang": "if SGLANG_PLUGINS is set, add zcube_as_mooncake to it",
}


def refusal() -> str | None:
    """Why the caller may not have an engine. A server that zcube fences never asks for one."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in _REFUSALS:
            return (
                f"inside {package} this engine's writes would not be fenced, and could land in another's cache. "
                f"zcube fences prefill and decode by a plugin in the folder of `python -m zcube.mooncake --path`: "
                f"put that on PYTHONPATH; {_REFUSALS[package]}"
            )
    return None
