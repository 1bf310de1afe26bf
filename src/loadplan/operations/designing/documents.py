"""A plan as plain data, and plain data as YAML that our reader takes for the same."""

import re
from typing import Any

from msgspec import Struct

from loadplan.model.composing import parse_yaml
from loadplan.model.documents import Node
from loadplan.model.errors import Mistakes, Place

SHORT = 80  # characters of a value that go on one line


def read_document(text: str, file: str = "", mistakes: Mistakes | None = None) -> Any:
    """None if it is not YAML."""
    node = parse_yaml(text, Place(file), mistakes or Mistakes())
    return plain(node) if node else None


def plain(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: plain(each) for key, each in node.value.items()}
    if isinstance(node.value, list):
        return list(map(plain, node.value))
    return None if node.is_null else node.value


def scalar(value: str | None, in_brackets: bool, style: str = "") -> str:
    """On one line, in the quotes of `style` if it can be, and else in none if it can be."""
    if value is None:
        return "null"
    if style == '"' or not value.isprintable():
        return '"' + "".join(_escaped(each) for each in value) + '"'
    # Data is read more strictly than other text, so `default` stands for any key.
    probe, mistakes = f"{{default: {value}}}" if in_brackets else f"default: {value}", Mistakes()
    if style != "'" and read_document(probe, "", mistakes) == {"default": value} and not mistakes.found:
        return value
    return "'" + value.replace("'", "''") + "'"


def _escaped(character: str) -> str:
    if character == '"':
        return '\\"'
    return character if character.isprintable() and character != "\\" else character.encode("unicode_escape").decode()


def bracketed(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{scalar(key, True)}: {bracketed(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(bracketed, value))}]" if isinstance(value, list) else scalar(value, True)


def is_short(value: Any) -> bool:
    """Whether it reads well in brackets. Lists of steps do not."""
    text = bracketed(value)
    return not value or (len(text) <= SHORT and "\\n" not in text and not re.search(r"(?:\[|, )\{", text))


class Writer(Struct):
    """Writes values outside brackets. What it returns has no line feed at its end."""

    map_indent: int
    list_indent: int
    cautious: bool  # text of several lines goes in quotes, where no line near it can become part of it

    def value(self, value: Any, column: int, style: str = "", *, as_block: bool = False) -> str:
        """What follows the colon of a key at `column`."""
        if isinstance(value, dict | list):
            if not value or (is_short(value) and not as_block):
                return f" {bracketed(value)}"
            column += self.map_indent if isinstance(value, dict) else self.list_indent
            return f"\n{' ' * column}{self._block(value, column)}"
        lines = (value or "").removesuffix("\n").split("\n")
        is_literal = value and ("\n" in value or style in ("|", ">")) and value[0] not in " \t\n" and lines[-1].strip()
        if is_literal and not self.cautious and "".join(lines).replace("\t", "").isprintable():
            body = "".join(f"\n{' ' * (column + self.map_indent) if line else ''}{line}" for line in lines)
            return (" |" if value.endswith("\n") else " |-") + body
        return f" {scalar(value, False, style)}"

    def pair(self, key: str, value: Any, column: int) -> str:
        return f"{scalar(key, True)}:{self.value(value, column, as_block=not column and isinstance(value, dict))}"

    def item(self, value: Any, column: int, *, in_brackets: bool = False) -> str:
        if isinstance(value, dict) and value and not (in_brackets and is_short(value)):
            return f"- {self._block(value, column + 2)}"
        return f"- {bracketed(value)}" if isinstance(value, dict | list) else f"-{self.value(value, column)}"

    def _block(self, value: dict[str, Any] | list[Any], column: int) -> str:
        if isinstance(value, dict):
            return f"\n{' ' * column}".join(self.pair(key, each, column) for key, each in value.items())
        return f"\n{' ' * column}".join(self.item(each, column) for each in value)
