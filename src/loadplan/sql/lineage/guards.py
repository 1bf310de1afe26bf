"""Finds the conditions in procedural code that may skip its work, such as a test for a row in a log."""

from collections.abc import Iterator

from loadplan.sql.lineage.phrases import Cursor, Phrase
from loadplan.sql.lineage.purposes import Purposes
from loadplan.sql.lineage.selects import Local

_MESSAGES = {"DEBUG", "LOG", "INFO", "NOTICE", "WARNING"}
_LEAVES_BRANCH = {"IF", "ELSE", "ELSIF", "ELSEIF", "END", "RETURN", "EXIT", "CONTINUE", "LEAVE", "ITERATE", "GOTO"}
_WORKS = {"INSERT", "REPLACE", "MERGE", "UPDATE", "DELETE", "WITH", "CREATE", "COPY", "CALL", "PERFORM", "EXECUTE"}


class Guards:
    """Of one body."""

    def __init__(self, purposes: Purposes) -> None:
        self.purposes = purposes
        self._pending: list[Local] = []  # what conditions have tested, with no work after them so far
        self._guards: list[Local] = []
        self._used: set[str] = set()  # the names in statements that may store or return a value

    def condition(self, phrases: list[Phrase], span: range, branch: Cursor) -> None:
        if _only_reports(branch) or (_holds_with_rows(phrases) and _only_works(branch)):
            return
        variables = self.purposes.variables
        own = Local()
        self.purposes.fill(own, span)
        self._pending += [own, *(variables[name].inputs[-1] for name in _names(phrases) if name in variables)]

    def statement(self, phrases: list[Phrase], span: range) -> None:
        key = phrases[0].key if phrases else ""
        if key in ("EXIT", "CONTINUE"):
            self.condition(phrases, span, Cursor([]))
        if key in _WORKS:
            self._guards += self._pending
            self._pending.clear()
        if key in _WORKS or key == "RETURN" or _assigns(Cursor(phrases)):
            self._used.update(_names(phrases[1:]))
        if key in ("SELECT", "PERFORM"):  # they set FOUND
            if self.purposes.last_value and any(phrase.key == "INTO" for phrase in phrases):
                self.purposes.variables.setdefault("found", Local()).inputs.append(self.purposes.last_value)
            else:
                self.purposes.assign(["found"], span, [])

    def finish(self) -> None:
        """A value that is also stored is a lookup, and to test it is to supply a default."""
        seen = set(self._guards)
        for value in self._guards:
            if value.is_count or self._used.isdisjoint(value.names):
                self.purposes.guards.add(value)
                earlier = {each for variable in value.inputs for each in variable.inputs[-1:]} - seen
                self._guards += earlier
                seen |= earlier


def _names(phrases: list[Phrase]) -> Iterator[str]:
    for phrase in phrases:
        yield from phrase.name[:1]
        yield from _names(phrase.inner)


def _assigns(cursor: Cursor) -> bool:
    return cursor.peek().key == "SET" or cursor.peek(1).key in (":", "=")


def _only_reports(branch: Cursor) -> bool:
    """An error skips nothing unnoticed, and a lone message skips nothing."""
    if branch.peek().key == "RAISE" and branch.peek(1).key in _MESSAGES:
        return branch.peek(len(branch.clause()) + 1).key == "END"
    return branch.peek().key in ("RAISE", "SIGNAL")


def _holds_with_rows(condition: list[Phrase]) -> bool:
    keys = [phrase.key for phrase in condition]
    return keys in (["IF", "EXISTS", ""], ["IF", "FOUND"]) or (keys[:1] == ["IF"] and keys[2:] == [">", "0"])


def _only_works(branch: Cursor) -> bool:
    """Whether the IF has no other branch, and this one neither jumps nor sets a flag."""
    while branch and branch.peek().key not in _LEAVES_BRANCH:
        if branch.peek(-1).key in (";", "THEN") and _assigns(branch):
            return False
        branch.take()
    return branch.follows("END", "IF")
