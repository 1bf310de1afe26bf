"""Whether resuming an instance, and then starting a new one, would append the same input twice."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from loadplan.compiler.lineage.names import Key
from loadplan.model.tree import Scope
from loadplan.model.variables import BUILT_IN, mentioned
from loadplan.operations.runs.watermarks import reads
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.scenarios.program import Program

_SQL_WORDS = re.compile(r"--[^\n]*|/\*.*?\*/|\$\{[^}]*\}|\w+|;", re.DOTALL)
_CLAUSES = frozenset({"select", "values", "from", "where", "on", "having"})


def selecting_variables(program: Program, scope: Scope) -> frozenset[str]:
    """Those that choose the rows or the file that it reads. One that is only written to a column does not."""
    names = {name for part in program.walk() for name in _selecting(part)}
    declared = {name for name, variable in scope.variables.items() if not variable.secret and name not in BUILT_IN}
    return frozenset(names & {*declared, "load_date", "load_timestamp"})


def _selecting(part: Program) -> Iterator[str]:
    for _, name in part.touches:
        yield from mentioned(name)
    if part.language == "shell":
        yield from reads(part)
    elif part.language == "python":
        yield from re.findall(r"\w+", part.text)
    elif part.language == "sql":
        verb = clause = ""
        for word in _SQL_WORDS.findall(part.text):
            if word == ";":
                verb = clause = ""
            elif word.startswith("${"):
                if verb not in ("delete", "update") and clause not in ("select", "values"):
                    yield from mentioned(word)
            elif word[0].isalpha():
                verb, clause = verb or word.lower(), word.lower() if word.lower() in _CLAUSES else clause


def repeated_input(old: Workload, remaining: list[Loader], new: Workload) -> tuple[Loader, Key] | None:
    """A remaining step that appends, with the source from which both instances would take the same rows."""
    twins, pending = old.twins_in(new), set(remaining)
    replaced = {table for loader in new.remaining for table in loader.effect.replaces}
    last_write = {
        table: at for at, loader in enumerate(old.loaders) if loader in pending for table in loader.effect.writes
    }
    origins: dict[Key, Key | None] = {}  # for each table that is filled: the source whose present rows it gets
    fetched: set[str] = set()  # the words of unseen steps that bring this instance's own input
    for at, loader in enumerate(old.loaders):
        effect, origin = loader.effect, None
        again = [twin for twin in twins.get(loader, ()) if twin.name in new.open_steps]
        if loader in pending and any(_select_alike(loader, twin) for twin in again):
            # A table that the load goes on to change is cleared after its readers, or records what has been loaded.
            filters = effect.sources.difference(effect.inputs)
            source = _main_input(loader, origins, replaced)
            if source and all(last_write.get(table, -1) < at for table in filters):
                is_own = last_write.get(source, -1) >= at or PurePath(source.name).stem in fetched
                origin = origins.get(source, None if is_own else source)
        elif effect.is_unseen:
            fetched |= loader.reads
        if origin and effect.doubles and effect.appends - replaced:
            return loader, origin
        for table in effect.writes:
            origins[table] = origin or (None if table in effect.replaces else origins.get(table))
    return None


def _select_alike(ours: Loader, theirs: Loader) -> bool:
    """A value that is not known beforehand is kept or refreshed, so each instance has its own."""
    return all(name in ours.values and ours.values[name] == theirs.values.get(name) for name in ours.selects_by)


def _main_input(loader: Loader, filled: dict[Key, Key | None], replaced: set[Key]) -> Key | None:
    """The first that it reads. Tables that the plan adds to come last, since they are usually looked up."""
    return min(loader.effect.inputs, key=lambda table: table in filled and table not in replaced, default=None)
