"""vLLM's wheel on PyPI has compiled kernels only for CUDA. These are the ones that greedy decoding needs, in torch.

Each has the name and the leading arguments of the function in `vllm._cpu_ops` that it replaces. In a batch, `states[i]`
is request i's row in the runner's tables, and its tokens are `bounds[i]` up to `bounds[i + 1]`.
"""

import itertools

import torch
from torch.nn.functional import scaled_dot_product_attention

KERNELS = []


def kernel(function):
    KERNELS.append(function)
    return function


def spans(bounds, count):
    return [slice(*pair) for pair in itertools.pairwise(bounds[: count + 1].tolist())]


def owners(states, bounds):
    """For each token of the batch, its request's row and its place among that request's new tokens."""
    counts = bounds[: len(states) + 1].diff().long()
    return states.long().repeat_interleave(counts), torch.cat([torch.arange(count) for count in counts.tolist()])


@kernel
def gather_block_table_cpu(tables, gathered, states, *_):
    gathered[: len(states)] = tables[states.long()]


@kernel
def compute_slot_mapping_cpu(tables, slots, states, bounds, positions, block_size, _, unused_slot):
    rows, _ = owners(states, bounds)
    block, offset = positions[: len(rows)] // block_size, positions[: len(rows)] % block_size
    slots[: len(rows)] = tables[rows, block].long() * block_size + offset
    slots[len(rows) :] = unused_slot


@kernel
def prepare_prefill_inputs_cpu(input_ids, _, states, bounds, all_ids, prompt_lengths, computed):
    rows, places = owners(states, bounds)
    in_prompt = computed[rows] < prompt_lengths[rows]
    input_ids[: len(rows)][in_prompt] = all_ids[rows, computed[rows] + places][in_prompt].to(input_ids.dtype)


@kernel
def prepare_pos_seq_lens_cpu(states, bounds, computed, positions, lengths):
    rows, places = owners(states, bounds)
    positions[: len(rows)] = computed[rows] + places
    lengths[: len(states)] = computed[states.long()] + bounds[: len(states) + 1].diff()
    lengths[len(states) :] = 0


@kernel
def combine_sampled_and_draft_tokens_cpu(input_ids, states, last_sampled, bounds, lengths, prompt_lengths, *_):
    rows, ends = states.long(), bounds[1 : len(states) + 1].long() - 1
    generating = lengths[: len(rows)] > prompt_lengths[rows]
    input_ids[ends[generating]] = last_sampled.flatten()[rows[generating]].to(input_ids.dtype)
    return ends


@kernel
def post_update_cpu(states, computed, last_sampled, _, sampled, sampled_counts, __, bounds, all_ids, totals):
    rows = states.long()
    computed[rows] += bounds[: len(rows) + 1].diff()
    has_token = sampled_counts[: len(rows)] > 0
    rows, tokens = rows[has_token], sampled[: len(rows), 0][has_token]
    last_sampled.view(-1)[rows] = tokens.to(last_sampled.dtype)
    all_ids[rows, totals[rows].long()] = tokens.to(all_ids.dtype)
    totals[rows] += 1


@kernel
def apply_logit_bias_cpu(*_, **__):
    """Only the router's `min_tokens` brings this about, and these requests ignore the end of text anyway."""


@kernel
def gumbel_sample_cpu(logits, *_):
    return torch.argmax(logits, dim=1)


@kernel
def cpu_attn_get_scheduler_metadata(**_):
    """The attention below needs no plan."""


@kernel
def cpu_attn_reshape_and_cache(key, value, key_cache, value_cache, slots, *_, **__):
    slots, block_size = slots[: len(key)], key_cache.shape[2]
    real = slots >= 0
    for new, cache in ((key, key_cache), (value, value_cache)):
        cache.transpose(1, 2)[slots[real] // block_size, slots[real] % block_size] = new[: len(slots)][real]


@kernel
def cpu_attention_with_kv_cache(
    query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **_
):
    block_size = key_cache.shape[2]
    for span, length, table in zip(spans(query_start_loc, len(seq_lens)), seq_lens.tolist(), block_table, strict=False):
        tokens = torch.arange(length)
        where = table[tokens // block_size].long(), tokens % block_size
        heads_first = [
            tensor.transpose(0, 1)[None]
            for tensor in (query[span], key_cache.transpose(1, 2)[where], value_cache.transpose(1, 2)[where])
        ]
        new = span.stop - span.start
        causal = torch.ones(new, length, dtype=torch.bool).tril(length - new)
        output[span] = scaled_dot_product_attention(*heads_first, causal, scale=scale, enable_gqa=True)[0].transpose(
            0, 1
        )


@kernel
def mla_decode_kvcache_cpu(output, query, cache, scale, block_tables, lengths):
    for row, length in enumerate(lengths.tolist()):
        latents = cache[block_tables[row].long()].reshape(-1, query.shape[-1])[:length]
        output[row] = (scale * query[row] @ latents.T).softmax(-1) @ latents[:, : output.shape[-1]]


def install():
    import vllm._cpu_ops
    import vllm.model_executor.layers.utils
    import vllm.platforms.cpu

    for function in KERNELS:
        setattr(vllm._cpu_ops, function.__name__, function)
    # The runner for an unknown architecture is the one that needs neither Triton nor the compiled library.
    vllm.platforms.cpu.CpuPlatform.get_cpu_architecture = staticmethod(lambda: vllm.platforms.CpuArchEnum.OTHER)
    vllm.model_executor.layers.utils.check_cpu_sgl_kernel = lambda *_: False
    torch.ops._C.init_cpu_memory_env = lambda *_: None
    torch.accelerator.current_device_index = int
