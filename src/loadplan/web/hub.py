"""Serves feeds to their watchers. However many there are, one poll asks the repository whether anything has moved."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Hashable
from contextlib import suppress
from functools import cached_property

from starlette.concurrency import run_in_threadpool

from loadplan.model.errors import LoadplanError
from loadplan.remote.declaring import ENCODER
from loadplan.remote.wire import HEARTBEAT_SECONDS
from loadplan.repository.pulse import Pulse, pulse
from loadplan.web.feeds import Feed, News
from loadplan.web.served import Served

log = logging.getLogger(__name__)
POLL_SECONDS = 0.1
REST = 12  # times as long as a read took, so that watching a huge plan takes little from running it
MAX_BEHIND = 100  # looks; a watcher that is slower is cut off, and starts afresh


class _Frames:
    """Encoded once, and only if someone wants it."""

    def __init__(self, news: News, has_ended: bool) -> None:
        self._news: News = [*news, ("end", {})] if has_ended else news

    @cached_property
    def encoded(self) -> bytes:
        return b"".join(b"event: %s\ndata: %s\n\n" % (name.encode(), ENCODER.encode(data)) for name, data in self._news)


class _Topic:
    def __init__(self, feed: Feed) -> None:
        self.feed, self.due = feed, 0.0
        self.mark: object = None
        self.whole: _Frames | None = None
        self.watchers: set[asyncio.Queue[bytes | None]] = set()


class Hub:
    def __init__(self, served: Served) -> None:
        self._served = served
        self._topics: dict[Hashable, _Topic] = {}
        self._poller: asyncio.Task[None] | None = None
        self.is_closed = False

    async def watch(self, feed: Feed) -> AsyncGenerator[bytes]:
        """The subject as it stands, then its changes, and a comment whenever it has been silent for a while."""
        if self.is_closed:
            return
        topic, inbox = self._topics.setdefault(feed.key, _Topic(feed)), asyncio.Queue[bytes | None]()
        topic.watchers.add(inbox)
        if topic.whole:
            inbox.put_nowait(topic.whole.encoded)
        if not self._poller or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            while True:
                frames: bytes | None = b":\n\n"
                with suppress(TimeoutError):
                    frames = await asyncio.wait_for(inbox.get(), HEARTBEAT_SECONDS)
                if frames is None:
                    return
                yield frames
        finally:
            topic.watchers.discard(inbox)
            if not topic.watchers:
                self._close(topic)

    def close(self) -> None:
        """Ends every stream, which would otherwise keep the server from stopping."""
        self.is_closed = True
        for topic in list(self._topics.values()):
            self._close(topic)

    def _close(self, topic: _Topic) -> None:
        if self._topics.get(topic.feed.key) is topic:
            del self._topics[topic.feed.key]
        for inbox in topic.watchers:
            inbox.put_nowait(None)

    async def _poll(self) -> None:
        while self._topics:
            topics = list(self._topics.values())
            try:
                now = await run_in_threadpool(self._pulse)
            except Exception as error:
                self._give_up(topics, error)
            else:
                for topic in topics:
                    if time.monotonic() >= topic.due and (mark := topic.feed.mark(now)) != topic.mark:
                        topic.mark = mark
                        await self._look(topic)
            await asyncio.sleep(POLL_SECONDS)

    def _pulse(self) -> Pulse:
        with self._served.workspace() as workspace:  # opening it also closes runs that have died
            return pulse(workspace.repository.store, workspace.project)

    async def _look(self, topic: _Topic) -> None:
        def read() -> tuple[_Frames, bytes]:
            began = time.thread_time()
            whole, news = (_Frames(each, topic.feed.has_ended) for each in topic.feed.read())
            topic.due = time.monotonic() + max(REST * (time.thread_time() - began), topic.feed.least_rest)
            return whole, news.encoded

        try:
            topic.whole, news = await run_in_threadpool(read)
        except Exception as error:
            self._give_up([topic], error)
            return
        for inbox in list(topic.watchers) if news else ():
            inbox.put_nowait(news if inbox.qsize() < MAX_BEHIND else None)
            if inbox.qsize() > MAX_BEHIND:
                topic.watchers.discard(inbox)
        if topic.feed.has_ended:
            self._close(topic)

    def _give_up(self, topics: list[_Topic], error: Exception) -> None:
        """Watchers connect again, and then hear of the trouble as any request does."""
        log.warning("Event streams were cut off: %s", error, exc_info=not isinstance(error, LoadplanError) and error)
        for topic in topics:
            self._close(topic)
