"""Reads a mapping into a program."""

import re
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec.structs import replace

from loadplan.compiler.scopes import first_line
from loadplan.model.errors import Place
from loadplan.model.files import FileOptions
from loadplan.model.mappings import TYPE_NAMES, CheckSpec, FromSpec, IntoSpec, MappingSpec, decimal_size
from loadplan.model.tree import Scope, Step
from loadplan.scenarios.mappings.definition import (
    HISTORY,
    Check,
    File,
    FileMapping,
    Fragment,
    Rejects,
    TableMapping,
)
from loadplan.scenarios.program import Program, bulk_program
from loadplan.sql.placeholders import render
from loadplan.sql.statements import is_query

if TYPE_CHECKING:
    from loadplan.compiler.programs import ProgramReader

_PART = r'(?:[^\W\d][\w$]*|`[^`]+`|"(?:[^"]|"")+"|\$\{schema\.[\w-]+\})'
_TABLE = rf"{_PART}(?:\.{_PART}){{0,2}}"
_VERBS = {"append": ["append"], "replace": ["empty", "append"], "merge": ["merge"], "scd2": ["merge"]}
_TABLE_KEYS = "key", "checks", "rejects", "types", "optional", "new_columns"
_MAX_REJECTS = "50%"
_INSERT, _SELECT = "insert into ", "select "


def read_mapping(reader: "ProgramReader", spec: MappingSpec, step: Step, scope: Scope, text: str) -> Program | None:
    if not spec.from_ or not spec.into:
        if not spec.flawed:
            reader.mistakes.add(spec.place(), "a mapping needs 'from:' and 'into:'.")
        return None
    into = IntoSpec.at(spec.place("into"), table=spec.into) if isinstance(spec.into, str) else spec.into
    return _MappingReader(reader, spec, step, scope).read(spec.from_, into, text)


def read_select(reader: "ProgramReader", spec: MappingSpec, step: Step, scope: Scope, text: str) -> Program | None:
    """A SQL script whose header has a mapping's keys. Its text is the source's query."""
    stated = spec.from_ or FromSpec()
    for key in stated.written().keys() - {"connection"}:
        problem = f"the source is this file's query, so 'from' takes only a connection. Remove '{key}'."
        reader.mistakes.add(stated.place(key), problem)
    for place, _ in step.settings:
        problem = f"this setting cannot reach the mapping {spec.place().file}."
        reader.mistakes.add(place, f"{problem} Move it to the connection's on_connect.")
    if not spec.into:
        if not spec.flawed:
            reader.mistakes.add(spec.place(), "this header has keys of a mapping, but no target. Add 'into: TABLE'.")
        return None
    query = FromSpec.at(Place(spec.place().file), sql=text, connection=stated.connection)
    return read_mapping(reader, replace(spec, from_=query), step, scope, text)


