"""Finds secrets in text: whole or cut short, however they are quoted."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from loadplan.model.unquoted import FILLER, QUOTING, Unquoted, readings

Span = tuple[int, int]

# The least length at which a part of a secret is recognized:
BESIDE_ELLIPSIS = 4  # its start or its end, where a tool shows that it has cut
MIXED = 8  # letters beside digits, or capitals inside a word, which ordinary words lack
ANY = 20

_MIX = re.compile(r"(?=[^\W\d_]\d|\d[^\W\d_]|[a-z][A-Z])")
_PLAIN_WORD = re.compile(r"[a-z]{1,10}")
_LOWER = re.compile(r"[a-z]+")
_SPACE_IN_LINE = re.compile(r"\S +\S")
_OPEN_ESCAPE = re.compile(r"[%\\&\x1b](?=\S{0,24}$)")
_ELLIPSES = ("...", "\u2026")
_GRAM = 4  # bytes


class _Secret(NamedTuple):
    core: str
    has_quoting: bool  # between its first and last character
    has_spaces: bool


class _Probe(NamedTuple):
    """Text to search for: a secret's `core[start:end]`, perhaps with an ellipsis."""

    text: str
    secret: _Secret
    start: int
    end: int
    lead: int = 0  # the length of an ellipsis in front

    @property
    def is_whole(self) -> bool:
        return self.text == self.secret.core


class SecretIndex:
    """It never changes, so threads may share it.

    A search reads the text as 4-byte words, and tries only the probes that hold one of them. So its time hardly
    depends on how many secrets there are, or how long.
    """

    def __init__(self, values: Iterable[str]) -> None:
        self._literals: list[str] = []  # those that begin or end with quoting, which their cores lack
        self._short: list[_Probe] = []  # which may hold no aligned word of the text
        self._by_gram: defaultdict[int, list[_Probe]] = defaultdict(list)
        secrets = set()
        for value in values:
            inner = value.strip(QUOTING)
            if inner != value:
                self._literals.append(value)
            for each in readings(inner):
                if each.core and (inner == value or len(each.core) >= BESIDE_ELLIPSIS):
                    has_quoting = len(each.text.replace(FILLER, "").strip(QUOTING)) > len(each.core)
                    secrets.add(_Secret(each.core, has_quoting, " " in each.text or "+" in each.text))
        self._cores = FILLER.join(secret.core for secret in secrets)
        for secret in secrets:
            for probe in {probe.text: probe for probe in reversed(list(_probes(secret)))}.values():
                if len(probe.text) < 2 * _GRAM - 1:
                    self._short.append(probe)
                else:
                    for offset in range(_GRAM):
                        self._by_gram[_grams(probe.text[offset : offset + _GRAM])[0]].append(probe)
        self._known_grams = frozenset(self._by_gram)

    def spans(self, text: str, *, whole_only: bool = False) -> Iterator[Span]:
        """In any order. They may overlap."""
        for literal in self._literals:
            yield from ((at, at + len(literal)) for at in _occurrences(literal, text))
        for reading in readings(text):
            grams = self._known_grams.intersection(_grams(reading.core))
            probes = {*self._short, *(probe for gram in grams for probe in self._by_gram[gram])}
            found = bytearray(len(reading.core))
            for probe in sorted(probes, key=lambda probe: (not probe.is_whole, probe)):
                if whole_only and not probe.is_whole:
                    break
                length = probe.end - probe.start
                for at in _occurrences(probe.text, reading.core):
                    at += probe.lead
                    if found.find(0, at, at + length) >= 0 and (match := _match(probe, reading, at)):
                        found[match[0] : match[1]] = b"\1" * (match[1] - match[0])
                        yield reading.span(*match)

    def undecided_from(self, text: str) -> int:
        """Where the end of `text` begins that more text could turn into a secret."""
        if text.endswith("\n"):  # a finished line is shown at once, unless it ends like a wrapped secret
            return min(self._part_at_end(reading, wrapped=True) for reading in readings(text))
        # The last characters may be half of an escape or of an ellipsis.
        ends = {len(text), len(text.rstrip(".")), *(each.start() for each in _OPEN_ESCAPE.finditer(text))}
        return min(self._part_at_end(reading, wrapped=False) for end in ends for reading in readings(text[:end]))

    def _part_at_end(self, reading: Unquoted, wrapped: bool) -> int:
        core, start = reading.core, len(reading.core)
        while start and core[start - 1 :] in self._cores:
            start -= 1
        part = core[start:]
        if not part or (wrapped and not (BESIDE_ELLIPSIS <= len(part) < MIXED and _MIX.search(part))):
            return len(reading.text)
        return reading.span(start, len(core))[0]


def _probes(secret: _Secret) -> Iterator[_Probe]:
    core, size = secret.core, len(secret.core)
    yield _Probe(core, secret, 0, size)
    for start in range(size):
        end = start + (MIXED if _MIX.search(core[start : start + MIXED]) else ANY)
        if end <= size:
            yield _Probe(core[start:end], secret, start, end)
    for length in range(BESIDE_ELLIPSIS, min(size, ANY)):
        for ellipsis in _ELLIPSES:
            yield _Probe(core[:length] + ellipsis, secret, 0, length)
            yield _Probe(ellipsis + core[-length:], secret, size - length, size, len(ellipsis))


def _match(probe: _Probe, reading: Unquoted, at: int) -> Span | None:
    """All of the secret that stands around a probe, as a span of `reading.core`. None if it is there by chance."""
    secret, text, core = probe.secret, reading.text, reading.core
    start, end = at, at + probe.end - probe.start
    first, last = reading.span(start, end)
    written = text[first:last].replace(FILLER, "")
    if not secret.has_spaces and _SPACE_IN_LINE.search(written):
        return None
    if probe.is_whole:
        if len(secret.core) < MIXED and (written != secret.core) != secret.has_quoting:
            return None
        return None if _PLAIN_WORD.fullmatch(written) and _is_in_longer_word(text, first, last) else (start, end)
    if len(probe.text) > end - start:  # beside an ellipsis
        is_prose = written.isalpha() and not _MIX.search(written) and text[first - 1 : first] in ("", " ", "\n")
        return None if is_prose else (start, end)
    shift = probe.start - start
    while start > max(0, -shift) and core[start - 1] == secret.core[start - 1 + shift]:
        start -= 1
    while end < min(len(core), len(secret.core) - shift) and core[end] == secret.core[end + shift]:
        end += 1
    if end - start >= ANY or len(_MIX.findall(core[start:end])) > 2:
        return start, end
    # A word that differs from the secret is another word, such as warehouse2026 beside warehouse2027.
    first, last = reading.span(start, end)
    starts_otherwise = start + shift > 0 and first > 0 and text[first - 1 : first + 3].isalnum()
    ends_otherwise = end + shift < len(secret.core) and last < len(text) and text[last - 3 : last + 1].isalnum()
    return None if starts_otherwise or ends_otherwise else (start, end)


def _is_in_longer_word(text: str, first: int, last: int) -> bool:
    """One letter in front may be an option, as in `mysql -psecret`."""
    word, before = text[first:last], text[max(0, first - 2) : first]
    if text.startswith(word[0], last) or before.endswith(word[-1]):  # it may be repeated
        return False
    return bool(_LOWER.match(text, last, last + 1) or (len(before) == 2 and _LOWER.fullmatch(before)))


def _grams(text: str) -> memoryview:
    return memoryview(text.encode("ascii", "replace"))[: len(text) // _GRAM * _GRAM].cast("I")


def _occurrences(part: str, text: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + len(part))
