"""Aborts, deaths and late writes, by each server's own recipe and by the Mooncake one."""

import asyncio
import contextlib

import aiohttp
import demo
import pytest
from cluster import FAILURES, PREFILL, SECOND_PREFILL, WORK, Cluster, labctl, prompt, until
from servers import recipe

UNFENCE = WORK / "unfence"
# Long enough to be still generating when the late write arrives.
BYSTANDER = prompt(2000, 30), 250


@pytest.fixture(scope="module", params=["own", "mooncake"])
def running(request, kind):
    UNFENCE.unlink(missing_ok=True)
    with Cluster(kind, ZCUBE_TRANSFER_TIMEOUT_MS="120000") as cluster:
        cluster.expected([*demo.QUESTIONS, BYSTANDER])
        commands = {"prefill": None, "decode": None}
        if request.param == "mooncake":
            # This recipe names the wire in the server's options, and the lab has no RDMA device.
            over_tcp = '"kv_connector_extra_config": {"mooncake_protocol": "tcp"}, "kv_role"'
            cluster.environment["MOONCAKE_PROTOCOL"] = "tcp"
            for role in commands:
                command = recipe("mooncake.md", f"{kind.name} {role}").replace('"kv_role"', over_tcp)
                commands[role] = f"{recipe('mooncake.md', 'both sides')}\n{command}"
        # SGLang's decode computes no prompt itself, so the bystander needs a prefill that is not cut off.
        cluster.second = cluster.add("prefill", SECOND_PREFILL, commands["prefill"]) if kind.name == "sglang" else None
        cluster.environment["TEST_UNFENCE"] = str(UNFENCE)
        cluster.start(**commands)
        until(lambda: not cluster.second or cluster.second.is_ready())
        yield cluster


@pytest.fixture
def cluster(running):
    yield running
    labctl("reset")
    UNFENCE.unlink(missing_ok=True)


def test_the_router_gets_a_single_servers_tokens_through_a_cut(cluster):
    demo.run(cluster, cluster.expected(demo.QUESTIONS))
    for server in (cluster.prefill, cluster.decode):
        assert "zcube fences every request" in server.log.read_text()


def test_an_abort_frees_the_blocks_at_once_and_blacklists_nobody(cluster):
    async def abort():
        task = await cluster.start_slow_write(prompt(3000, 60))
        assert await asyncio.to_thread(until, cluster.decode.holds_blocks) < 5
        cluster.kind.abort(cluster.decode.url, task)
        seconds = await asyncio.to_thread(until, lambda: not cluster.decode.holds_blocks())
        await asyncio.gather(task, return_exceptions=True)
        return seconds

    seconds = asyncio.run(abort())
    print(f"decode's blocks were free {seconds:.2f} s after the abort")
    assert seconds < 2
    labctl("reset")
    assert [asyncio.run(cluster.ask_pair(*demo.QUESTIONS[0]))] == cluster.expected(demo.QUESTIONS[:1])
    until(lambda: not cluster.leftovers(), 10)


async def bystander_of_a_late_write(cluster, number):
    """Prefill is cut off in mid-write. Decode gives up, the bystander takes the blocks, and prefill comes back."""
    doomed = await cluster.start_slow_write(prompt(4000 + number, 75))
    labctl(f"management {PREFILL} down")
    labctl(f"drop {PREFILL} m,s both")
    with pytest.raises(FAILURES):
        await doomed
    await asyncio.to_thread(until, lambda: not cluster.decode.holds_blocks())

    asking = cluster.ask_pair(*BYSTANDER, cluster.second) if cluster.second else cluster.ask(cluster.decode, *BYSTANDER)
    answer = asyncio.create_task(asking)
    await asyncio.to_thread(until, lambda: cluster.decode.holds_blocks() and not cluster.decode.zcube("tags"))
    await asyncio.sleep(4)
    labctl("reset")
    await asyncio.to_thread(until, lambda: not cluster.prefill.zcube("transfers_pending"))
    assert not answer.done(), "the bystander had ended before prefill's write did"
    return await answer


def test_the_bystander_of_a_late_write_is_right(cluster):
    assert asyncio.run(bystander_of_a_late_write(cluster, 0)) == cluster.expected([BYSTANDER])[0]
    until(lambda: not cluster.leftovers(), 30)


def test_without_the_fence_the_bystander_is_corrupted(cluster):
    UNFENCE.touch()
    answer = asyncio.run(bystander_of_a_late_write(cluster, 1))
    (right,) = cluster.expected([BYSTANDER])
    same = next((at for at, pair in enumerate(zip(answer, right, strict=False)) if len(set(pair)) > 1), 0)
    print(f"after {same} characters it says {answer[same:][:100]!r} for {right[same:][:100]!r}")
    assert answer != right


def test_requests_under_one_id_never_get_each_others_cache(cluster):
    if cluster.kind.name != "vllm":
        pytest.skip("SGLang gives each prompt of a batch its own room")
    questions = demo.QUESTIONS[2:]

    async def main():
        async with aiohttp.ClientSession() as session:
            for_prefill, for_decode = await cluster.kind.routed(session, cluster.prefill.host)

            def post(server, question, more):
                return asyncio.create_task(cluster.post(session, server, cluster.kind.body(*question) | more))

            calls = [post(cluster.prefill, questions[0], for_prefill), post(cluster.decode, questions[1], for_decode)]
            with pytest.raises(FAILURES):
                await calls[1]
            await calls[0]

            for_prefill, for_decode = await cluster.kind.routed(session, cluster.prefill.host)
            batch = [text for text, _ in questions], questions[0][1]
            _, reply = await asyncio.gather(
                post(cluster.prefill, batch, for_prefill), post(cluster.decode, batch, for_decode)
            )
            return [choice["text"] for choice in reply["choices"]]

    assert asyncio.run(main()) == cluster.expected(questions)
    until(lambda: not cluster.leftovers(), 10)


def test_prefills_death_frees_the_blocks_at_once(cluster):
    async def kill():
        task = await cluster.start_slow_write(prompt(5000, 60))
        cluster.prefill.kill()
        noticed = await asyncio.to_thread(until, task.done)
        with contextlib.suppress(*FAILURES):
            pytest.fail(f"the request succeeded: {task.result()!r}")
        return noticed, await asyncio.to_thread(until, lambda: not cluster.decode.holds_blocks())

    noticed, freed = asyncio.run(kill())
    print(f"decode failed the request {noticed:.2f} s after the death, and its blocks were free {freed:.2f} s later")
    assert freed < 2 and cluster.decode.zcube("tags") == 0
