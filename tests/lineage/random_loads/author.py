"""Writes a load's files, and changes them as its author would on reading loadplan's messages."""

import re
from typing import NamedTuple

_OFFER = re.compile(
    r"^\s*(?:To run (?P<first>.+?) before (?P<then>.+?)(?:, (?:so that|if) .*?)?: )?.*?"
    r"(?:Add the line '(?P<line>.*)' at the top of|Change its needs to '(?P<needs>.*)' in) \w+/(?P<name>\w+)\.sql",
    re.M,
)
_WRITES = re.compile(r"Give it '(?P<line>writes: .*)' in \w+/(?P<name>\w+)\.sql")
_NEEDS = re.compile(r"needs: \[(.*?)\]")


class Offer(NamedTuple):
    name: str  # of the script to change
    line: str | None
    needs: str | None  # to replace those that it has
    pairs: set  # the order that it stands for


class Author:
    def __init__(self, load, folder, required, priorities):
        """`required` has the pairs of names whose order matters."""
        self.load, self.folder, self.required = load, folder, required
        self.scripts = {script.name: script for script in load.scripts}
        self.declarations = {script.name: script.declaration for script in load.scripts}
        self.folder.mkdir(parents=True)
        for script in load.scripts:
            header = [f"priority: {priorities[script.name]}"]
            if script.needs:
                header.append(f"needs: [{', '.join(each.name for each in script.needs)}]")
            if script.readers:
                header.append(f"readers: {script.readers}")
            header += self._declaration(script, script.declaration)
            body = "".join(f"{statement};\n" for statement in script.statements)
            for table in script.variables:
                body = re.sub(rf"\b{table}\b", f"${{{table}:name}}", body)
            self._path(script.name).write_text("".join(map(_header_line, header)) + body)

    def _declaration(self, script, kind):
        if kind in (None, "missing"):
            return []
        others = [table.name for table in self.load.tables if table.name not in script.reads | script.writes]
        reads = {"nothing": [], "no reads": [], "other reads": others[:1]}.get(kind, script.reads)
        writes = [] if kind in ("nothing", "no writes") else script.writes
        entries = [f"reads: [{', '.join(sorted(reads))}], writes: [{', '.join(sorted(writes))}]"]
        if script.is_clean_up and writes and kind != "no readers" and not script.readers:
            entries.append("readers: before")
        return entries

    def declare(self, name):
        """Give a dynamic script the right declaration."""
        text = re.sub(r"-- loadplan: \{reads: .*\n", "", self._path(name).read_text())
        entries = self._declaration(self.scripts[name], "right")
        entries = [entry for entry in entries if not (entry.startswith("readers:") and "{readers:" in text)]
        self._path(name).write_text("".join(map(_header_line, entries)) + text)
        self.declarations[name] = "right"

    def answer(self, messages):
        """Paste a line from each message, but one to a file. Returns the messages with no line that agrees."""
        changed, unanswered = set(), []
        for message in messages:
            unseen = re.search(r"cannot tell which tables (\w+) uses", message)
            if unseen and self.declarations[unseen[1]] == "missing":
                self.declare(unseen[1])
                changed.add(unseen[1])
            elif lines := list(_WRITES.finditer(message)):
                for each in lines:
                    path = self._path(each["name"])
                    path.write_text(re.sub(r"writes: \[.*?\]", each["line"], path.read_text()))
            elif not (offer := self._choose(message)):
                unanswered.append(message)
            elif offer.name not in changed:
                self._paste(offer)
                changed.add(offer.name)
        return unanswered

    def _choose(self, message):
        """The first line that keeps the author's order, or else one that only moves scripts that commute."""
        offers, names = [offer for offer in _offers(message) if offer.pairs], list(self.scripts)
        keeping = [each for each in offers if all(names.index(a) < names.index(b) for a, b in each.pairs)]
        harmless = [each for each in offers if not any((b, a) in self.required for a, b in each.pairs)]
        return next(iter(keeping + harmless), None)

    def _paste(self, offer):
        text = self._path(offer.name).read_text()
        self._path(offer.name).write_text(f"{offer.line}\n{text}" if offer.line else _NEEDS.sub(offer.needs, text))

    def _path(self, name):
        return self.folder / f"{name}.sql"

    def listing(self):
        """The files as they are now, in the author's order."""
        return "\n".join(f"-- {name}.sql\n{self._path(name).read_text()}" for name in self.scripts)


def _header_line(entries):
    return f"-- loadplan: {{{entries}}}\n"


def _offers(message):
    for found in _OFFER.finditer(message):
        if needs := _NEEDS.search(found["line"] or found["needs"]):
            pairs = {(first, found["name"]) for first in needs[1].split(", ")}
        else:
            pairs = {(first, then) for first in _names(found["first"]) for then in _names(found["then"])}
        yield Offer(found["name"], found["line"], found["needs"], pairs)


def _names(text):
    return re.findall(r"\w+_\w+", text or "")
