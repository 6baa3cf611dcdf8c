"""Inside `tools/netlab --management`: serves prompts through a router, prefill and decode, while a data port is cut."""

import asyncio
import sys

from cluster import PREFILL, Cluster, labctl, prompt, until
from servers import KINDS

QUESTIONS = [(prompt(number, 20), 12) for number in range(1000, 1004)]


async def ask_through_a_cut(cluster, router):
    before = cluster.prefill.zcube("bytes_written")
    answer = asyncio.create_task(cluster.ask(router, *QUESTIONS[1]))
    await asyncio.to_thread(until, lambda: answer.done() or cluster.prefill.zcube("bytes_written") > before)
    labctl(f"port {PREFILL} m down")
    print("--- prefill's M port is cut, in mid-transfer")
    return await answer


def run(cluster, expected):
    router = cluster.start_router()
    labctl(f"shape {PREFILL} m,s 40mbit")
    for number, (question, right) in enumerate(zip(QUESTIONS, expected, strict=True)):
        answer = asyncio.run(ask_through_a_cut(cluster, router) if number == 1 else cluster.ask(router, *question))
        print(f"...{question[0][-29:]}{answer!r}")
        assert answer == right, f"a single server says {right!r}"
    router.kill()
    moved, failovers = (cluster.prefill.zcube(counter) for counter in ("bytes_written", "failovers"))
    assert failovers > 0
    print(f"Every token is a single server's. {moved / 1e6:.0f} MB of KV cache moved, with {failovers} failover(s).")


if __name__ == "__main__":
    with Cluster(KINDS[sys.argv[1]]) as cluster:
        print("Starting a single server for the right answers, then prefill, decode and the router: a few minutes.")
        expected = cluster.expected(QUESTIONS)
        run(cluster.start(), expected)
