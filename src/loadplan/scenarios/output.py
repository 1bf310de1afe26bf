"""What a session prints: masked, capped, and handed to the runner in pieces."""

import codecs
import threading
from collections import deque

from loadplan.model.secrets import CONTEXT, MaskedStream, Secrets

HEAD_CHARACTERS = 1_000_000
TAIL_CHARACTERS = 100_000
_BACKLOG = 2 * TAIL_CHARACTERS  # enough to fill the tail, unless most of it is secrets


class Output:
    """Keeps the start and the end of long output, where the cause and the error usually are."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._stream = secrets, MaskedStream(secrets)
        self._lock = threading.Lock()
        self._decoder: codecs.IncrementalDecoder | None = None
        self._pending: list[str] = []
        self._total, self._tail = 0, ""
        # Most of what follows the head is left out, so it is masked only when the tail is needed.
        self._backlog: deque[str] = deque()
        self._backlog_size = self._skipped = 0

    def write_bytes(self, data: bytes) -> None:
        self._decoder = self._decoder or codecs.getincrementaldecoder("utf-8")("replace")
        self.write(self._decoder.decode(data))

    def write(self, text: str) -> None:
        with self._lock:
            if self._total < HEAD_CHARACTERS:
                self._keep(self._stream.feed(text))
                return
            self._backlog.append(text)
            self._backlog_size += len(text)
            while self._backlog_size - len(self._backlog[0]) >= _BACKLOG:
                size = len(self._backlog.popleft())
                self._backlog_size, self._skipped = self._backlog_size - size, self._skipped + size

    def _mask_backlog(self) -> None:
        with self._lock:
            if not self._backlog:
                return
            if self._skipped:
                self._stream, self._tail = MaskedStream(self._secrets), ""
            text = "".join(map(self._stream.feed, self._backlog))
            cut = CONTEXT if self._skipped else 0  # it may start with too little of a secret to recognize
            self._total += self._skipped + len(text[:cut])
            self._keep(text[cut:])
            self._backlog.clear()
            self._backlog_size = self._skipped = 0

    def _keep(self, text: str) -> None:
        if self._total < HEAD_CHARACTERS:
            self._pending.append(text[: HEAD_CHARACTERS - self._total])
        self._total += len(text)
        self._tail = (self._tail + text)[-TAIL_CHARACTERS:]

    @property
    def total(self) -> int:
        self._mask_backlog()
        return self._total

    def since(self, total: int) -> str:
        """The end of what was written after that many characters."""
        return self._tail[total - self._total :] if self.total > total else ""

    def close(self) -> None:
        self._mask_backlog()
        self._keep(self._stream.feed("", is_last=True))
        if (beyond := self._total - HEAD_CHARACTERS) > TAIL_CHARACTERS:
            self._pending.append(f"\n[output is capped: {beyond - TAIL_CHARACTERS:,} characters left out here]\n")
        if beyond > 0:
            self._pending.append(self._tail[-beyond:])

    def take(self) -> str:
        """What has been written since the last call."""
        with self._lock:
            pending, self._pending = self._pending, []
        return "".join(pending).replace("\0", "\ufffd")
