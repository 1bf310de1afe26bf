"""YAML as nodes that know their line. It is imported on first use, since a plain folder of SQL has no YAML."""

import re
from typing import Any

import yaml
from msgspec import Struct

from loadplan.model.documents import Node
from loadplan.model.errors import Mistakes, Place
from loadplan.model.misreads import NON_BREAKING, QUOTE_HINT, misread_scalar, misread_tag

MAX_DEPTH = 256
MAX_ALIASED_NODES = 1_000_000


def parse_yaml(text: str, start: Place, mistakes: Mistakes) -> Node | None:
    """The one document in `text`, or None if its syntax is broken."""
    try:
        return _Composer(text, start, mistakes).compose()
    except yaml.MarkedYAMLError as error:
        line, message = _explain(error, text.split("\n"))
        mistakes.add(start.down(line), message)
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position)
        mistakes.add(start.down(line), "the line holds a control character. Remove it, and save the file as UTF-8.")
    return None


class _Anchor(Struct):
    node: Node
    size: int
    height: int
    used: bool = False


class _Composer:
    """Builds nodes from the parser's events. PyYAML's own composer drops repeated keys and has no limits."""

    def __init__(self, text: str, start: Place, mistakes: Mistakes) -> None:
        self.file, self.offset, self.mistakes = start.file, start.line, mistakes
        self.next_event: Any = yaml.CBaseLoader(text).get_event
        self.lines = re.split("[\n\x85\u2028\u2029]", text)  # as the parser counts them
        self.anchors: dict[str, _Anchor] = {}
        self.size = self.aliased = self.deepest = 0

    def compose(self) -> Node:
        documents = []
        while type(event := self.next_event()) is not yaml.StreamEndEvent:
            if isinstance(event, yaml.NodeEvent) and not (node := self.node(event, 0)).is_null:
                documents.append(node)
        for extra in documents[1:]:
            self.flag(extra, "a file holds one YAML document. Remove the '---' above.")
        for anchor in self.anchors.values():
            if not anchor.used and isinstance(anchor.node.value, str):
                self.flag(anchor.node, f"YAML reads the '&' here as an anchor, and drops the word. {QUOTE_HINT}")
        return documents[0] if documents else Node(self.offset, {})

    def flag(self, node: Node, message: str | None) -> None:
        if message and not node.flawed:
            self.mistakes.add(Place(self.file, node.line), message)
            node.flawed = True

    def node(self, event: Any, depth: int, keys: tuple[str, str] | None = ("", "")) -> Node:
        """`keys` are the two nearest above a value; a key itself has None."""
        kind, line, size, deepest = type(event), event.start_mark.line + self.offset, self.size, self.deepest
        self.size += 1
        if kind is yaml.AliasEvent:
            return self.alias(event, line, depth)
        self.deepest = depth
        if kind is yaml.ScalarEvent:
            node = Node(line, event.value, event.style or ("'" if event.tag == "tag:yaml.org,2002:str" else ""))
            self.flag(node, keys and misread_scalar(event, keys, self.lines))
        elif depth >= MAX_DEPTH:
            raise _over_limit(event, _TOO_DEEP)
        elif kind is yaml.MappingStartEvent:
            node = Node(line, "")
            self.fill_map(node, bool(keys and event.flow_style), depth + 1, keys[1] if keys else "")
        else:
            items = []
            while type(item := self.next_event()) is not yaml.SequenceEndEvent:
                items.append(self.node(item, depth + 1, keys))
            node = Node(line, items)
        if event.tag:
            self.flag(node, misread_tag(event.tag))
        if event.anchor:
            self.anchors[event.anchor] = _Anchor(node, self.size - size, self.deepest - depth)
        self.deepest = max(self.deepest, deepest)
        return node

    def fill_map(self, node: Node, in_braces: bool, depth: int, outer_key: str) -> None:
        entries: dict[str, Node] = {}
        previous = None
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            key = self.node(event, depth, None)
            value = self.node(self.next_event(), depth, (outer_key, key.value if isinstance(key.value, str) else ""))
            if not isinstance(key.value, str):
                self.flag(node, f"YAML reads the brackets here as a key. {QUOTE_HINT}")
            elif in_braces and value.is_blank and not self.has_colon(event):
                self.stray_word(key, previous or node)
            elif key.value in entries:
                self.flag(key, f"'{key.value}' is repeated: it is also on line {entries[key.value].line}. Keep one.")
            else:
                value.line = key.line
                entries[key.value] = previous = value
        if merge := entries.get("<<"):
            sources = merge.value if isinstance(merge.value, list) else [merge]
            if maps := [source.value for source in reversed(sources) if isinstance(source.value, dict)]:
                entries = {key: value for each in (*maps, entries) for key, value in each.items() if key != "<<"}
        node.value = entries

    def has_colon(self, key_event: Any) -> bool:
        line: int = key_event.end_mark.line
        column: int = key_event.end_mark.column
        return self.lines[line][column : column + 100].lstrip().startswith(":")

    def stray_word(self, key: Node, before: Node) -> None:
        """The word is not shown, as it may be the end of a password."""
        if re.match(r"\w+[:=]", str(key.value)):
            self.flag(before, "inside { }, write 'key: value', with a space after the colon.")
        else:
            self.flag(before, "inside { }, a comma ends a value, and each item is 'key: value'. Put it in quotes.")

    def alias(self, event: Any, line: int, depth: int) -> Node:
        if not (anchor := self.anchors.get(event.anchor)):
            self.flag(node := Node(line, "*"), f"YAML reads the '*' here as an alias. {QUOTE_HINT}")
            return node
        anchor.used = True
        self.size += anchor.size
        self.aliased += anchor.size
        self.deepest = max(self.deepest, depth + anchor.height)
        if self.aliased > MAX_ALIASED_NODES:
            raise _over_limit(event, _TOO_MANY_ALIASED)
        if depth + anchor.height > MAX_DEPTH:
            raise _over_limit(event, _TOO_DEEP)
        return Node(line, anchor.node.value, anchor.node.style, anchor.node.flawed)


