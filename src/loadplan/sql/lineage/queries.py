"""Finds the tables that queries and row changes use, in statements and in routine bodies alike.

It follows keywords and not a grammar, so it also reads PL/pgSQL and syntax newer than itself. It errs towards
seeing a read: a name that no script writes orders nothing.
"""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise, takewhile
from typing import Literal

from msgspec import Struct

from loadplan.sql.lineage.phrases import NOTHING, STARTS_QUERY, Cursor, Name, Phrase, is_query, parse_phrases, split
from loadplan.sql.lineage.purposes import Local, Purposes, Source, output_columns
from loadplan.sql.lineage.row_changes import gives_no_rows, row_verbs
from loadplan.sql.lineage.uses import FILE, Use, Verb, unseen

_ENDS_FROM = {"WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "QUALIFY", "WINDOW"}
_ENDS_FROM |= {"SELECT", "SET", "RETURNING", "INTO", "VALUES"}
_SET_OPERATORS = {"UNION", "INTERSECT", "EXCEPT", "MINUS"}
_OPENS_STATEMENTS = {"BEGIN", "THEN", "ELSE", "DO", "REPEAT", "ATOMIC"}
_ENDS_SET = {"WHERE", "ORDER"}
_CHANGES = {"INSERT", "REPLACE", "MERGE", "UPDATE", "DELETE"}
_TAKES_TABLE = {"TABLE", "PIVOT", "UNPIVOT", "SUMMARIZE", "DESCRIBE"}
_BEFORE_STATEMENT = {";", "BEGIN", "THEN", "ELSE", "LOOP", "ATOMIC", "QUERY", "IN", "FOR"}  # in a routine's body
_HAS_OWN_FROM = {"EXTRACT", "SUBSTRING", "SUBSTR", "TRIM", "OVERLAY"}
# Words that stand before a bracket but are no user's function, and the commonest built-in ones.
_NO_ROUTINE = set(
    """AND AS BY CASE ELSE EXISTS FILTER IN NOT ON OR OVER SELECT THEN USING VALUES WHEN WHERE ALL ANY DISTINCT KEY
    UNION BETWEEN EXCEPT INTERSECT CHECK UNIQUE CONFLICT CHAR VARCHAR DECIMAL NUMERIC
    CAST TRY_CAST COALESCE NULLIF GREATEST LEAST EXTRACT
    SUBSTRING TRIM COUNT SUM MIN MAX AVG ROUND ABS UPPER LOWER LENGTH CONCAT CONCAT_WS MD5 SHA256 NOW DATE_TRUNC
    TO ARRAY ROW_NUMBER RANK LAG LEAD RANGE GENERATE_SERIES UNNEST READ_CSV READ_PARQUET""".split()  # noqa: SIM905
)
_READS_FILES = re.compile(r"read_\w+|(?!postgres|mysql)\w+_scan|glob|st_read")
_RUNS_TEXT = {
    "duckdb": re.compile(r"query|query_table|(?:postgres|mysql)_execute|json_execute_serialized_sql"),
    "postgresql": re.compile(r"dblink_exec|query_to_xml\w*|crosstab\d?"),
}
_INTO_IS_OPTIONAL = {"mysql": ("INSERT", "REPLACE"), "oracle": ("DELETE",)}  # or its FROM
_LISTS_TABLES = re.compile(
    r"(?:^|\.)(?:information_schema\.\w+|pg_(?:tables|views|class|indexes|stat_\w+_tables)|sqlite_(?:master|schema)"
    r"|duckdb_(?:tables|views|columns))$"
)
_MAKES_TABLES = {"dbgen", "dsdgen"}
_AFTER_TABLE = _ENDS_FROM | _SET_OPERATORS | {"JOIN", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "NATURAL", "ANTI"}
_AFTER_TABLE |= {"SEMI", "ASOF", "POSITIONAL", "STRAIGHT_JOIN", "ON", "USING", "FROM", "FOR", "LOOP"}

Ctes = dict[str, Local]
_NO_CTES: Ctes = {}
_Place = Literal["top", "table", "exists", "value"]  # statements, or brackets that stand for one of these


class _Block(Struct):
    """The statement being walked, and its present SELECT."""

    start: int  # of the SELECT, among the phrases
    first_use: int  # of the SELECT
    statement_use: int
    sources: list[Source] = []
    writes: list[Use] = []
    variables: list[str] = []  # after INTO
    is_excepted: bool = False
    is_merge: bool = False


class QueryWalker:
    """`command` is tried at each statement's start, and says whether it knew the statement. `text` reads nested SQL."""

    def __init__(
        self,
        dialect: str,
        uses: list[Use],
        command: Callable[[Cursor], bool],
        text: Callable[[str], None],
        in_body: bool,
    ) -> None:
        self.dialect, self.uses, self.command, self.text, self.in_body = dialect, uses, command, text, in_body
        self.purposes = Purposes(uses)
        self._starts = _BEFORE_STATEMENT if in_body else {";"}
        if in_body and dialect == "mysql":
            self._starts = self._starts - {"FOR"} | {"DO", "REPEAT"}
        self._takes_table = _TAKES_TABLE | {"IN"} if dialect == "sqlite" else _TAKES_TABLE

    def walk(self, phrases: list[Phrase], outer: Ctes = _NO_CTES, place: _Place = "value") -> None:
        """`outer` are the CTEs in scope."""
        cursor, ctes, in_from, top = Cursor(phrases), outer, place == "table", place == "top"
        block = _Block(0, len(self.uses), len(self.uses))
        in_query = False  # where THEN and ELSE belong to an expression, and start no statement
        if place == "table" and cursor.peek().key not in STARTS_QUERY:
            self._source(cursor, ctes, block)
        while cursor:
            if top and not in_query and (not cursor.at or cursor.peek(-1).key in self._starts) and self.command(cursor):
                continue
            phrase = cursor.take()
            key = phrase.key
            if phrase.kind == "group":
                self._group(phrase, ctes, "exists" if cursor.peek(-2).key == "EXISTS" else "value")
            elif key in (";", "LOOP") or (top and self.in_body and not in_query and key in _OPENS_STATEMENTS):
                self._end_statement(phrases[block.start : cursor.at - 1], block, place)
                block = _Block(cursor.at, len(self.uses), len(self.uses))
                in_from, in_query, ctes = False, False, outer
            elif key in _SET_OPERATORS and not (key == "EXCEPT" and cursor.peek(-2).key == "*"):
                self._end_select(phrases[block.start : cursor.at - 1], block, place)
                block.start, block.first_use, block.sources, in_from = cursor.at, len(self.uses), [], False
                block.is_excepted = key in ("EXCEPT", "MINUS") or (block.is_excepted and key == "INTERSECT")
            elif key == "USING" and cursor.peek().kind != "name" and not is_query(cursor.peek().inner):
                in_from = True  # a join's columns
            elif key in ("FROM", "JOIN", "STRAIGHT_JOIN", "USING") or (key == "," and in_from):
                if not _compares(cursor):
                    in_from = True
                    self._source(cursor, ctes, block)
            elif key in self._takes_table:
                if cursor.peek().kind != "group" and cursor.peek().key not in STARTS_QUERY:
                    self._source(cursor, ctes, block)
            elif key == "WITH":
                ctes = self._ctes(cursor, ctes)
            elif key in _CHANGES:
                if self._change(key, cursor, block):
                    in_from, in_query = key == "UPDATE" and self.dialect == "mysql", True
            elif key in _ENDS_FROM:
                in_from, in_query = False, in_query or key == "SELECT"
                if key == "INTO" and top:
                    self._into(cursor, block)
            elif key in ("REFERENCES", "SETOF", "LIKE", "%"):
                self._declaration(key, cursor)
            elif phrase.kind == "name" and cursor.peek().kind == "group":
                self._function(phrase, cursor.take(), ctes)
        self._end_statement(phrases[block.start :], block, place)

    def _group(self, group: Phrase, ctes: Ctes, place: _Place) -> None:
        start = len(self.uses)
        self.walk(group.inner, ctes, place)
        group.span = range(start, len(self.uses))

    def _end_select(self, phrases: list[Phrase], block: _Block, place: _Place) -> None:
        if block.is_excepted:
            self.purposes.mark(range(block.first_use, len(self.uses)), "exclude")
        elif block.sources or place == "top" or is_query(phrases):
            self.purposes.analyze(phrases, block.sources, gives_columns=place != "exists")

    def _end_statement(self, phrases: list[Phrase], block: _Block, place: _Place) -> None:
        """Its writes follow its reads."""
        self._end_select(phrases, block, place)
        span = range(block.statement_use, len(self.uses))
        if place == "top" and (variables := block.variables or self._assigned(Cursor(phrases))):
            self.purposes.assign(variables, span, phrases)
        for use in block.writes:
            self.write(use, span)

    def _assigned(self, statement: Cursor) -> list[str]:
        """The variables that a statement sets, declares or loops with."""
        if statement.follows("SET", "VARIABLE"):
            return [f"@{name}" for name in statement.name()]
        if self.dialect == "mysql" and statement.peek().key == "SELECT":  # @v := ...
            return [word.name[0] for word, after in pairwise(statement.phrases) if word.name and after.key == ":"]
        statement.skip("BEGIN")
        opened = statement.skip("DECLARE", "SET", "FOR", "OPEN")
        if "SET" in opened or (self.in_body and (opened or statement.peek(1).key in (":", "="))):
            return [part[0].name[0] for part in split(statement.rest()) if part[0].name]
        is_declared = self.in_body and any(
            phrase.key in (":", "=", "DEFAULT", "CURSOR") for phrase in statement.phrases
        )
        return [*statement.name()[:1]] if is_declared and statement.peek().key not in _CHANGES | STARTS_QUERY else []

    def write(self, use: Use, inputs: range) -> None:
        """Note a write of the rows that were read in `inputs`."""
        if use.verb == "temporary":
            self.purposes.temporary[use.name[-1]] = Local()
        elif use.verb in ("append", "merge", "change") and (local := self._temporary(use.name)):
            self.purposes.fill(local, inputs)
        self.uses.append(use)

    def _temporary(self, name: Name) -> Local | None:
        return self.purposes.temporary.get(name[-1]) if name[:-1] in ((), ("temp",), ("pg_temp",)) else None

    def _into(self, cursor: Cursor, block: _Block) -> None:
        if cursor.skip("OUTFILE", "DUMPFILE"):
            block.writes.append(Use("write_file", (cursor.take().text,)))
        elif self.in_body or self.dialect == "mysql":
            cursor.skip("STRICT")
            block.variables = [name[0] for name in cursor.names()]
        else:
            temporary = cursor.skip("TEMP", "TEMPORARY", "UNLOGGED", "TABLE") & {"TEMP", "TEMPORARY"}
            if name := cursor.name():
                block.writes.append(Use("temporary" if temporary else "create", name))
                block.writes += [] if gives_no_rows(cursor.clause()) else [Use("append", name)]

    def _declaration(self, key: str, cursor: Cursor) -> None:
        """A table that is named for its shape or its keys."""
        before = cursor.peek(-2)
        if key == "REFERENCES":
            self._note("references", cursor.name())
        elif key == "SETOF" or (key == "LIKE" and (before is NOTHING or before.key == ",")):
            self._note("mention", cursor.name())
        elif key == "%" and cursor.peek().key in ("TYPE", "ROWTYPE"):
            self._note("mention", before.name[:-1] if cursor.peek().key == "TYPE" else before.name)

    def _note(self, verb: Verb, name: Name) -> None:
        if name:
            self.uses.append(Use(verb, name))
        if verb in ("read", "function") and _LISTS_TABLES.search(".".join(name).lower()):
            self.uses.append(Use("read_all", ()))

    def _ctes(self, cursor: Cursor, outer: Ctes) -> Ctes:
        recursive = bool(cursor.skip("RECURSIVE")) or self.dialect == "sqlite"
        found = []
        while len(cursor.peek().name) == 1:
            start, name = cursor.at, cursor.name()[0]
            columns = cursor.take().inner if cursor.peek().kind == "group" else []
            cursor.at += cursor.follows("USING", "KEY")
            defined = cursor.follows("AS")
            cursor.skip("NOT", "MATERIALIZED")
            if not defined or cursor.peek().kind != "group":
                cursor.at = start  # WITH TIME ZONE and the like
                break
            body = cursor.take()
            found.append((name, body, Local(_names(columns) or output_columns(body.inner))))
            if not cursor.follows(","):
                break
        ctes = {**outer, **{name: local for name, _, local in found if recursive}} if found else outer
        for name, body, local in found:
            self._group(body, ctes, "value")  # where its own name still means the table
            self.purposes.fill(local, body.span)
            ctes[name] = local
        return ctes

    def _source(self, cursor: Cursor, ctes: Ctes, block: _Block) -> None:
        join = {cursor.peek(-2).key, cursor.peek(-3).key} if cursor.peek(-1).key == "JOIN" else set()
        is_denied = (cursor.peek(-2).key, cursor.peek(-1).key) == ("NOT", "IN")
        is_merged = cursor.peek(-1).key == "USING" and block.is_merge
        cursor.skip("LATERAL", "ONLY")
        alias, start, columns = "", len(self.uses), None
        if cursor.peek(1).key == ":" and cursor.peek(2).key != ":":  # DuckDB's alias in front
            alias = "".join(cursor.peek().name)
            cursor.at += 2
        if (phrase := cursor.peek()).kind == "symbol":
            return
        cursor.take()
        if phrase.kind == "group":
            self._group(phrase, ctes, "table")
            columns = output_columns(phrase.inner)
        elif phrase.kind == "name" and cursor.peek().kind == "group":
            self._function(phrase, cursor.take(), ctes)
        elif self.dialect == "duckdb" and not phrase.key and len(phrase.name) < 2 and FILE.match(phrase.text):
            self._note("read_file", (phrase.text,))
        elif phrase.kind == "string":
            self._note("read", tuple(phrase.text.lower().split(".")))
        elif len(phrase.name) == 1 and (local := ctes.get(phrase.name[0])):  # only an unqualified name can be a CTE
            self.purposes.read(local)
            columns = local.columns
        elif local := self._temporary(phrase.name):
            self.purposes.read(local, phrase.name)
        else:
            self._note("read", phrase.name)
        source = Source(alias or _alias(cursor, phrase.name), range(start, len(self.uses)), columns)
        source.is_optional, source.is_output = bool(join & {"LEFT", "FULL"}), is_merged
        if "ANTI" in join or is_denied:
            self.purposes.mark(source.span, "exclude")
            return
        for earlier in reversed(block.sources) if join & {"RIGHT", "FULL"} else ():
            if earlier.is_optional and earlier is not block.sources[-1]:
                break
            earlier.is_optional = True
        block.sources.append(source)

    def _change(self, key: str, cursor: Cursor, block: _Block) -> bool:
        """Note the target, if the word starts a change of rows and is not, say, FOR UPDATE or the function replace."""
        start = cursor.at
        options = {cursor.take().key} if cursor.follows("OR") else set()
        if self.dialect == "mysql":
            options |= cursor.skip("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE")
        opens = not block.writes and (start == 1 or cursor.phrases[start - 2].key in self._starts)
        if opens and _has_several_targets(key, cursor, self.dialect):
            self.uses.append(unseen(f"its {key} can change several tables"))
        if key != "UPDATE":
            is_change = cursor.follows("FROM" if key == "DELETE" else "INTO")
            is_change |= opens and key in _INTO_IS_OPTIONAL.get(self.dialect, ())
            cursor.skip("ONLY")
        else:
            cursor.skip("ONLY")
            is_change = opens and self.dialect == "mysql"  # joins may stand before its SET
            if cursor.peek().key != "SET" and cursor.peek(-2).key != "ON":
                is_change |= "SET" in (cursor.peek(at).key for at in range(1, 7))
        if not is_change or cursor.peek().kind != "name" or (block.writes and key == "UPDATE"):
            cursor.at = start
            return False
        name, first = cursor.name(), len(self.uses)
        if key not in ("INSERT", "REPLACE"):
            block.sources.append(Source(_alias(cursor, name), range(first, first), is_output=True))
        block.is_merge = key == "MERGE"
        block.writes += [Use(verb, name) for verb in row_verbs(key, options, cursor.clause())]
        return True

    def _function(self, phrase: Phrase, group: Phrase, ctes: Ctes) -> None:
        arguments, start = group.inner, len(self.uses)
        name, strings = phrase.name[-1], [each.text for each in arguments if each.kind == "string"]
        constant = bool(arguments) and arguments[0].kind == "string" and Cursor(arguments).peek(1).key in ("", ",")
        if phrase.key in _HAS_OWN_FROM:
            arguments = [each for each in arguments if each.key != "FROM"]
        elif name == "set_config" and strings[:1] == ["search_path"]:
            self.uses.append(self._search_path(split(arguments)[1:2]))
        elif self.dialect == "duckdb" and _READS_FILES.fullmatch(name):
            self.uses += [Use("read_file", (path,)) for path in _paths(arguments)]
        elif self.dialect == "duckdb" and name in _MAKES_TABLES:
            self.uses.append(unseen(f"{name}() creates tables"))
        elif self.dialect in _RUNS_TEXT and _RUNS_TEXT[self.dialect].fullmatch(name):
            if not constant or name.endswith(("exec", "execute", "sql")):
                self.uses.append(unseen(f"it hands SQL to {name}()"))
            else:
                self.text(f"table {strings[0]}" if name == "query_table" else strings[0])
        if phrase.key not in _NO_ROUTINE:
            self._note("function", phrase.name)
        phrase.span, start = range(start, len(self.uses)), len(self.uses)
        self.walk(arguments, ctes, "exists" if phrase.key == "EXISTS" else "value")
        group.span = range(start, len(self.uses))

    def _search_path(self, values: list[list[Phrase]]) -> Use:
        if [phrase.kind for value in values for phrase in value] != ["string"]:
            return unseen("it computes its search path")
        if "${" in (path := values[0][0].text):
            return unseen("a variable is part of its search path")
        schemas = parse_phrases(path, self.dialect)
        return Use("search_path", tuple(phrase.name[0] for phrase in schemas if phrase.name))


def _has_several_targets(key: str, cursor: Cursor, dialect: str) -> bool:
    if dialect != "mysql":
        return dialect == "oracle" and key == "INSERT" and cursor.peek().key in ("ALL", "FIRST", "WHEN")
    keys = [phrase.key for phrase in cursor.clause()] if key in ("UPDATE", "DELETE") else []
    if key == "DELETE":
        return keys[:1] != ["FROM"] or "USING" in keys
    if "SET" not in keys or not {",", "JOIN"} & set(keys[: keys.index("SET")]):
        return False
    # With a join, every column that is set must carry the name of the first table.
    own = {phrase.name[-1:] for phrase in cursor.clause()[: 3 if keys[1] == "AS" else 2]}
    assigned = takewhile(lambda pair: pair[0].key not in _ENDS_SET, pairwise(cursor.clause()[keys.index("SET") :]))
    return "," in keys[: keys.index("SET")] or any(
        column.name[-2:-1] not in own - {()} for before, column in assigned if before.key in ("SET", ",")
    )


def _alias(cursor: Cursor, name: Name) -> str:
    """Of the table that was just passed."""
    word = cursor.peek(cursor.peek().key == "AS")
    return word.name[0] if word.name and word.key not in _AFTER_TABLE else "".join(name[-1:])


def _names(phrases: list[Phrase]) -> frozenset[str]:
    return frozenset(phrase.name[0] for phrase in phrases if phrase.name)


def _compares(cursor: Cursor) -> bool:
    """Whether the FROM just passed is that of IS DISTINCT FROM, or of a partition's FOR VALUES FROM."""
    return (cursor.peek(-3).key, cursor.peek(-2).key) in (("IS", "DISTINCT"), ("NOT", "DISTINCT"), ("FOR", "VALUES"))


def _paths(arguments: list[Phrase]) -> Iterator[str]:
    """The files that a function's first argument names. A part that is computed could be anything."""
    for first in split(arguments)[:1]:
        if first[-1].kind == "group" and (len(first) == 1 or first[0].key in ("ARRAY", "LIST_VALUE")):
            for item in split(first[-1].inner):
                yield from _paths(item)
        else:
            runs = groupby((phrase for phrase in first if phrase.key != "|"), lambda phrase: phrase.kind == "string")
            yield "".join("".join(phrase.text for phrase in run) if is_text else "*" for is_text, run in runs)
