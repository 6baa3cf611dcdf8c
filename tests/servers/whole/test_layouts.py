"""Tensor parallelism and MLA."""

import asyncio

import models
import pytest
from cluster import DECODE, PREFILL, Cluster, prompt, until

QUESTIONS = [(prompt(number, 8), 12) for number in range(6000, 6004)]


async def ask_all(cluster):
    return await asyncio.gather(*(cluster.ask_pair(*question) for question in QUESTIONS))


@pytest.mark.parametrize(
    ("model", "prefill_ranks", "decode_ranks"),
    [(models.EVEN_HEADS, 2, (2, 1)), (models.MLA, 1, (1,)), (models.MLA, 2, (1,))],
    ids=["gqa-2-to-2-and-1", "mla-1-to-1", "mla-2-to-1"],
)
def test_the_answers_are_a_single_servers(kind, model, prefill_ranks, decode_ranks):
    with Cluster(kind, model) as cluster:
        expected = cluster.expected(QUESTIONS)
        assert len(set(expected)) == len(QUESTIONS)
        cluster.prefill = cluster.add("prefill", PREFILL, ranks=prefill_ranks)
        for ranks in decode_ranks:
            cluster.decode = cluster.add("decode", DECODE, ranks=ranks)
            until(lambda: cluster.prefill.is_ready() and cluster.decode.is_ready())
            before = cluster.prefill.zcube("bytes_written")
            assert asyncio.run(ask_all(cluster)) == expected
            assert cluster.prefill.zcube("bytes_written") > before
            until(lambda: not cluster.leftovers(), 30)
            cluster.decode.kill()
