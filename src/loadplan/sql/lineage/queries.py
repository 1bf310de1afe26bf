"""Finds the tables that queries and row changes use.

It follows keywords and not a grammar, so it also reads clauses that are newer than itself. It errs towards
seeing a read: a name that no script writes orders nothing.
"""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from typing import Literal

from msgspec import Struct

from loadplan.sql.lineage.comparisons import MAX_TABLES
from loadplan.sql.lineage.functions import built_in_uses
from loadplan.sql.lineage.inserts import adds_only_constants, insert_columns, literals, stores_attributes
from loadplan.sql.lineage.phrases import STARTS_QUERY, Cursor, Name, Phrase, is_query, split
from loadplan.sql.lineage.purposes import Purposes, output_columns
from loadplan.sql.lineage.row_changes import adds_only_values, gives_no_rows, insert_note, row_writes
from loadplan.sql.lineage.selects import Local, Source
from loadplan.sql.lineage.slices import slice_notes
from loadplan.sql.lineage.target_tests import target_tests
from loadplan.sql.lineage.uses import ALONE, FILE, Use, Verb, unseen

_ENDS_FROM = {"WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "QUALIFY", "WINDOW"}
_ENDS_FROM |= {"SELECT", "SET", "RETURNING", "INTO", "VALUES"}
_SET_OPERATORS = {"UNION", "INTERSECT", "EXCEPT", "MINUS"}
_CHANGES = {"INSERT", "REPLACE", "MERGE", "UPDATE", "DELETE"}
STARTS_STATEMENT = STARTS_QUERY | _CHANGES
_TAKES_TABLE = {"TABLE", "PIVOT", "UNPIVOT", "PIVOT_WIDER", "PIVOT_LONGER", "SUMMARIZE", "DESCRIBE"}
_HAS_OWN_FROM = {"EXTRACT", "SUBSTRING", "SUBSTR", "TRIM", "OVERLAY"}
_AFTER_TABLE = _ENDS_FROM | _SET_OPERATORS | {"JOIN", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "NATURAL", "ANTI"}
_AFTER_TABLE |= {"SEMI", "ASOF", "POSITIONAL", "STRAIGHT_JOIN", "ON", "USING", "FROM", "FOR"}
_CLAUSE_WORDS = _ENDS_FROM | _SET_OPERATORS | _CHANGES | _TAKES_TABLE
_CLAUSE_WORDS |= {"FROM", "JOIN", "STRAIGHT_JOIN", "USING", "IN", "WITH", "DUPLICATE", "NEXT", "PREVIOUS"}
# Words that stand before a bracket, but are no function.
_KEYWORDS = set(
    """AND AS BY CASE ELSE EXISTS FILTER IN NOT ON OR OVER THEN WHEN ALL ANY DISTINCT KEY BETWEEN CHECK UNIQUE CONFLICT
    CHAR VARCHAR DECIMAL NUMERIC CAST TRY_CAST COALESCE NULLIF GREATEST LEAST EXTRACT TRIM TO ARRAY IF ELSIF
    WHILE REPLACE""".split()  # noqa: SIM905
)
# So common that the catalog is not asked for a routine of that name, which takes time.
COMMON_FUNCTIONS = frozenset(
    """SUBSTRING COUNT SUM MIN MAX AVG ROUND ABS UPPER LOWER LENGTH CONCAT CONCAT_WS MD5 SHA256 NOW DATE_TRUNC
    ROW_NUMBER RANK LAG LEAD RANGE GENERATE_SERIES UNNEST READ_CSV READ_PARQUET NEXTVAL SETVAL""".split()  # noqa: SIM905
)
COMMON_TYPES = frozenset(
    """INT INTEGER BIGINT SMALLINT INT2 INT4 INT8 SERIAL BIGSERIAL NUMERIC DECIMAL REAL FLOAT DOUBLE FLOAT8 TEXT VARCHAR
    CHAR CHARACTER BOOLEAN BOOL DATE TIME TIMESTAMP TIMESTAMPTZ INTERVAL UUID JSON JSONB BYTEA""".split()  # noqa: SIM905
)
_OPERATOR_SIGNS = frozenset("+-*/<>=~!@#%^&|`?")
_INTO_IS_OPTIONAL = {"mysql": ("INSERT", "REPLACE"), "oracle": ("DELETE",)}  # or its FROM
# By the schemas and prefixes that the databases reserve. Sequences and settings have rules of their own.
_CATALOG = {
    "read": re.compile(
        r"(?:.*\.)?(?:information_schema|performance_schema|pg_catalog|mysql|sys)\.\w+"
        r"|(?:(?:main|temp|system)\.)*(?!\w+_sequences?$)(?:(?:pg|sqlite|duckdb|pragma)_\w+|dbstat)"
    ),
    "function": re.compile(r"(?:.*\.)?(?!\w+_sequences$)(?:(?:duckdb|pragma|pg_stat)_\w+|pg_\w+_size|dbstat)"),
}
_ORACLE_CATALOG = re.compile(r"(?:user|all|dba)_(?:tab|ind|seg|obj|part|view)\w+|g?v\$\w+")

Ctes = dict[str, Local]
_Place = Literal["statement", "table", "exists", "value"]  # or brackets that stand for one of the last three


class _Block(Struct):
    """The statement being walked, and its present SELECT."""

    start: int  # of the SELECT, among the phrases
    first_use: int  # of the SELECT
    sources: list[Source] = []
    writes: list[Use] = []
    variables: list[str] = []  # that it sets
    kept: list[range] = []  # the uses of the SELECTs before an EXCEPT
    is_excepted: bool = False
    is_merge: bool = False
    has_aliases: bool = False  # as the targets of its writes


class QueryWalker:
    """`text` reads SQL that a function runs."""

    def __init__(self, dialect: str, uses: list[Use], text: Callable[[str], None], in_body: bool) -> None:
        self.dialect, self.uses, self.text, self.in_body = dialect, uses, text, in_body
        self.purposes = Purposes(uses)
        self._takes_table = _TAKES_TABLE | {"IN"} if dialect == "sqlite" else _TAKES_TABLE
        self._spellings: set[str] = set()
        self._in_exists = False

    def walk_statement(self, phrases: list[Phrase], variables: Sequence[str] = ()) -> None:
        """`variables` take its result."""
        self._walk(phrases, {}, "statement", variables)

    def walk_expression(self, phrases: list[Phrase]) -> None:
        """Or a query that is part of another statement."""
        self._walk(phrases, {}, "value")
        self._finish()

    def _finish(self) -> None:
        self.purposes.end_statement()
        if self._spellings and self.dialect == "postgresql":
            self.uses.append(Use("spellings", tuple(sorted(self._spellings))))
        self._spellings.clear()

    def _walk(self, phrases: list[Phrase], ctes: Ctes, place: _Place, variables: Sequence[str] = ()) -> None:
        if len(phrases) == 1 and phrases[0].kind != "group" and len(phrases[0].name) < 2 and place == "value":
            return
        cursor, first = Cursor(phrases), len(self.uses)
        block = _Block(0, first, variables=[*variables])
        if cursor.follows("WITH"):
            ctes = self._ctes(cursor, ctes)
            if place == "statement" and cursor.peek().key not in STARTS_STATEMENT and cursor.peek().kind != "group":
                self.uses.append(unseen("loadplan does not understand its WITH clause"))
        in_from = place == "table" and not cursor.at and cursor.peek().key not in STARTS_STATEMENT
        if in_from:
            self._source(cursor, ctes, block)
        elif cursor.peek().key in _CHANGES and (cursor.peek(1).kind != "group" or cursor.peek().key == "UPDATE"):
            in_from = self._change(cursor, block)
        while cursor:
            phrase = cursor.take()
            key = phrase.key
            if phrase.kind == "group":
                self._group(phrase, ctes, "value")
            elif phrase.kind == "symbol" and key != ",":
                self._symbol(cursor, block)
            elif key not in _CLAUSE_WORDS and not (key == "," and in_from):
                if phrase.name and cursor.peek().kind == "group":
                    self._function(phrase, cursor.take(), ctes)
                elif len(phrase.name) > 1:
                    self._column(phrase.name)
            elif key in _SET_OPERATORS and not (key == "EXCEPT" and cursor.peek(-2).key == "*"):
                self._end_select(phrases[block.start : cursor.at - 1], block, place)
                block.start, block.first_use, block.sources, in_from = cursor.at, len(self.uses), [], False
                block.is_excepted = key in ("EXCEPT", "MINUS") or (block.is_excepted and key == "INTERSECT")
            elif key == "USING" and cursor.peek().kind != "name" and not self._holds_tables(cursor, block):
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
            elif key in _CHANGES and cursor.peek().key == ("FROM" if key == "DELETE" else "INTO"):
                if cursor.peek(-2).key != "FOR":  # UPDATE INTO a variable
                    self.uses.append(unseen(f"loadplan does not understand what stands before its {key}"))
            elif key in _ENDS_FROM or key == "DUPLICATE":
                in_from = False
                if key == "INTO" and place == "statement":
                    self._into(cursor, block)
            elif key in ("NEXT", "PREVIOUS") and cursor.follows("VALUE", "FOR"):
                self._note("next_value" if key == "NEXT" else "last_value", cursor.name())
            elif phrase.kind == "name" and cursor.peek().kind == "group":
                self._function(phrase, cursor.take(), ctes)
        self._end_select(phrases[block.start :], block, place)
        inputs = range(first, len(self.uses))
        if block.variables:
            self.purposes.assign(block.variables, inputs, phrases)
        if place == "statement":
            self._finish()
        for use in self._resolve_aliases(block) if block.has_aliases else block.writes:  # they follow its reads
            self.write(use, inputs)

    def _holds_tables(self, cursor: Cursor, block: _Block) -> bool:
        """Whether the brackets after USING do."""
        inner = cursor.peek().inner
        return is_query(inner) or (bool(block.writes) and any(phrase.key == "JOIN" for phrase in inner))

    def _symbol(self, cursor: Cursor, block: _Block) -> None:
        before, sign = cursor.peek(-2), cursor.peek(-1).key
        if sign == "%" and cursor.peek().key in ("TYPE", "ROWTYPE"):
            self._note("mention", before.name[:-1] if cursor.take().key == "TYPE" else before.name)
        elif sign == ":" and cursor.peek().key == "=" and self.dialect == "mysql":
            block.variables += before.name[:1]
        elif self.dialect != "postgresql":
            return
        elif sign == ":" and before.key == ":":
            self._spell(self.type_spelling(cursor.peek()))
        elif sign == "." and cursor.peek().name:
            self._spell(f".{cursor.peek().name[0]}")
        elif sign in _OPERATOR_SIGNS and before.key != "SELECT" and (sign not in "*-+" or before.kind != "symbol"):
            start = cursor.at - 1
            while cursor.peek().key in _OPERATOR_SIGNS:
                cursor.take()
            operator = "".join(phrase.key for phrase in cursor.phrases[start : cursor.at])
            self._spell(operator, operator.rstrip("+-"))  # the rest may be a number's sign

    def _column(self, name: Name) -> None:
        if self.dialect in ("oracle", "mysql") and name[-1] in ("nextval", "currval"):
            self._note("next_value" if name[-1] == "nextval" else "last_value", name[:-1])
        if not name[0].isdigit():
            self._spellings.add(f".{name[-1]}")

    def _spell(self, *spellings: str) -> None:
        self._spellings.update(filter(None, spellings))

    def type_spelling(self, phrase: Phrase) -> str:
        return f"::{phrase.name[-1]}" if phrase.name and self.dialect == "postgresql" else ""

    def _group(self, group: Phrase, ctes: Ctes, place: _Place) -> None:
        start = len(self.uses)
        self._walk(group.inner, ctes, place)
        group.span = range(start, len(self.uses))

    def _end_select(self, phrases: list[Phrase], block: _Block, place: _Place) -> None:
        span = range(block.first_use, len(self.uses))
        if block.is_excepted:
            self.purposes.mark(span, "exclude")
            self.purposes.comparisons.subtract(block.kept[-MAX_TABLES:], [span])
            return
        block.kept.append(span)
        if block.sources or place == "statement" or is_query(phrases):
            self.purposes.analyze(phrases, block.sources, gives_columns=place != "exists")

    def write(self, use: Use, inputs: range, is_view: bool = False) -> None:
        """Note a write of the rows that were read in `inputs`."""
        if use.verb == "delete":
            self.purposes.delete(use.name, inputs)
        if use.verb == "temporary":
            self.purposes.temporary[use.name[-1]] = Local(is_view=is_view)
        elif use.effect and (local := self._temporary(use.name)):
            self.purposes.fill(local, inputs)
            if local.is_view and use.effect != ALONE:
                self.uses.append(unseen("it writes through a temporary view"))
        self.uses.append(use)

    def _temporary(self, name: Name) -> Local | None:
        return self.purposes.temporary.get(name[-1]) if name[:-1] in ((), ("temp",), ("pg_temp",)) else None

    def _into(self, cursor: Cursor, block: _Block) -> None:
        if cursor.skip("OUTFILE", "DUMPFILE"):
            block.writes.append(Use("write_file", (cursor.take().text,)))
        elif self.in_body or self.dialect == "mysql":
            cursor.skip("STRICT")
            block.variables = [name[0] for name in cursor.names()]
        elif not block.writes:
            temporary = cursor.skip("TEMP", "TEMPORARY", "UNLOGGED", "TABLE") & {"TEMP", "TEMPORARY"}
            if name := cursor.name():
                block.writes.append(Use("temporary" if temporary else "create", name))
                block.writes += [] if gives_no_rows(cursor.clause()) else [Use("append", name, effect=ALONE)]

    def _note(self, verb: Verb, name: Name) -> None:
        if name:
            self.uses.append(Use(verb, name))
        text = ".".join(name).lower() if verb in _CATALOG else ""
        if text and (_CATALOG[verb].fullmatch(text) or (self.dialect == "oracle" and _ORACLE_CATALOG.fullmatch(text))):
            self.uses.append(Use("read_all", () if self._in_exists else name))
        if verb in ("read", "function") and name[-1:] in (("pg_sequences",), ("duckdb_sequences",)):
            self.uses.append(Use("last_value", ()))

    def _ctes(self, cursor: Cursor, outer: Ctes) -> Ctes:
        recursive = bool(cursor.skip("RECURSIVE")) or self.dialect == "sqlite"
        found = []
        while len(cursor.peek().name) == 1:
            start, name = cursor.at, cursor.name()[0]
            columns = cursor.take().inner if cursor.peek().kind == "group" else []
            if cursor.follows("USING", "KEY"):
                cursor.take()
            defined = cursor.follows("AS")
            cursor.skip("NOT", "MATERIALIZED")
            if not defined or cursor.peek().kind != "group":
                cursor.at = start  # WITH TIME ZONE and the like
                break
            body = cursor.take()
            found.append((name, body, Local(_names(columns) or output_columns(body.inner))))
            while cursor.skip("SEARCH", "CYCLE"):
                cursor.until("SET")
                cursor.take()
                if cursor.peek().key in ("TO", "USING"):
                    cursor.until("USING")
                    cursor.take()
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
            if phrase.key[:1] in ("{", "$", "@", "&", "?", ":") and not self.in_body:
                self.uses.append(unseen(f"loadplan does not understand the {phrase.key} that stands for a table"))
            return
        cursor.take()
        if phrase.key == "ROWS" and cursor.follows("FROM"):
            return
        if phrase.kind == "group":
            self._group(phrase, ctes, "table")
            columns = output_columns(phrase.inner)
        elif phrase.kind == "name" and cursor.peek().kind == "group":
            if self.dialect == "duckdb" and phrase.key in ("HISTOGRAM", "HISTOGRAM_VALUES"):
                self._note("read", Cursor(cursor.peek().inner).name())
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
        source = Source(alias or _alias(cursor, phrase.name), range(start, len(self.uses)), columns, phrase.name)
        if source.name and columns is None and _renames_columns(cursor):  # any of its columns may be the one used
            self.uses.append(Use("take", ("value", "*"), (*self.purposes.comparisons.reads([source.span]),)))
        source.is_optional, source.is_output = bool(join & {"LEFT", "FULL"}), is_merged
        if is_denied or join & {"ANTI", "FULL"}:
            joined = [earlier.span for earlier in block.sources[-MAX_TABLES:]]
            self.purposes.comparisons.subtract(joined, [source.span])
            if "FULL" in join:
                self.purposes.comparisons.subtract([source.span], joined)
        if "ANTI" in join or is_denied:
            self.purposes.mark(source.span, "exclude")
            return
        for earlier in reversed(block.sources) if join & {"RIGHT", "FULL"} else ():
            if earlier.is_optional and earlier is not block.sources[-1]:
                break
            earlier.is_optional = True
        block.sources.append(source)

    def _change(self, cursor: Cursor, block: _Block) -> bool:
        """Note the target of the change that starts here, and say whether more tables may follow it."""
        key = cursor.take().key
        options = {cursor.take().key} if cursor.follows("OR") else set()
        if self.dialect == "mysql":
            options |= cursor.skip("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE")
        is_plain = key == "UPDATE" or cursor.follows("FROM" if key == "DELETE" else "INTO")
        cursor.skip("ONLY")
        if self.dialect == "mysql" and key == "DELETE" and (not is_plain or _is_using(cursor)):
            self._delete_from_join(cursor, block)
            return False
        is_known = is_plain or key in _INTO_IS_OPTIONAL.get(self.dialect, ())
        if not is_known or not (name := cursor.name()):
            self.uses.append(unseen(f"loadplan cannot tell which tables its {key} changes"))
            return False
        first, rest = len(self.uses), cursor.clause()
        if key not in ("INSERT", "REPLACE"):
            block.sources.append(Source(_alias(cursor, name), range(first, first), name=name, is_output=True))
        block.is_merge = key == "MERGE"
        block.writes += row_writes(key, name, options, rest)
        if (write := block.writes[-1]).effect and key in ("INSERT", "DELETE"):
            block.writes[-1:-1] = slice_notes(write, cursor.phrases, rest, write.effect.given)
        if write.verb == "append" and not adds_only_values(rest, options):
            block.writes.append(insert_note(name, cursor.phrases, rest))
            block.writes += [Use("attributes", name)] if stores_attributes(cursor.phrases) else []
            block.writes += (Use("skips", name, (Use("block", each),)) for each in target_tests(cursor.phrases, name))
            stored = literals(cursor.phrases, insert_columns(rest))
            block.writes.append(Use("literals", name, tuple(Use("block", each) for each in sorted({*stored}))))
        if write.verb in ("append", "merge") and adds_only_constants(cursor.phrases):
            block.writes.append(Use("constants", name))
        is_join = self.dialect == "mysql" and key == "UPDATE"
        if is_join and any(phrase.key in (",", "JOIN") for phrase in Cursor(rest).until("SET")):
            self._update_join(rest, block)
        return is_join

    def _delete_from_join(self, cursor: Cursor, block: _Block) -> None:
        """MySQL's DELETE a, b FROM a JOIN b, or DELETE FROM a, b USING a JOIN b."""
        while name := cursor.name():
            block.writes += row_writes("DELETE", name, set(), [Phrase("name", "JOIN")])
            cursor.skip(".", "*", ",")
            if cursor.peek().key in ("FROM", "USING"):
                break
        block.has_aliases = True

    def _update_join(self, rest: list[Phrase], block: _Block) -> None:
        """MySQL changes each table of the join whose name one of the columns carries."""
        assignments = Cursor(rest)
        assignments.until("SET")
        listed = takewhile(lambda phrase: phrase.key not in ("WHERE", "ORDER"), assignments.remainder())
        targets = dict.fromkeys(part[0].name[:-1] for part in split([*listed]))
        write = block.writes[-1]
        block.writes, block.has_aliases = [Use("change", name, effect=write.effect) for name in targets], True
        if (block.sources[0].alias,) not in targets and block.sources[0].name not in targets:
            self._note("read", block.sources[0].name)

    def _resolve_aliases(self, block: _Block) -> list[Use]:
        tables = {source.alias: source.name for source in block.sources}
        names = [use.name if len(use.name) > 1 else tables.get("".join(use.name)) for use in block.writes]
        unknown = unseen("it joins tables, and does not say which of them it changes")
        return [
            Use(use.verb, name, effect=use.effect) if name else unknown
            for use, name in zip(block.writes, names, strict=True)
        ]

    def _function(self, phrase: Phrase, group: Phrase, ctes: Ctes) -> None:
        arguments, start = group.inner, len(self.uses)
        if phrase.key in _HAS_OWN_FROM:
            arguments = [each for each in arguments if each.key != "FROM"]
        elif phrase.key == "CAST":
            self._spell(*(self.type_spelling(after) for word, after in pairwise(arguments) if word.key == "AS"))
        elif phrase.key not in _KEYWORDS:
            self.uses += built_in_uses(phrase.name[-1], arguments, self.dialect, self.text)
        if phrase.key in COMMON_FUNCTIONS:
            self._spellings.add(f"{phrase.name[-1]}(")
        elif phrase.key not in _KEYWORDS:
            self._note("function", phrase.name)
        phrase.span, start = range(start, len(self.uses)), len(self.uses)
        outer, self._in_exists = self._in_exists, self._in_exists or phrase.key == "EXISTS"
        self._walk(arguments, ctes, "exists" if phrase.key == "EXISTS" else "value")
        self._in_exists = outer
        group.span = range(start, len(self.uses))


def _is_using(cursor: Cursor) -> bool:
    """Whether a USING follows the tables of a DELETE FROM."""
    return any(phrase.key == "USING" for phrase in takewhile(lambda each: each.key != "WHERE", cursor.clause()))


def _alias(cursor: Cursor, name: Name) -> str:
    """Of the table that was just passed."""
    word = cursor.peek(cursor.peek().key == "AS")
    return word.name[0] if word.name and word.key not in _AFTER_TABLE else "".join(name[-1:])


def _renames_columns(cursor: Cursor) -> bool:
    """Whether the table that was just passed has an alias with a list of columns."""
    return bool(_alias(cursor, ())) and cursor.peek(1 + (cursor.peek().key == "AS")).kind == "group"


def _names(phrases: list[Phrase]) -> frozenset[str]:
    return frozenset(phrase.name[0] for phrase in phrases if phrase.name)


def _compares(cursor: Cursor) -> bool:
    """Whether the FROM just passed is that of IS DISTINCT FROM, or of a partition's FOR VALUES FROM."""
    return (cursor.peek(-3).key, cursor.peek(-2).key) in (("IS", "DISTINCT"), ("NOT", "DISTINCT"), ("FOR", "VALUES"))
