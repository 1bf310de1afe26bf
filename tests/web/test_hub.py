"""What watchers cost, and when they are cut off."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from support.workbench import until

from loadplan.web import events, hub
from loadplan.web.feeds import Feed


class Counting(Feed):
    key = "count"

    def __init__(self, reads, last):
        self.reads, self.last = reads, last

    def mark(self, pulse):
        return len(self.reads)

    def read(self):
        self.reads.append(("step", len(self.reads)))
        self.has_ended = len(self.reads) == self.last
        return self.reads[:], self.reads[-1:]


async def read_all(stream):
    return b"".join([frames async for frames in stream])


def test_watchers_of_one_subject_share_each_read(api):
    reads = []

    async def watch():
        return await asyncio.gather(*(read_all(api.app.state.hub.watch(Counting(reads, 3))) for _ in range(20)))

    heard = set(asyncio.run(watch()))
    assert len(reads) == 3
    assert heard == {b"".join(b"event: step\ndata: %d\n\n" % n for n in range(3)) + b"event: end\ndata: {}\n\n"}


def test_a_watcher_that_does_not_read_is_cut_off_and_holds_up_nobody(api, monkeypatch):
    monkeypatch.setattr(hub, "MAX_BEHIND", 2)

    async def watch():
        slow, quick = (api.app.state.hub.watch(Counting([], 6)) for _ in range(2))
        await anext(slow)
        return await read_all(quick), await read_all(slow)

    assert [(heard.count(b"step"), b"end" in heard) for heard in asyncio.run(watch())] == [(6, True), (2, False)]


def test_a_stream_ends_with_its_credential(api, bench, monkeypatch):
    for module in (events, hub):
        monkeypatch.setattr(module, "HEARTBEAT_SECONDS", 0.01)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(api.http("viewer").get, "/api/events")
        until(lambda: api.app.state.hub._topics)
        bench.project.remove_user("viewer")
        assert answer.result().status_code == 200