_TOO_DEEP = f"lists and maps are nested over {MAX_DEPTH} levels deep. Flatten them."
_TOO_MANY_ALIASED = f"aliases expand to over {MAX_ALIASED_NODES:,} values. Use for_each or an included plan."


def _over_limit(event: Any, note: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(note=note, problem_mark=event.start_mark)


_HINTS = [
    (r"^```", "Remove the ``` lines around the text."),
    (r"^ *\t", "YAML does not allow tabs in indentation. Use spaces."),
    (r"[\u00a0\u2018\u2019\u201c\u201d]", "The line holds a typographic quote or space. Type a plain one."),
    (r'"[^"]*\\[^"nt\\]', 'Between double quotes "\\" starts an escape. Use single quotes.'),
    (r"[{\[,] *(\w+: +)?[^\"'{\[,]*(\$\{|\*)", 'Inside { } or [ ], a value with "${" or "*" needs quotes.'),
    (r"\w: +[^\"'{\[ ].*:( |$)", f'A value with ": " in it needs quotes. {QUOTE_HINT}'),
    (
        r"(\w:|^ *-) +([*@%`&!,]|[>|][-+0-9]* *[^-+0-9 #]|\{.*\} *[^ ,}\]#]|([\"']).*\3 *[^ ,}\]#]|\[.*\] *[^ ,}\]#])",
        f"YAML misreads its start. {QUOTE_HINT}",
    ),
]


def _explain(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    marks = [min(mark.line, len(lines) - 1) for mark in (error.problem_mark, error.context_mark) if mark]
    if error.note:
        return marks[0], error.note
    for line, text in enumerate(lines[: marks[0]]):  # its key reads as text, which only breaks a later line
        if re.match(r"[ -]*\w+:\xa0", text):
            return line, NON_BREAKING
    # An unclosed bracket or quote is noticed far below where it was opened.
    unclosed = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    for line in marks if unclosed else marks[:1]:
        for pattern, hint in _HINTS:
            if re.search(pattern, lines[line][:500]):
                return line, f"this is not valid YAML ({error.problem}). {hint}"
    hint = "Check the brackets, quotes and colons." if unclosed else "Check the indentation, and the space after ':'."
    return marks[-1 if unclosed else 0], f"this is not valid YAML ({error.problem}). {hint}"
