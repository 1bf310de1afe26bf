"""Keeps passwords and secret values out of everything that is stored or shown."""

import threading
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from loadplan.model.secret_index import SecretIndex, Span

MASK = "***"
DISTINCT = 8  # shorter passwords, such as "etl", turn up in ordinary values by chance
BLOCK = 65_536  # characters that are searched at a time, which bounds the memory
CONTEXT = 256  # characters that are enough to recognize any part of a secret, with its escapes


class _Known:
    """Its indexes are built on first use."""

    def __init__(self, values: frozenset[str]) -> None:
        self.values = values

    @cached_property
    def all(self) -> "SecretIndex":
        return self._index(0)

    @cached_property
    def distinct(self) -> "SecretIndex":
        return self._index(DISTINCT)

    def _index(self, least: int) -> "SecretIndex":
        from loadplan.model.secret_index import SecretIndex

        return SecretIndex(value for value in self.values if len(value) >= least)


class Secrets:
    """Threads may share it."""

    def __init__(self, values: Iterable[str | None] = ()) -> None:
        self._known, self._lock = _Known(frozenset()), threading.Lock()
        for value in values:
            self.add(value)

    def add(self, value: str | None) -> None:
        if not value or value in self._known.values:
            return
        # Messages are cut at line ends, so each line of a key file must be known by itself.
        lines = [line for line in map(str.strip, value.splitlines()) if len(line) >= DISTINCT]
        with self._lock:
            self._known = _Known(self._known.values | {value.strip() or value, *lines})

    def holds_any(self, text: str) -> bool:
        """Whether a whole secret is in it. Short ones do not count."""
        return bool(self._known.values) and any(self._known.distinct.spans(text, whole_only=True))

    def mask(self, text: str) -> str:
        return _masked(text, self.spans(text), 0, len(text), is_masking=False)

    def spans(self, text: str) -> "list[Span]":
        """What is to be masked: in order, and with a gap between any two."""
        known, merged = self._known, list[tuple[int, int]]()
        found = (
            (offset + start, offset + end)
            for offset in range(0, len(text) if known.values else 0, BLOCK)
            for start, end in known.all.spans(text[offset : offset + BLOCK + CONTEXT])
        )
        for start, end in sorted(found):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def undecided(self, text: str) -> int:
        """How many of its last characters more text could turn into a secret."""
        end = text[-CONTEXT:]
        return len(end) - self._known.all.undecided_from(end) if self._known.values else 0


class MaskedStream:
    """Masks text that arrives in pieces, which may end inside a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._passed = self._held = ""  # unmasked: the end of what has been passed on, and what has not
        self._is_masking = False  # what has been passed on ends in a mask

    def feed(self, piece: str, *, is_last: bool = False) -> str:
        """The masked text that is now safe to pass on."""
        text, start = self._passed + self._held + piece, len(self._passed)
        end = len(text) if is_last else max(start, len(text) - self._secrets.undecided(text))
        spans = self._secrets.spans(text) if end > start else []
        masked = _masked(text, spans, start, end, self._is_masking)
        if end > start:
            self._is_masking = any(first < end <= last for first, last in spans)
        self._passed, self._held = text[max(0, end - CONTEXT) : end], text[end:]
        return masked


def _masked(text: str, spans: "list[Span]", start: int, end: int, is_masking: bool) -> str:
    """Of `text[start:end]`. If `is_masking`, a span at its start continues a mask that has been written."""
    parts, at = list[str](), start
    for first, last in spans:
        if last > start and first < end:
            if not (is_masking and first <= start):
                parts += text[at:first], MASK
            at = last
    return "".join([*parts, text[at:end]])
