"""How vLLM and SGLang start on a CPU, and what a router says to them."""

import random
import re
from pathlib import Path

import requests

ROOT = Path(__file__).resolve().parents[2]
PORT, BOOTSTRAP_PORT = 8000, 8998


def recipe(page, heading):
    """The shell block of the docs that starts with that comment."""
    return re.search(rf"```sh\n# {heading}\n(.*?)\n```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def metric(url, name):
    values = re.findall(rf"^{name}(?:{{.*}})? (\S+)$", requests.get(url, timeout=30).text, re.MULTILINE)
    assert values, f"{url} has no {name}"
    return sum(map(float, values))


class Vllm:
    name = "vllm"
    single = 'vllm serve "$MODEL" --port 8000'
    path = "v1/completions"

    @staticmethod
    def environment(keep_seconds):
        return {
            "VLLM_TARGET_DEVICE": "cpu",
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_MOONCAKE_ABORT_REQUEST_TIMEOUT": str(keep_seconds),
        }

    @staticmethod
    def flags(role, cache_tokens, ranks):
        return f"""--served-model-name model --dtype float32 --enforce-eager -cc {{"custom_ops":["none"]}}
            --kv-cache-memory-bytes 500000000 --num-gpu-blocks-override {cache_tokens // 32 + 1} --max-model-len 1024
            --block-size 32 --max-num-seqs 16 --enable-prefix-caching --tensor-parallel-size {ranks}""".split()

    @staticmethod
    def body(prompt, tokens):
        return {"model": "model", "prompt": prompt, "temperature": 0, "max_tokens": tokens, "ignore_eos": True}

    @staticmethod
    async def routed(session, host):
        """What a router adds for prefill, and for decode."""
        bootstrap = f"http://{host}:{BOOTSTRAP_PORT}"
        async with session.get(f"{bootstrap}/query") as reply:
            engines = await reply.json()
        if not engines:
            raise ConnectionError("prefill is still starting")
        source = {"remote_engine_id": engines["0"]["engine_id"], "remote_bootstrap_addr": bootstrap}
        shared = {"transfer_id": random.randbytes(16).hex()}
        return (
            {"max_tokens": 1, "kv_transfer_params": shared | {"do_remote_decode": True}},
            {"kv_transfer_params": shared | source | {"do_remote_prefill": True}},
        )

    @staticmethod
    def text(reply):
        return reply["choices"][0]["text"]

    @staticmethod
    def abort(url, task):
        task.cancel()

    @staticmethod
    def holds_blocks(url):
        return metric(f"{url}/metrics", "vllm:kv_cache_usage_perc") > 0


class Sglang:
    name = "sglang"
    single = 'python -m sglang.launch_server --model-path "$MODEL" --host 0.0.0.0 --port 8000'
    path = "generate"

    @staticmethod
    def environment(keep_seconds):
        return {
            "SGLANG_USE_CPU_ENGINE": "1",
            "SGLANG_DISAGGREGATION_BOOTSTRAP_TIMEOUT": str(keep_seconds),
            "SGLANG_DISAGGREGATION_WAITING_TIMEOUT": str(keep_seconds),
        }

    @staticmethod
    def flags(role, cache_tokens, ranks):
        # Decode's default backup pins memory through CUDA.
        decode = """--disaggregation-decode-retraction-backup none --disaggregation-decode-enable-radix-cache
            --num-reserved-decode-tokens 16"""
        return f"""--device cpu --dtype float32 --attention-backend torch_native --sleep-on-idle --skip-server-warmup
            --max-total-tokens {cache_tokens} --context-length 1024 --max-running-requests 16 --tp-size {ranks}
            {decode if role == "decode" else ""}""".split()

    @staticmethod
    def body(prompt, tokens):
        return {"text": prompt, "sampling_params": {"temperature": 0, "max_new_tokens": tokens, "ignore_eos": True}}

    @staticmethod
    async def routed(session, host):
        room = {"bootstrap_host": host, "bootstrap_port": BOOTSTRAP_PORT, "bootstrap_room": random.getrandbits(62)}
        return room, room

    @staticmethod
    def text(reply):
        if reply["meta_info"]["finish_reason"]["type"] == "abort":
            raise ConnectionAbortedError(reply["meta_info"]["finish_reason"])
        return reply["text"]

    @staticmethod
    def abort(url, task):
        """SGLang looks for a client that has left only every 4 s."""
        requests.post(f"{url}/abort_request", json={"abort_all": True}, timeout=30).raise_for_status()

    @staticmethod
    def holds_blocks(url):
        return any(load["num_used_tokens"] for load in requests.get(f"{url}/v1/loads", timeout=30).json()["loads"])


KINDS = {"vllm": Vllm, "sglang": Sglang}
