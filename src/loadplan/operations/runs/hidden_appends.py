"""Upserts and rebuilds that add their rows again each time they run, and so count as appends."""

import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import pairwise

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.survey import Survey
from loadplan.operations.runs.effects import Effect
from loadplan.scenarios.program import Program
from loadplan.sql.conditions import reads_the_clock
from loadplan.sql.lineage.phrases import parse_phrases
from loadplan.sql.lineage.uses import Use
from loadplan.sql.query_rows import Source
from loadplan.sql.terms import COLUMN, column, unqualified
from loadplan.sql.tokens import SqlError
from loadplan.sql.written_rows import Write, read_write

_GENERATED = re.compile(r"(?i)^(?:@\.)?(?:null|default)$|\b(?:nextval|\w*uuid\w*|rand(?:om\w*)?) \(|\$\{load_timestamp")
_FILTERING_JOINS = {("ANTI", "JOIN"), ("SEMI", "JOIN")}
_NEW_ROWS = object()  # the origin of rows that are more than a copy of one table's


def count_keyless_upserts(survey: Survey, effect: Effect, footprint: Footprint) -> bool:
    """Rewrites the verbs of those that give no unique key, and so never meet a conflict. Returns whether it has one."""
    relying = {key for key in effect.writes - effect.replaces if ("on_conflict", key) in footprint.notes}
    keyless = set()
    for part, text, uses in _statements(survey, effect) if relying else ():
        for key in relying & {effect.table(use.name) for use in uses if use.verb == "on_conflict"}:
            with suppress(SqlError):
                phrases = parse_phrases(text, part.script.dialect) if part.script else []
                write = read_write(phrases, lambda name: Source(name[-1], name, []))
                keyless |= {key} if write and not _gives_a_key(survey, part, key, write) else set()
    for key in keyless:
        # Of two "exclude" before an append, one is the query's own.
        verbs = " ".join(footprint.verbs[key]).replace("exclude append", "append").replace("merge", "append")
        footprint.verbs[key] = verbs.split()
    return bool(keyless)


def _gives_a_key(survey: Survey, part: Program, table: Key, write: Write) -> bool:
    """The database itself checks that a stated key is unique. A table that is not there yet has no rows to double."""
    if not part.connection or not (stored := survey.column_names(part.connection, table.schema, table.name)):
        return True
    names = [name.lower() for name in write.columns or stored]
    given = set(names)
    for row in (each for each in write.rows if len(each.items) == len(names)):
        values = dict(zip(names, (value for _, value in row.items), strict=True))
        given -= {name for name, value in values.items() if _GENERATED.search(value) or reads_the_clock(value)}
    keys = [{name.lower() for _, name in COLUMN.findall(write.key)}] if write.key else []
    return any(key <= given for key in keys or survey.unique_keys(part.connection, table.schema, table.name))


def count_cumulative_rebuilds(survey: Survey, effects: list[Effect]) -> None:
    """Of the steps in their order. A table is not replaced if its old rows come back, by whatever way, with others."""
    read, suspects, carried = set[Key](), set[Key](), set[Key]()
    for effect in effects:
        read |= effect.sources
        suspects |= (effect.replaces & read) - effect.positions
    origins: dict[Hashable, set[Hashable]] = {}  # the tables whose earlier rows each one now holds
    emptied, changed = set[Key](), set[Key]()
    for effect in effects if suspects else ():
        for table, sources in _flows(survey, effect):
            taken = {origin for each in sources or () for origin in origins.get(each, {each})}
            held = set() if sources is None else origins.get(table, {table})
            origins[table] = held | taken | ({_NEW_ROWS} if held else set())
        emptied |= effect.replaces & suspects
        back = {key for key in (effect.writes & emptied) - effect.positions if key in origins.get(key, ())}
        effect.carries, carried = back - carried, carried | back
        changed |= {key for key in back if origins[key] != {key}}
    for effect in effects if carried else ():
        effect.carries &= changed  # a rebuild that only leaves rows out is a clean-up
        rebuilt = changed & effect.replaces
        for tables in (effect.replaces, effect.makes_room, effect.deletes):
            tables -= rebuilt
        effect.appends |= effect.carries
        effect.repeats |= effect.carries
        effect.merges |= bool(effect.carries)
        effect.doubles |= bool(effect.carries)


def _flows(survey: Survey, effect: Effect) -> Iterator[tuple[Hashable, set[Hashable] | None]]:
    """Each table that it fills with the sources of those rows, or empties with None."""
    statements = list(_statements(survey, effect))
    shown = {(use.verb, effect.table(use.name)) for _, _, uses in statements for use in uses if use.name}
    hidden: set[Hashable] = {key for key in effect.sources if ("read", key) not in shown}  # as by a view or a routine
    for part, text, uses in statements:
        sources, copied = hidden | {_NEW_ROWS}, _copied_table(part, text, effect)
        for use in (each for each in uses if each.name):
            if use.verb == "rename":  # one statement may rename several tables
                sources = set()
            elif use.verb == "read":
                sources.add(effect.table(use.name))
            elif use.verb in ("append", "merge", "change"):
                if copied != effect.table(use.name) or all(each.verb != "create" for each in uses):
                    yield effect.table(use.name), hidden | {copied} if copied else sources
            elif use.verb in ("create", "temporary", "empty") and effect.table(use.name) not in sources:
                yield effect.table(use.name), None
    for table in (key for key in effect.writes if all((verb, key) not in shown for verb in ("append", "merge"))):
        yield from [(table, None)] if table in effect.replaces - (effect.sources - effect.clears) else []
        yield table, set() if table in effect.clears else {*effect.sources, _NEW_ROWS}


def _copied_table(part: Program, text: str, effect: Effect) -> Hashable:
    """The table of which the statement takes some rows, unchanged and once each. None for any other statement."""
    with suppress(SqlError):
        phrases = parse_phrases(text, part.script.dialect) if part.script else []
        write = read_write(phrases, lambda name: Source(name[-1], effect.table(name), []))
        if write and len(write.rows) == 1 and (sources := write.rows[0].sources):
            filters = sum(pair in _FILTERING_JOINS for pair in pairwise(each.key for each in phrases))
            is_plain = all(name == "*" or unqualified(value) == column(name) for name, value in write.rows[0].items)
            if is_plain and len(sources) == 1 + filters:
                return sources[0].table
    return None


def _statements(survey: Survey, effect: Effect) -> Iterator[tuple[Program, str, list[Use]]]:
    for part in effect.program.walk() if effect.program else ():
        if part.script and not part.bulk:
            for statement, uses in zip(part.script.statements, survey.scans.of(part, part.script), strict=False):
                yield part, statement.text, uses
