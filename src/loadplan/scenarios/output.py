"""What a session prints: masked, capped, and handed to the runner in pieces."""

import codecs
import threading

from loadplan.model.secrets import MaskedStream, Secrets

HEAD_CHARACTERS = 1_000_000
TAIL_CHARACTERS = 100_000


class Output:
    """Keeps the start and the end of long output, where the cause and the error usually are."""

    def __init__(self, secrets: Secrets) -> None:
        self._stream = MaskedStream(secrets)
        self._lock = threading.Lock()
        self._decoder: codecs.IncrementalDecoder | None = None
        self._pending: list[str] = []
        self.total = 0
        self.tail = ""

    def write_bytes(self, data: bytes) -> None:
        self._decoder = self._decoder or codecs.getincrementaldecoder("utf-8")("replace")
        self.write(self._decoder.decode(data))

    def write(self, text: str) -> None:
        with self._lock:
            self._keep(self._stream.feed(text))

    def _keep(self, text: str) -> None:
        if self.total < HEAD_CHARACTERS:
            self._pending.append(text[: HEAD_CHARACTERS - self.total])
        self.total += len(text)
        self.tail = (self.tail + text)[-TAIL_CHARACTERS:]

    def since(self, total: int) -> str:
        """The end of what was written after that many characters."""
        return self.tail[total - self.total :] if self.total > total else ""

    def close(self) -> None:
        self._keep(self._stream.feed("", is_last=True))
        if (beyond := self.total - HEAD_CHARACTERS) > TAIL_CHARACTERS:
            self._pending.append(f"\n[output is capped: {beyond - TAIL_CHARACTERS:,} characters left out here]\n")
        if beyond > 0:
            self._pending.append(self.tail[-beyond:])

    def take(self) -> str:
        """What has been written since the last call."""
        with self._lock:
            pending, self._pending = self._pending, []
        return "".join(pending).replace("\0", "\ufffd")
