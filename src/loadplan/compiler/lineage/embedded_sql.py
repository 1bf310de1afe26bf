"""What dynamic SQL, or the SQL in a shell or Python step's strings, shows of the tables that the step declares."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Key, Namespace, Site
from loadplan.compiler.lineage.string_literals import COMPUTED, python_strings, shell_strings
from loadplan.compiler.lineage.tracer import Tracer
from loadplan.scenarios.program import Program
from loadplan.sql.lineage.uses import READS, Use

_ADDS_NO_ROWS = frozenset({"empty", "delete", "drop", "change"})
# Functions and commands that fill a table without SQL
_LOADER = re.compile(
    r"\.import\s|(?:to_sql|write_database|copy_from|copy_records_to_table|copy_to_table|pg_restore|mysqlimport)\Z"
)


class EmbeddedSql:
    def __init__(self, programs: Sequence[Program], dynamic: Sequence[str], namespace: Namespace, site: Site) -> None:
        """`dynamic` are the verbs of the step's dynamic SQL."""
        self._programs, self._dynamic, self._namespace, self._site = programs, dynamic, namespace, site

    def clean_up(self, table: Key) -> list[str]:
        """The verbs, if the step removes or updates the table's rows and shows no sign of filling it."""
        verbs = _writes(self._footprint.verbs.get(table, ()))
        if self._calls_a_loader and (not verbs or table.name.lower() in self._arguments):
            return []
        # Where the text writes no table of that name, a computed name may stand for it.
        verbs = verbs or self._computed_writes
        return verbs if _ADDS_NO_ROWS.issuperset(verbs) else []

    @cached_property
    def _arguments(self) -> set[str]:
        """The strings that may be a table's name, without its schema, and the words of SQLite's dot commands."""
        words = (word for text in self._strings for word in (text.split() if text.startswith(".") else [text]))
        return {word.lower().rpartition(".")[2] for word in words if not re.search(r"\s", word)}

    @cached_property
    def _calls_a_loader(self) -> bool:
        return any(map(_LOADER.match, self._strings))

    @cached_property
    def _computed_writes(self) -> list[str]:
        found = (verbs for key, verbs in self._footprint.verbs.items() if COMPUTED in key.name.lower())
        return _writes(verb for verbs in (self._dynamic, *found) for verb in verbs)

    @cached_property
    def _strings(self) -> list[str]:
        return [text for program in self._programs for text in strings_of(program)]

    @cached_property
    def _footprint(self) -> Footprint:
        tracer = Tracer(self._namespace, Footprint(), self._site)
        for text in self._strings:
            tracer.follow(_scan(text, self._site.connection.dialect))
        return tracer.footprint


def _writes(verbs: Iterable[str]) -> list[str]:
    return [verb for verb in verbs if verb not in READS and verb != "annotate"]


def strings_of(program: Program) -> tuple[str, ...]:
    if program.language == "shell":
        return shell_strings(program.text)
    return python_strings(program.text, (program.function or "main").rpartition(":")[2])


@lru_cache(1024)
def _scan(text: str, dialect: str) -> list[Use]:
    from loadplan.sql.lineage.commands import find_uses

    # A client's command, such as \copy, ends with its line.
    return find_uses(re.sub(r"(?m)^[ \t]*\\(.*)", r";\1;", text), dialect)
