"""Selectors: NAME, a glob, layer:NAME, keyword:NAME, and +X and X+ for what X needs and what needs X."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

from msgspec import Struct

from loadplan.model.errors import Place, some, unknown
from loadplan.model.tree import Need, Step

T = TypeVar("T")
_FILE = re.compile(r"(?:\./)?(.*\.(?:sql|sh|py|ya?ml))", re.IGNORECASE)


class Member(Struct, eq=False):
    """A child that a graph may have."""

    name: str  # as written, without the prefix of an included plan
    place: Place
    labels: tuple[str, ...]  # what a selector can match: its name, and its scenarios'
    layers: tuple[str, ...]
    keywords: tuple[str, ...]
    needs: list[tuple[str, Place]] | None  # as declared
    step: Step | None = None  # None until it is known to be in the run
    in_header: bool = False  # its needs come from a script, which other plans use too


Edges = dict[Member, dict[Member, Need]]  # each member, and those that go before it


def reach(start: Iterable[T], edges: Mapping[T, Iterable[T]]) -> dict[T, None]:
    found = dict.fromkeys(start)
    stack = list(found)
    while stack:
        for other in edges.get(stack.pop(), ()):
            if other not in found:
                found[other] = None
                stack.append(other)
    return found


def is_closure(selector: str) -> bool:
    return selector.startswith("+") or selector.endswith("+")


def is_pattern(selector: str) -> bool:
    return "*" in selector or "?" in selector or selector.lower().startswith(("layer:", "keyword:"))


def glob(pattern: str, names: Iterable[str]) -> list[str]:
    shortest = len(pattern) - pattern.count("*")  # a pattern too long for any name is slow to compile
    pattern = pattern.replace("[", "[[]")  # brackets belong to for_each names
    return [name for name in names if len(name) >= shortest and fnmatchcase(name, pattern)]


class Index:
    """Finds members by selector."""

    def __init__(self, members: Iterable[Member]) -> None:
        self._by: dict[str, dict[str, list[Member]]] = {"": {}, "layer": {}, "keyword": {}}
        for member in members:
            self.add(member)

    def add(self, member: Member) -> None:
        for kind, keys in (("", member.labels), ("layer", member.layers), ("keyword", member.keywords)):
            for key in keys:
                self._by[kind].setdefault(key.lower() if kind else key, []).append(member)

    def find(self, selector: str, edges: Edges | None = None) -> list[Member]:
        table, pattern = self._table(selector)
        keys = glob(pattern, table) if pattern not in table and is_pattern(pattern) else [pattern]
        found = dict.fromkeys(member for key in keys for member in table.get(key, ()))
        if edges is not None and is_closure(selector):
            before = {
                member: [other for other, need in needs.items() if need.blocks] for member, needs in edges.items()
            }
            after: dict[Member, list[Member]] = {}
            for member, others in before.items():
                for other in others:
                    after.setdefault(other, []).append(member)
            found = reach(found, before if selector[0] == "+" else {}) | reach(
                found, after if selector[-1] == "+" else {}
            )
        return list(found)

    def complaint(self, selector: str) -> str:
        table, pattern = self._table(selector)
        kind = next(kind for kind, each in self._by.items() if each is table)
        if not kind and any(label.startswith(f"{pattern.rstrip('/')}/") for label in table):
            return f"'{selector}' matches nothing. For all in that folder, write '{pattern.rstrip('/')}/*'."
        if not kind and (file := _FILE.fullmatch(pattern)):
            names = [m.name for members in table.values() for m in members if glob(f"*{file[1]}", [m.place.file])]
            if names:
                return f"'{selector}' matches nothing: steps go by name, not by file. Write {some(names, 10)}."
        return f"'{selector}' matches nothing: {unknown(kind or 'step or scenario', pattern, table)}"

    def _table(self, selector: str) -> tuple[dict[str, list[Member]], str]:
        pattern = selector if selector in self._by[""] else selector.removeprefix("+").removesuffix("+").strip()
        kind, colon, value = pattern.partition(":")
        if colon and kind.lower() in ("layer", "keyword"):
            return self._by[kind.lower()], value.strip().lower()
        return self._by[""], pattern
