"""Where each element of a YAML text stands, and which lines and comments belong to it. Lines end in a line feed."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, Literal

import yaml
from msgspec import Struct

Key = str | int
_TO_DASH = re.compile(r"(?:\s|#.*|[&!]\S*)*+")
_TO_VALUE = re.compile(r"[ \t]*:?")
_COMMENT_LINE = re.compile(r"( *)#.*\n")
_REST_OF_ITEM = re.compile(r"[ \t]*+,?[ \t]*+(?:#.*)?\n")


class Span(Struct, gc=False):
    kind: Literal["scalar", "alias", "list", "map"]
    start: int
    end: int
    style: str = ""  # of a scalar, YAML's mark
    in_brackets: bool = False
    entries: "list[Entry]" = []

    @property
    def is_block(self) -> bool:
        return self.kind in ("list", "map") and not self.in_brackets


class Entry(Struct, gc=False):
    key: Key
    start: int  # of its key or dash; in brackets, of an item's value
    key_end: int
    mark_end: int  # after its colon or dash
    value: Span


class Layout:
    def __init__(self, text: str) -> None:
        """`text` is valid YAML, and ends with a line feed."""
        self.text = text
        lines = re.split("[\n\x85\u2028\u2029]", text)  # as the parser counts them
        self._starts = [0, *accumulate(len(line) + 1 for line in lines)]
        self._next: Any = yaml.CBaseLoader(text).get_event
        end = marker.start() if (marker := re.search(r"(?m)^\.\.\.\s", text)) else len(text)
        self.root = Span("map", end, end)  # if the text has none
        while type(event := self._next()) is not yaml.StreamEndEvent:
            if isinstance(event, yaml.NodeEvent) and (span := self._span(event)).kind == "map":
                self.root = span

    def _at(self, mark: Any) -> int:
        return int(self._starts[mark.line] + mark.column)

    def _span(self, event: Any) -> Span:
        text, kind, start, end = self.text, type(event), self._at(event.start_mark), self._at(event.end_mark)
        if kind is yaml.AliasEvent:
            return Span("alias", start, end)
        if kind is yaml.ScalarEvent:
            if event.style in ("|", ">"):  # the parser counts the blank lines after it
                keeps_them = event.value.endswith("\n\n")
                end = text.rindex("\n", 0, end) if keeps_them else self.line_end(start + len(text[start:end].rstrip()))
            return Span("scalar", start, end, event.style or "")
        span = Span("map" if kind is yaml.MappingStartEvent else "list", start, start, "", bool(event.flow_style), [])
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            first = self._span(event)
            if span.kind == "map":
                key, mark_end = getattr(event, "value", ""), _skip(_TO_VALUE, text, first.end)
                entry = Entry(key, first.start, first.end, mark_end, self._span(self._next()))
            else:
                at = first.start if span.in_brackets else _skip(_TO_DASH, text, span.end)
                entry = Entry(len(span.entries), at, at, at + span.is_block, first)
            span.entries.append(entry)
            span.end = entry.value.end
        if span.in_brackets:
            span.end = self._at(event.end_mark)
        return span

    def trail(self, path: Sequence[Key]) -> list[tuple[Span, int]]:
        """Each collection on the way, and the place of the next key in it, as far as they are written there."""
        found, span = [], self.root
        for key in path:
            index = next((index for index, entry in enumerate(span.entries) if entry.key == key), None)
            if index is None:
                break
            found.append((span, index))
            span = span.entries[index].value
        return found

    def walk(self, span: Span, path: tuple[Key, ...] = ()) -> Iterator[tuple[tuple[Key, ...], Entry]]:
        for entry in span.entries:
            yield (*path, entry.key), entry
            yield from self.walk(entry.value, (*path, entry.key))

    def line_start(self, at: int) -> int:
        return self.text.rfind("\n", 0, at) + 1

    def line_end(self, at: int) -> int:
        return self.text.index("\n", at)

    def column(self, at: int) -> int:
        return at - self.line_start(at)

    def starts_line(self, at: int) -> bool:
        return not self.text[self.line_start(at) : at].strip()

    def has_own_lines(self, span: Span, index: int) -> bool:
        entry = span.entries[index]
        return self.starts_line(entry.start) and bool(span.is_block or _REST_OF_ITEM.match(self.text, entry.value.end))

    def top(self, span: Span, index: int) -> int:
        """Where its lines begin, with the comments right above it. Those at the top of the file are the file's."""
        start = span.entries[index].start
        at, floor = self.line_start(start), self.bottom(span, index - 1) if index else 0
        while at > floor and (index or span is not self.root):
            above = self.line_start(at - 1)
            if not (comment := _COMMENT_LINE.match(self.text, above)) or len(comment[1]) < self.column(start):
                break
            at = above
        return at

    def bottom(self, span: Span, index: int) -> int:
        """Where its lines end, with the comments right below it that are indented further."""
        entry = span.entries[index]
        at = self.line_end(entry.value.end) + 1
        while (comment := _COMMENT_LINE.match(self.text, at)) and len(comment[1]) > self.column(entry.start):
            at = comment.end()
        return at

    def comments(self, entry: Entry, start: int, end: int) -> list[str]:
        """Those in that stretch around the entry."""
        between = []
        for each in (entry, *(inner for _, inner in self.walk(entry.value))):
            between.append(self.text[start : each.start])
            start = each.key_end
            if (value := each.value).kind == "scalar":
                between.append(
                    self.text[start : self.line_end(value.start) if value.style in ("|", ">") else value.start]
                )
                start = value.end
        return re.findall("#.*", "\n".join([*between, self.text[start:end]]))

    def indents(self) -> tuple[int, int]:
        """How far this text indents a map, and a list, under a key."""
        found: dict[str, int] = {}
        for _, entry in self.walk(self.root):
            if isinstance(entry.key, str) and entry.value.is_block:
                found.setdefault(entry.value.kind, self.column(entry.value.entries[0].start) - self.column(entry.start))
        return found.get("map") or found.get("list") or 2, found.get("list", found.get("map", 2))


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
