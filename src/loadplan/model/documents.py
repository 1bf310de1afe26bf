"""Users' files as text, and YAML as nodes that know their line. Scalars stay text until a field gives them a type."""

import re
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from loadplan.model.errors import Mistakes, Place

MAX_FILE_BYTES = 256 * 2**20
MAX_DEPTH = 256
MAX_ALIASED_NODES = 1_000_000
QUOTE_HINT = 'Put the value in quotes, or on its own lines after "|".'


class Node(Struct, gc=False):
    """A scalar, a list or a map. A value in a map has the line of its key."""

    line: int
    value: "str | list[Node] | dict[str, Node]"
    style: str = ""  # YAML's mark for quoted and block scalars; "" if plain

    @property
    def is_null(self) -> bool:
        return not self.style and self.value in ("", "~", "null", "Null", "NULL")


def read_text(path: Path, file: str, mistakes: Mistakes) -> str | None:
    """The text of `path`, which the user knows as `file`."""
    try:
        if path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_text("utf-8-sig")
        mistakes.add(Place(file), f"the file is over the limit of {MAX_FILE_BYTES >> 20} MB. Split it.")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        mistakes.add(Place(file, line), "the file is not UTF-8 text. Save it with the UTF-8 encoding.")
    except OSError as error:
        mistakes.add(Place(file), f"cannot read the file: {error.strerror}.")
    return None


def parse_yaml(text: str, start: Place, mistakes: Mistakes) -> Node | None:
    """The one document in `text`, or None if its syntax is broken."""
    try:
        return _Composer(start, mistakes).compose(text)
    except yaml.MarkedYAMLError as error:
        line, message = _explain(error, text.split("\n"))
        mistakes.add(start.down(line), message)
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position)
        mistakes.add(start.down(line), "the line holds a control character. Remove it, and save the file as UTF-8.")
    return None


class _Composer:
    """Builds nodes from the parser's events. PyYAML's own composer drops repeated keys and has no limits."""

    def __init__(self, start: Place, mistakes: Mistakes) -> None:
        self.file, self.offset = start.file, start.line
        self.mistakes = mistakes
        self.anchors: dict[str, tuple[Node, int]] = {}
        self.size = self.aliased = 0

    def compose(self, text: str) -> Node:
        self.next_event: Any = yaml.CBaseLoader(text).get_event
        documents = []
        while type(event := self.next_event()) is not yaml.StreamEndEvent:
            if isinstance(event, yaml.NodeEvent) and not (node := self.node(event, 0)).is_null:
                documents.append(node)
        for extra in documents[1:]:
            self.mistakes.add(Place(self.file, extra.line), "a file holds one YAML document. Remove the '---' above.")
        return documents[0] if documents else Node(self.offset, {})

    def node(self, event: Any, depth: int) -> Node:
        kind, line, size = type(event), event.start_mark.line + self.offset, self.size
        self.size += 1
        if kind is yaml.AliasEvent:
            return self.alias(event, line)
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            self.mistakes.add(Place(self.file, line), f"YAML reads '{event.tag}' as a tag. {QUOTE_HINT}")
        if kind is yaml.ScalarEvent:
            node = Node(line, event.value, event.style or "")
        elif depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(note=f"nested over {MAX_DEPTH} levels deep.", problem_mark=event.start_mark)
        elif kind is yaml.MappingStartEvent:
            node = Node(line, self.entries(depth + 1))
        else:
            items = []
            while type(item := self.next_event()) is not yaml.SequenceEndEvent:
                items.append(self.node(item, depth + 1))
            node = Node(line, items)
        if event.anchor:
            self.anchors[event.anchor] = node, self.size - size
        return node

    def entries(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            key, value = self.node(event, depth), self.node(self.next_event(), depth)
            if not isinstance(key.value, str):
                self.mistakes.add(Place(self.file, key.line), f"YAML reads the brackets here as a key. {QUOTE_HINT}")
            elif key.value in entries:
                message = f"'{key.value}' is repeated: it is also on line {entries[key.value].line}. Keep one."
                self.mistakes.add(Place(self.file, key.line), message)
            else:
                value.line = key.line
                entries[key.value] = value
        if merge := entries.get("<<"):
            for source in merge.value if isinstance(merge.value, list) else [merge]:
                if isinstance(source.value, dict):
                    entries = source.value | entries
                    entries.pop("<<", None)
        return entries

    def alias(self, event: Any, line: int) -> Node:
        if event.anchor not in self.anchors:
            self.mistakes.add(Place(self.file, line), f"YAML reads '*{event.anchor}' as an alias. {QUOTE_HINT}")
            return Node(line, f"*{event.anchor}")
        node, size = self.anchors[event.anchor]
        self.size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_NODES:
            note = f"aliases expand to over {MAX_ALIASED_NODES:,} values. Use for_each or an included plan."
            raise yaml.MarkedYAMLError(note=note, problem_mark=event.start_mark)
        return Node(line, node.value, node.style)


_HINTS = [
    (r"^ *\t", "YAML does not allow tabs in indentation. Use spaces."),
    (r"[\u00a0\u2018\u2019\u201c\u201d]", "The line holds a typographic quote or space. Type a plain one."),
    (r'"[^"]*\\[^"nt\\]', 'Between double quotes "\\" starts an escape. Use single quotes.'),
    (r"[{\[,] *(\w+: +)?[^\"'{\[,]*(\$\{|\*)", 'Inside { } or [ ], a value with "${" or "*" needs quotes.'),
    (r"\w: +[^\"'{\[ ].*:( |$)", f'A value with ": " in it needs quotes. {QUOTE_HINT}'),
    (r"(\w:|^ *-) +([*@%`]|([\"']).*\3 *[^ ,}\]#]|\[.*\] *[^ ,}\]#])", f"YAML misreads its start. {QUOTE_HINT}"),
]


def _explain(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    marks = [min(mark.line, len(lines) - 1) for mark in (error.problem_mark, error.context_mark) if mark]
    if error.note:
        return marks[0], error.note
    # An unclosed bracket or quote is noticed far below where it was opened.
    unclosed = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    for line in marks if unclosed else marks[:1]:
        for pattern, hint in _HINTS:
            if re.search(pattern, lines[line][:500]):
                return line, f"this is not valid YAML ({error.problem}). {hint}"
    hint = "Check the brackets, quotes and colons." if unclosed else "Check the indentation, and the space after ':'."
    return marks[-1 if unclosed else 0], f"this is not valid YAML ({error.problem}). {hint}"
