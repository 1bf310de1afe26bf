"""Collects the uses of a script or a routine's body, and hands each statement to the function that reads it."""

from collections.abc import Callable, Mapping
from itertools import pairwise

from loadplan.sql.lineage.harmless import harmless_words
from loadplan.sql.lineage.phrases import Cursor, Name, Phrase, parse_phrases
from loadplan.sql.lineage.queries import STARTS_STATEMENT, QueryWalker
from loadplan.sql.lineage.uses import READS, ObjectAction, ObjectKind, Use, Verb, setting, unseen

# It gets the cursor after the statement's first word, and must read the statement to its end.
Handler = Callable[["Scanner", Cursor], None]
_NO_USE = Use("read", ())
# A statement with one of these first words changes the database, also if it uses no table.
_CHANGES: dict[str, ObjectAction] = {
    "CREATE": "create",
    "DROP": "drop",
    **dict.fromkeys(("ALTER", "GRANT", "REVOKE", "COMMENT", "REASSIGN", "SECURITY", "PURGE"), "alter"),
    **dict.fromkeys(("INSTALL", "UNINSTALL"), "alter"),
}


class UnknownSyntaxError(Exception):
    """A handler does not know the statement's form."""


class Scanner:
    def __init__(self, dialect: str, handlers: Mapping[str, Handler], in_body: bool = False) -> None:
        self.dialect, self.handlers, self.in_body = dialect, handlers, in_body
        self.uses: list[Use] = []
        self.queries = QueryWalker(dialect, self.uses, self.text, in_body)
        self.prepared: set[Name] = set()
        self._drops: dict[tuple[str, str], list[int]] = {}

    def nested(self, in_body: bool = False) -> "Scanner":
        """For what runs later, or elsewhere."""
        return Scanner(self.dialect, self.handlers, in_body)

    def finish(self) -> tuple[Use, ...]:
        self.queries.purposes.resolve()
        return tuple(filter(is_real, self.uses))

    def uses_of(self, expression: list[Phrase]) -> tuple[Use, ...]:
        """Of a query or an expression that runs later."""
        scanner = self.nested()
        scanner.queries.walk_expression(expression)
        return scanner.finish()

    def note(self, verb: Verb, *names: Name) -> None:
        if not names or not all(names):
            raise UnknownSyntaxError
        self.uses += [Use(verb, name) for name in names]

    def change(self, action: ObjectAction, kind: ObjectKind, name: Name, *tables: Name) -> None:
        """Of an object that holds no rows. `tables` are its own, if the statement names it, and those it refers to."""
        self.uses.append(Use("object", (action, kind, *(name or ("",))), tuple(Use("block", each) for each in tables)))

    def unseen(self, reason: str) -> None:
        self.uses.append(unseen(reason))

    def drop(self, kind: str, name: Name, use: Use) -> None:
        """Note a drop that does not count if the thing is created again."""
        self._drops.setdefault((kind, "".join(name[-1:])), []).append(len(self.uses))
        self.uses.append(use)

    def recreate(self, kind: str, name: Name) -> None:
        for at in self._drops.pop((kind, "".join(name[-1:])), ()):
            self.uses[at] = _NO_USE

    def only_mention(self, start: int) -> None:
        """What was found from `start` on is checked, but does not run."""
        for at, use in enumerate(self.uses[start:], start):
            if use.name and (use.verb in READS or use.effect):
                self.uses[at] = Use("mention", use.name)

    def text(self, sql: str) -> None:
        """SQL that is run from a string."""
        in_body, self.queries.in_body = self.queries.in_body, False
        self.statements(parse_phrases(sql, self.dialect))
        self.queries.in_body = in_body

    def statements(self, phrases: list[Phrase]) -> None:
        cursor = Cursor(phrases)
        while cursor:
            if not cursor.skip(";"):
                self.statement(cursor)

    def statement(self, cursor: Cursor) -> None:
        """Read the statement at the cursor. One that is not understood to its end is unseen."""
        first, clause = cursor.peek(), cursor.clause()
        end, known = cursor.at + len(clause), len(self.uses)
        is_query = first.kind == "group" or first.key in STARTS_STATEMENT
        words = harmless_words(clause, self.dialect) if not is_query or first.key == "UPDATE" else 0
        try:
            if not clause or words:
                cursor.rest()
            elif handler := self.handlers.get(first.key):
                cursor.take()
                handler(self, cursor)
            elif is_query:
                self.queries.walk_statement(cursor.rest())
            if cursor.at < end:
                raise UnknownSyntaxError
            if len(self.uses) == known and first.key in _CHANGES and not self._is_for_session(clause):
                subject = Cursor(clause[words:] if words else [])
                subject.skip("IF", "NOT", "EXISTS")
                self.change(_CHANGES[first.key], "other", subject.peek().name)
                if words and self.dialect == "postgresql":  # ALTER DATABASE, ROLE or SYSTEM
                    names = (after.name for word, after in pairwise(clause) if word.key in ("SET", "RESET"))
                    self.uses += [setting("change", ".".join(name)) for name in names]
        except UnknownSyntaxError:
            cursor.at = max(cursor.at, end)
            start = " ".join(phrase.text or phrase.key or "(...)" for phrase in clause[:3] if phrase.kind != "string")
            self.unseen(f"loadplan does not understand the statement that starts with '{start[:60]}'")

    def _is_for_session(self, statement: list[Phrase]) -> bool:
        keys = [phrase.key for phrase in statement[:5]]
        if self.dialect == "duckdb":
            return keys[0] == "INSTALL" or ("SECRET" in keys and "PERSISTENT" not in keys)
        return keys[1:2] in (["SESSION"], ["PREPARE"])


def is_real(use: Use) -> bool:
    """Reads with no name, such as those of CTEs, only keep a place."""
    return bool(use.name) or use.verb not in READS
