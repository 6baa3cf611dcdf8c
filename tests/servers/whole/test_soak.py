"""Concurrent requests under random aborts, port cuts, silent loss, cuts of the servers' channel, and restarts."""

import asyncio
import collections
import math
import os
import random
import time

from cluster import DECODE, FAILURES, PREFILL, Cluster, labctl, prompt, until

SECONDS = int(os.environ.get("SOAK_SECONDS", "600"))
CLIENTS = 5
# Together far more than decode's cache holds.
QUESTIONS = [(prompt(number, 4 + number % 10), 8) for number in range(30)]
# The servers notice a dead peer within 15 s, and TCP's back-off takes as long again to find a repaired link.
SETTLING = 30


class Soak:
    def __init__(self, cluster):
        self.cluster = cluster
        self.expected = dict(zip(QUESTIONS, cluster.expected(QUESTIONS), strict=True))
        self.chance = random.Random(1)
        self.counts = collections.Counter()
        self.outages = []  # when each one of prefill or the channel was over
        self.faults = []

    def running(self):
        return time.monotonic() < self.end

    async def client(self):
        while self.running():
            question, began = self.chance.choice(QUESTIONS), time.monotonic()
            task = asyncio.create_task(self.cluster.ask_pair(*question))
            await asyncio.wait([task], timeout=self.chance.uniform(0, 3) if self.chance.random() < 0.3 else None)
            if task.cancel():
                await asyncio.gather(task, return_exceptions=True)
                self.counts["aborted"] += 1
                continue
            try:
                right = task.result() == self.expected[question]
            except FAILURES as error:
                self.counts["failed in an outage"] += 1
                if not any(began < to for to in self.outages):
                    self.faults.append(f"failed at {time.strftime('%X')} with everything alive: {error!r}")
                await asyncio.sleep(2)
                continue
            self.counts["right"] += right
            if not right:
                self.faults.append(f"wrong answer at {time.strftime('%X')}: {task.result()!r}")

    async def hold(self, name, fault, repair, seconds):
        self.counts[name] += 1
        await asyncio.to_thread(labctl, fault)
        await asyncio.sleep(seconds)
        await asyncio.to_thread(labctl, repair)

    async def break_ports(self):
        """One at a time, so that a data path always lives."""
        while self.running():
            port = f"{self.chance.choice([PREFILL, DECODE])} {self.chance.choice('ms')}"
            cut = "port cuts", f"port {port} down", f"port {port} up"
            loss = "silent losses", f"drop {port} {self.chance.choice(['in', 'out', 'both'])}", f"drop {port} off"
            await self.hold(*self.chance.choice([cut, loss]), self.chance.uniform(0.2, 5))
            await asyncio.sleep(self.chance.uniform(0, 4))

    async def break_prefill(self):
        for number, share in enumerate((0.1, 0.25, 0.5, 0.7)):
            await asyncio.sleep(self.end - SECONDS * (1 - share) - time.monotonic())
            self.outages.append(math.inf)
            if number % 2:
                self.counts["restarts"] += 1
                self.cluster.prefill.kill()
                self.cluster.prefill.start()
                await asyncio.to_thread(until, self.cluster.prefill.is_ready)
            else:
                # Shorter and longer than the servers wait for it.
                link = f"management {PREFILL}"
                await self.hold("channel cuts", f"{link} down", f"{link} up", 18 if number else 4)
            self.outages[-1] = time.monotonic() + SETTLING

    async def run(self):
        self.end = time.monotonic() + SECONDS
        await asyncio.gather(self.break_ports(), self.break_prefill(), *(self.client() for _ in range(CLIENTS)))


def test_every_answer_is_right_or_an_error_and_nothing_is_left(kind):
    with Cluster(kind) as cluster:
        soak = Soak(cluster)
        cluster.start()
        labctl(f"shape {PREFILL} m,s 60mbit")
        asyncio.run(soak.run())
        print(dict(soak.counts))
        assert soak.faults == []
        assert soak.counts["right"] > SECONDS / 10
        # Prefill keeps blocks that decode never asked for until the server's own timeout.
        print(f"nothing was left after {until(lambda: not cluster.leftovers(), 120):.0f} s")
        assert [asyncio.run(cluster.ask_pair(*QUESTIONS[0]))] == cluster.expected(QUESTIONS[:1])
