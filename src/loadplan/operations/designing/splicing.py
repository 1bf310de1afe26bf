"""Changes a YAML text by cutting and pasting at its elements' places, so that all other lines stay as they are."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from loadplan.operations.designing.documents import Writer, bracketed, is_short, read_document, scalar
from loadplan.operations.designing.layout import Entry, Key, Layout, Span

_LONG_KEYS = ("steps", "serial", "parallel", "graph", "when", "else", "exceptions")  # new properties go above these


class SharedError(ValueError):
    """The element is written elsewhere, and only named here by an alias."""


class Cutting(NamedTuple):
    """An item as it was written, on its way to another place."""

    lines: str | None  # of an item with a dash
    column: int
    inline: str | None  # its value, if that can stand in brackets as it is
    comments: list[str]


class Splicer:
    def __init__(self, text: str, cautious: bool) -> None:
        self.text, self._cautious = text, cautious

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.text)

    @cached_property
    def writer(self) -> Writer:
        return Writer(*self.layout.indents(), self._cautious)

    def _paste(self, *changes: tuple[int, int, str]) -> None:
        """Each replaces a stretch of the text as it is now. They are in order."""
        for start, end, text in reversed(changes):
            self.text = self.text[:start] + text + self.text[end:]
        del self.layout

    def _find(self, path: Sequence[Key]) -> tuple[Span, int, Entry]:
        if len(trail := self.layout.trail(path)) < len(path):
            raise SharedError
        span, index = trail[-1]
        return span, index, span.entries[index]

    def _collection(self, path: Sequence[Key]) -> Span:
        span = self._find(path)[2].value if path else self.layout.root
        if span.kind == "alias":
            raise SharedError
        return span

    def put(self, path: Sequence[Key], value: Any) -> None:
        """In place of what is there, or as a new key."""
        if len(self.layout.trail(path)) < len(path):
            self._add(self._collection(path[:-1]), str(path[-1]), value)
            return
        span, _, entry = self._find(path)
        layout, old, is_scalar = self.layout, entry.value, not isinstance(value, dict | list)
        if span.in_brackets:
            text = scalar(value, True, old.style) if is_scalar else bracketed(value)
            self._paste((old.start, old.end, " " * (old.start == old.end) + text))
            return
        column = layout.column(entry.start)
        if span.kind == "list" and not is_scalar:
            text = self.writer.item(value, column, in_brackets=old.in_brackets)[1:]
        else:
            text = self.writer.value(value, column, old.style, as_block=old.is_block)
        first, feed, others = text.partition("\n")
        end_of_line, end = layout.line_end(entry.mark_end), layout.line_end(old.end)
        gap, comment = self.text[entry.mark_end : old.start], self.text[old.end : end]
        if end > end_of_line and (old.start > end_of_line or old.style in ("|", ">")):
            comment = "".join(re.findall(r"(?<!\s)\s+#.*", self.text[entry.mark_end : end_of_line])) or comment
        elif first and gap and not gap.strip(" "):
            first = gap + first[1:]  # values that are lined up stay so
        self._paste((entry.mark_end, end, first + comment + feed + others))

    def rename(self, path: Sequence[Key], key: str) -> None:
        entry = self._find(path)[2]
        self._paste((entry.start, entry.key_end, scalar(key, True, self.text[entry.start])))

    def _add(self, span: Span, key: str, value: Any) -> None:
        layout, entries = self.layout, span.entries
        long = (at for at, each in enumerate(entries) if each.key in _LONG_KEYS and layout.starts_line(each.start))
        index = len(entries) if key in _LONG_KEYS else next(long, len(entries))
        if span.in_brackets:
            self._into_brackets(span, index, f"{scalar(key, True)}: {bracketed(value)}")
            return
        column = layout.column(entries[0].start) if entries else 0
        at = layout.top(span, index) if index < len(entries) else layout.bottom(span, -1) if entries else span.end
        self._paste((at, at, f"{' ' * column}{self.writer.pair(key, value, column)}\n"))

    def insert(self, path: Sequence[Key], index: int, value: Any, cutting: Cutting | None = None) -> None:
        """Into the list at `path`."""
        layout, span, (owner, _, entry) = self.layout, self._collection(path), self._find(path)
        opens_up = not span.entries and owner.is_block and owner.kind == "map" and (cutting or not is_short([value]))
        if span.in_brackets and not opens_up:
            above = layout.line_start(self._outermost_in_brackets(path).start)
            indent = " " * (len(self.text) - above - len(self.text[above:].lstrip(" ")))
            self._into_brackets(span, index, (cutting and cutting.inline) or bracketed(value))
            if cutting:  # the line above is the nearest place for them
                self.text = self.text[:above] + _comment_lines(cutting, indent) + self.text[above:]
            return
        if opens_up:
            lines = self._item_lines(value, layout.column(entry.start) + self.writer.list_indent, False, cutting)
            at, start = layout.line_end(span.end) + 1, len(self.text[: span.start].rstrip(" "))
            self._paste((start, span.end, ""), (at, at, lines))
            return
        neighbour = span.entries[max(index - 1, 0)]
        lines = self._item_lines(value, layout.column(neighbour.start), neighbour.value.in_brackets, cutting)
        blank = (
            "\n"
            if len(span.entries) > 1 and self._blank_after(span, min(max(index - 1, 0), len(span.entries) - 2))
            else ""
        )
        at = layout.bottom(span, index - 1) if index else layout.top(span, 0)
        self._paste((at, at, blank + lines if index else lines + blank))

    def _outermost_in_brackets(self, path: Sequence[Key]) -> Entry | Span:
        entries = (span.entries[index] for span, index in self.layout.trail(path))
        return self.layout.root if self.layout.root.in_brackets else next(e for e in entries if e.value.in_brackets)

    def _item_lines(self, value: Any, column: int, in_brackets: bool, cutting: Cutting | None) -> str:
        indent = " " * column
        if not cutting:
            return f"{indent}{self.writer.item(value, column, in_brackets=in_brackets)}\n"
        if cutting.lines and not self._cautious:
            if column >= cutting.column:
                return re.sub("(?m)^(?=.)", " " * (column - cutting.column), cutting.lines)
            return re.sub(f"(?m)^ {{1,{cutting.column - column}}}", "", cutting.lines)
        item = f"- {cutting.inline}" if cutting.inline else self.writer.item(value, column)
        return f"{_comment_lines(cutting, indent)}{indent}{item}\n"

    def _into_brackets(self, span: Span, index: int, text: str) -> None:
        layout, entries = self.layout, span.entries
        if not entries:
            self._paste((span.end - 1, span.end - 1, text))
            return
        near = min(index, len(entries) - 1)
        start, end = entries[near].start, entries[near].value.end
        line = " " * layout.column(start) + text
        if not layout.has_own_lines(span, near):
            self._paste((start, start, f"{text}, ") if index == near else (end, end, f", {text}"))
        elif index == near:
            self._paste((at := layout.top(span, index), at, f"{line},\n"))
        elif "," in re.sub("#.*", "", self.text[end : span.end]):
            self._paste((at := layout.bottom(span, near), at, f"{line},\n"))
        else:
            self._paste((end, end, ","), (at := layout.bottom(span, near), at, f"{line}\n"))

    def _blank_after(self, span: Span, index: int) -> str:
        """The blank lines that set an entry apart from the next."""
        between = self.text[self.layout.bottom(span, index) : self.layout.top(span, index + 1)]
        return "" if between.strip() else between

    def copy(self, path: Sequence[Key], value: Any) -> Cutting:
        layout, (span, index, entry) = self.layout, self._find(path)
        own = layout.has_own_lines(span, index)
        start, end = (layout.top(span, index), layout.bottom(span, index)) if own else (entry.start, entry.value.end)
        written = self.text[entry.value.start : entry.value.end]
        fits = "\n" not in written and not entry.value.is_block and read_document(f"[{written}]") == [value]
        lines = self.text[start:end] if own and span.is_block else None
        return Cutting(lines, layout.column(entry.start), written if fits else None, layout.comments(entry, start, end))

    def remove(self, path: Sequence[Key]) -> None:
        layout, (span, index, entry) = self.layout, self._find(path)
        entries, end, is_last = span.entries, entry.value.end, index == len(span.entries) - 1
        empty = "[]" if span.kind == "list" else "{}"
        if layout.has_own_lines(span, index):
            start, end = layout.top(span, index), layout.bottom(span, index)
            if len(entries) == 1 and span.is_block and path[:-1]:
                mark = self._find(path[:-1])[2].mark_end
                self._paste((mark, mark, f" {empty}"), (start, end, ""))
                return
            before = self._blank_after(span, index - 1) if index else ""
            after = self._blank_after(span, index) if not is_last and (before or not index) else ""
            self._paste((start - len(before) * is_last, end + len(after), ""))
        elif span.is_block and is_last:  # it shares its line with a dash
            self._paste((entry.start, end, empty))
        elif span.is_block:
            self._pull_up(span)
        elif not is_last and "\n" not in self.text[end : entries[index + 1].start]:
            self._paste((entry.start, entries[index + 1].start, ""))
        elif index and "#" not in self.text[entries[index - 1].value.end : entry.start]:
            self._paste((entries[index - 1].value.end, end, ""))
        else:
            comma = re.compile(r"\s*,").match(self.text, end)
            self._paste((entry.start, comma.end() if comma else end, ""))

    def _pull_up(self, span: Span) -> None:
        """The second key takes the place of the first, after the dash. Comments between them go above."""
        layout, (first, second) = self.layout, span.entries[:2]
        line, between = layout.line_start(first.start), self.text[layout.line_end(first.value.end) : second.start]
        indent = " " * self.text[line : first.start].index("-")
        comments = "".join(f"{indent}{comment}\n" for comment in re.findall("#.*", between))
        self._paste((line, line, comments), (first.start, second.start, ""))


def _comment_lines(cutting: Cutting, indent: str) -> str:
    return "".join(f"{indent}{comment}\n" for comment in cutting.comments)
