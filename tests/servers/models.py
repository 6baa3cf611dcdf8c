"""Makes the tests' models in build/servers/models."""

import shutil
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "build/servers/models"
REAL, EVEN_HEADS, MLA = (FOLDER / name for name in ("real", "even-heads", "mla"))


def fetch_real(folder):
    from huggingface_hub import snapshot_download

    snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", local_dir=folder, allow_patterns=["*.json", "model.safetensors"]
    )


def save(model, folder):
    model.save_pretrained(folder)
    for file in REAL.glob("*token*.json"):
        shutil.copy(file, folder)


def pad_heads(folder):
    """Its three KV heads do not divide between two ranks. A fourth with zero weights changes no answer."""
    from torch.nn.functional import pad
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(REAL)
    for layer in model.model.layers:
        attention = layer.self_attn
        for projection in (attention.q_proj, attention.k_proj, attention.v_proj):
            projection.weight.data = pad(projection.weight.data, (0, 0, 0, len(projection.weight) // 3))
        attention.o_proj.weight.data = pad(attention.o_proj.weight.data, (0, attention.o_proj.in_features // 3))
    model.config.update({"num_attention_heads": 12, "num_key_value_heads": 4, "head_dim": 64})
    save(model, folder)


def make_mla(folder):
    """DeepSeek's attention at its real sizes, in two dense layers with random weights."""
    import torch
    from transformers import DeepseekV2Config, DeepseekV2ForCausalLM

    torch.manual_seed(0)
    config = DeepseekV2Config(
        vocab_size=49152,
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=2,
        first_k_dense_replace=2,
        moe_layer_freq=1,
        num_attention_heads=4,
        num_key_value_heads=4,
        num_experts_per_tok=2,
        q_lora_rank=None,
        initializer_range=0.1,
        max_position_embeddings=4096,
        rope_parameters={
            "rope_type": "yarn",
            "rope_theta": 1e4,
            "factor": 4.0,
            "original_max_position_embeddings": 1024,
        },
    )
    save(DeepseekV2ForCausalLM(config), folder)


if __name__ == "__main__":
    for model, make in ((REAL, fetch_real), (EVEN_HEADS, pad_heads), (MLA, make_mla)):
        if not model.exists():
            make(model.with_suffix(".part"))
            model.with_suffix(".part").rename(model)