class _MappingReader:
    def __init__(self, reader: "ProgramReader", spec: MappingSpec, step: Step, scope: Scope) -> None:
        self.reader, self.spec, self.scope, self.mistakes = reader, spec, scope, reader.mistakes
        self.connection = step.connection  # where expressions run
        self.identity = spec.place().file
        self.parts: list[Program] = []
        self.uses: list[str] = []
        self.touches: list[tuple[str, str]] = []

    def read(self, from_: FromSpec, into: IntoSpec, text: str) -> Program | None:
        if not all([self._is_clear(from_, "sql"), self._is_clear(into, "table")]):
            return None
        source = self._file(from_, "read") if from_.file else self._query(from_)
        base = Program("mapping", self.spec.place(), text, self.reader.topology(self.scope.context), None)
        self.connection = (from_ if into.file else into).connection or self.connection
        program = self._into_file(base, source, into) if into.file else self._into_table(base, source, into)
        uses = dict.fromkeys([*self.uses, *(name for part in self.parts for name in part.uses)])
        return program and replace(program, uses=tuple(uses), parts=tuple(self.parts), touches=tuple(self.touches))

    def _is_clear(self, end: FromSpec | IntoSpec, other: str) -> bool:
        """Whether it is either a file or the other thing."""
        if bool(end.file) == bool(getattr(end, other)):
            if not end.flawed:
                self.mistakes.add(end.place(), f"give it exactly one of 'file:' and '{other}:'.")
            return False
        for key in end.written():
            if key == "connection" if end.file else key in FileOptions.__struct_fields__:
                self.mistakes.add(
                    end.place(key), f"'{key}' does not go with '{'file' if end.file else other}'. Remove it."
                )
        return True

    def _file(self, end: FromSpec | IntoSpec, verb: str) -> File:
        path = str(end.file)
        self.uses += self.reader.in_text(path, end.place("file"), self.scope)
        self.touches.append((verb, path if "/" in path else f"./{path}"))
        options = FileOptions(**{key: getattr(end, key) for key in FileOptions.__struct_fields__})
        return File(path, options, self.reader.files.cache)

    def _query(self, spec: FromSpec) -> Fragment | None:
        place = first_line(spec, "sql")
        query = self.reader.sql(spec.sql or "", place, spec.connection or self.connection, self.scope)
        if not query:
            return None
        return self._fragment(query, "", "a mapping's source is one query. Move other statements to an earlier step.")

    def _is_supported(self, program: Program) -> bool:
        assert program.connection
        if not program.connection.takes_mappings:
            cause = f"a mapping loads DuckDB, MariaDB, MySQL, PostgreSQL or SQLite, but '{program.connection.name}' is"
            mend = "Use a procedure whose task has a 'source:'."
            self.mistakes.add(program.place, f"{cause} {program.connection.dialect}. {mend}")
        return program.connection.takes_mappings

    def _fragment(self, program: Program, prefix: str, complaint: str) -> Fragment | None:
        statements = program.script.statements if program.script else []
        wrong = [each.place for number, each in enumerate(statements) if number or not is_query(each)]
        if wrong or not statements:
            self.mistakes.add(wrong[0] if wrong else program.place, complaint)
            return None
        self.parts.append(program)
        return Fragment(program, prefix, statements[0].place.line - self.spec.place().line)

    def _expression(self, text: str, place: Place) -> Fragment | None:
        program = self.reader.sql(_SELECT + text, place, self.connection, self.scope)
        return self._fragment(program, _SELECT, "one SQL expression belongs here.") if program else None

    def _columns(self) -> dict[str, Fragment]:
        found: dict[str, Fragment] = {}
        for name, text in self.spec.columns.items():
            place = self.spec.place("columns", name)
            if name.lower() in map(str.lower, found):
                self.mistakes.add(place, f"the column '{name}' is given twice. Remove one.")
            elif self.spec.mode == "scd2" and name.lower() in HISTORY:
                self.mistakes.add(place, f"scd2 sets {name} itself. Choose another name.")
            elif expression := self._expression(text, place):
                found[name] = expression
        return found

    def _types(self) -> dict[str, str]:
        for name, type_ in self.spec.types.items():
            if type_.lower() not in TYPE_NAMES and not decimal_size(type_):
                fix = f"Write {', '.join(TYPE_NAMES)}, or 'decimal(12,2)' in quotes, with up to 38 digits."
                self.mistakes.add(self.spec.place("types", name), f"'{type_}' is not a type. {fix}")
        return dict(self.spec.types)

    def _table(self, text: str, place: Place, *verbs: str) -> tuple[str, Program] | None:
        """Its name with schemas filled in, and a statement that writes it."""
        if not re.fullmatch(_TABLE, text):
            mend = "Write NAME, SCHEMA.NAME or ${schema.X}.NAME, or {file: PATH} for a file."
            self.mistakes.add(place, f"'{text}' is not the name of a table. {mend}")
            return None
        program = self.reader.sql(_INSERT + text, place, self.connection, self.scope)
        if not program or not program.script or not self._is_supported(program):
            return None
        try:
            sql = render(program.script.statements[0].template, program.schemas, program.script.dialect)
        except KeyError:  # an unknown schema, which the reader has noted
            return None
        self.touches += [(verb, text) for verb in verbs]
        return sql.removeprefix(_INSERT), program

    def _into_file(self, base: Program, source: File | Fragment | None, into: IntoSpec) -> Program | None:
        spec = self.spec
        for key in (*_TABLE_KEYS, "columns" if isinstance(source, File) else "allow_repeats"):
            if getattr(spec, key):
                self.mistakes.add(
                    spec.place(key), f"'{key}' needs a table. Load one first, and write the file from it."
                )
        if spec.mode not in (None, "replace"):
            self.mistakes.add(spec.place("mode"), "a file is always replaced. Remove 'mode'.")
        target, columns = self._file(into, "create"), self._columns() if isinstance(source, Fragment) else {}
        options = tuple(spec.ignore), not spec.allow_empty, spec.allow_repeats
        return replace(base, routine=FileMapping(source, target, columns, *options)) if source else None

    def _into_table(self, base: Program, source: File | Fragment | None, into: IntoSpec) -> Program | None:
        spec, mode = self.spec, self.spec.mode or "append"
        if mode in ("merge", "scd2") and not spec.key and not spec.lost("key"):
            self.mistakes.add(
                spec.place("mode"), f"{mode} needs the columns that tell rows apart. Add 'key: [COLUMN]'."
            )
        if mode != "replace" and "allow_empty" in spec.written() and not spec.lost("mode"):
            problem = (
                f"'allow_empty' is for 'mode: replace'. A source without rows does not fail {mode}, so remove it. "
                "A path that matches no file fails in every mode."
            )
            self.mistakes.add(spec.place("allow_empty"), problem)
        if spec.allow_repeats and (mode in ("merge", "scd2") or isinstance(source, Fragment)) and not spec.lost("mode"):
            problem = "'allow_repeats' is for an append from files, or a replace from files. Remove it."
            self.mistakes.add(spec.place("allow_repeats"), problem)
        if re.fullmatch(r"(?i).*\.(?:csv|tsv|xlsx|jsonl|parquet|gz)", into.table or ""):
            self.mistakes.add(into.place("table"), f"this names a table. For a file, write {{file: {into.table}}}.")
        if not (target := self._table(into.table or "", into.place("table"), "ensure", *_VERBS[mode])):
            return None
        table, insert = target
        checks = tuple(check for name, each in spec.checks.items() if (check := self._check(name, each)))
        columns, rejects, types = self._columns(), self._rejects(table), self._types()
        self.uses += ["load_timestamp"] * bool(rejects or mode == "scd2")
        if not source:
            return None
        assert insert.connection
        assert insert.script
        mapping = TableMapping(
            source,
            insert.connection,
            table,
            mode,
            tuple(spec.key),
            columns,
            tuple(spec.ignore),
            checks,
            rejects,
            types,
            tuple(spec.optional),
            spec.new_columns or "fail",
            needs_rows=mode == "replace" and not spec.allow_empty,
            allows_repeats=spec.allow_repeats,
            identity=self.identity,
        )
        statement = replace(insert.script.statements[0], text=f"{_INSERT}{table} /* mapping: {mode} */")
        return bulk_program(replace(base, connection=insert.connection), mapping, (), [statement])

    def _check(self, name: str, spec: CheckSpec | str) -> Check | None:
        place = self.spec.place("checks", name)
        if isinstance(spec, str):
            condition = self._expression(spec, place)
            return Check(name, place, "condition", condition=condition) if condition else None
        if sum(map(bool, (spec.not_null, spec.unique, spec.references))) != 1 or (spec.columns and not spec.references):
            if not spec.flawed:
                self.mistakes.add(place, "a check is a condition, or has one of: not_null, unique, references.")
            return None
        if not spec.references:
            return Check(
                name, place, "unique" if spec.unique else "not_null", tuple(spec.unique or spec.not_null or ())
            )
        table, _, listed = spec.references.removesuffix(")").partition("(")
        referenced = tuple(each.strip().strip('"') for each in listed.split(",") if each.strip())
        columns = tuple(spec.columns or referenced)
        if not columns or len(referenced or columns) != len(columns):
            self.mistakes.add(place, "name as many columns on each side: {columns: [A], references: TABLE(B)}.")
            return None
        found = self._table(table.strip(), place, "read")
        return Check(name, place, "references", columns, None, found[0], referenced or columns) if found else None

    def _rejects(self, target: str) -> Rejects | None:
        if not (spec := self.spec.rejects):
            return None
        limit = re.fullmatch(
            r"([0-9]+)|(100|[0-9]{1,2}(?:\.[0-9]+)?) ?%", _MAX_REJECTS if spec.max is None else spec.max
        )
        if not limit:
            self.mistakes.add(spec.place("max"), f"'{spec.max}' is no limit. Write a number of rows, or a share: 1%.")
        if not spec.table:
            if not spec.flawed:
                self.mistakes.add(spec.place(), "rejected rows need a place. Add 'table: NAME'.")
            return None
        if not (found := self._table(spec.table, spec.place("table"), "ensure", "append")):
            return None
        if found[0].lower() == target.lower():
            self.mistakes.add(spec.place("table"), "rejected rows cannot go into the target. Name another table.")
        return Rejects(found[0], Decimal(limit[1] or limit[2]), bool(limit[2])) if limit else None
