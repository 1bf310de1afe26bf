"""Finds the tables that queries and row changes use, in statements and in routine bodies alike.

It follows keywords and not a grammar, so it also reads PL/pgSQL and syntax newer than itself. It errs towards
seeing a read: a name that no script writes orders nothing.
"""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise, takewhile

from loadplan.sql.lineage.phrases import NOTHING, Cursor, Name, Phrase, parse_phrases
from loadplan.sql.lineage.uses import FILE, Use, Verb, unseen

_STARTS_QUERY = {"SELECT", "WITH", "VALUES", "FROM", "TABLE", "PIVOT", "UNPIVOT", "SUMMARIZE", "DESCRIBE"}
_ENDS_FROM = {"WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "QUALIFY", "WINDOW", "UNION", "INTERSECT", "EXCEPT"}
_ENDS_FROM |= {"SELECT", "SET", "RETURNING", "LOOP", "INTO", "VALUES", ";"}
_ENDS_SET = {"WHERE", "ORDER"}
_CHANGES = {"INSERT", "REPLACE", "MERGE", "UPDATE", "DELETE"}
_TAKES_TABLE = {"TABLE", "PIVOT", "UNPIVOT", "SUMMARIZE", "DESCRIBE"}
_BEFORE_STATEMENT = {";", "BEGIN", "THEN", "ELSE", "LOOP", "ATOMIC", "QUERY", "IN", "FOR"}  # in a routine's body
_HAS_OWN_FROM = {"EXTRACT", "SUBSTRING", "SUBSTR", "TRIM", "OVERLAY"}
# Words that stand before a bracket but are no user's function, and the commonest built-in ones.
_NO_ROUTINE = set(
    """AND AS BY CASE ELSE EXISTS FILTER IN NOT ON OR OVER SELECT THEN USING VALUES WHEN WHERE ALL ANY DISTINCT KEY
    UNION CHECK UNIQUE CONFLICT CHAR VARCHAR DECIMAL NUMERIC CAST TRY_CAST COALESCE NULLIF GREATEST LEAST EXTRACT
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
        self._starts = _BEFORE_STATEMENT if in_body else {";"}
        if in_body and dialect == "mysql":
            self._starts = self._starts - {"FOR"} | {"DO", "REPEAT"}
        self._takes_table = _TAKES_TABLE | {"IN"} if dialect == "sqlite" else _TAKES_TABLE

    def walk(
        self, phrases: list[Phrase], outer: frozenset[str] = frozenset(), *, top: bool = False, table: bool = False
    ) -> None:
        """`outer` are the CTEs in scope. `table` is set inside brackets that stand where a table does."""
        cursor, ctes, in_from, target = Cursor(phrases), outer, table, len(self.uses)
        in_query = False  # where THEN and ELSE belong to an expression, and start no statement
        if table and cursor.peek().key not in _STARTS_QUERY:
            self._source(cursor, ctes)
        while cursor:
            if top and not in_query and (not cursor.at or cursor.peek(-1).key in self._starts) and self.command(cursor):
                continue
            phrase = cursor.take()
            key = phrase.key
            if phrase.kind == "group":
                self.walk(phrase.inner, ctes)
            elif key in (";", "LOOP"):
                in_from, in_query, ctes = False, False, outer
            elif key == "USING" and cursor.peek().kind != "name":  # a join's columns, or a subquery
                in_from = True
            elif key in ("FROM", "JOIN", "USING") or (key == "," and in_from):
                if not _compares(cursor):
                    in_from = True
                    self._source(cursor, ctes)
            elif key in self._takes_table:
                if cursor.peek().kind != "group" and cursor.peek().key not in _STARTS_QUERY:
                    self._source(cursor, ctes)
            elif key == "WITH":
                ctes = self._ctes(cursor, ctes)
            elif key in _CHANGES:
                at = len(self.uses)
                if self._change(key, cursor):
                    target, in_from, in_query = at, False, True
                elif key == "UPDATE" and cursor.peek(-2).key in ("DO", "KEY") and target < at:
                    self.uses[target] = Use("change", self.uses[target].name)  # an upsert
            elif key in _ENDS_FROM:
                in_from, in_query = False, in_query or key == "SELECT"
                if key == "INTO" and top and not self.in_body and not cursor.skip("OUTFILE", "DUMPFILE"):
                    # SELECT INTO; in a body it fills a variable
                    temporary = cursor.skip("TEMP", "TEMPORARY", "UNLOGGED", "TABLE") & {"TEMP", "TEMPORARY"}
                    self._note("temporary" if temporary else "create", name := cursor.name())
                    self._note("append", name)
            elif key in ("REFERENCES", "SETOF", "LIKE", "%"):
                self._declaration(key, cursor)
            elif phrase.kind == "name" and cursor.peek().kind == "group":
                self._function(phrase, cursor.take().inner, ctes)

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

    def _ctes(self, cursor: Cursor, ctes: frozenset[str]) -> frozenset[str]:
        recursive = bool(cursor.skip("RECURSIVE")) or self.dialect == "sqlite"
        found = []
        while len(cursor.peek().name) == 1:
            start, name = cursor.at, cursor.name()[0]
            cursor.at += cursor.peek().kind == "group"
            cursor.at += cursor.follows("USING", "KEY")
            defined = cursor.follows("AS")
            cursor.skip("NOT", "MATERIALIZED")
            if not defined or cursor.peek().kind != "group":
                cursor.at = start  # WITH TIME ZONE and the like
                break
            found.append((name, cursor.take().inner))
            if not cursor.follows(","):
                break
        if recursive:
            ctes = ctes.union(name for name, _ in found)
        for name, body in found:
            self.walk(body, ctes)  # where its own name still means the table
            ctes |= {name}
        return ctes

    def _source(self, cursor: Cursor, ctes: frozenset[str]) -> None:
        cursor.skip("LATERAL", "ONLY")
        if cursor.peek(1).key == ":" and cursor.peek(2).key != ":":  # DuckDB's alias in front
            cursor.at += 2
        if (phrase := cursor.peek()).kind == "symbol":
            return
        cursor.take()
        if phrase.kind == "group":
            self.walk(phrase.inner, ctes, table=True)
        elif phrase.kind == "name" and cursor.peek().kind == "group":
            self._function(phrase, cursor.take().inner, ctes)
        elif self.dialect == "duckdb" and not phrase.key and len(phrase.name) < 2 and FILE.match(phrase.text):
            self._note("read_file", (phrase.text,))
        elif phrase.kind == "string":
            self._note("read", tuple(phrase.text.lower().split(".")))
        elif len(phrase.name) > 1 or phrase.name[0] not in ctes:  # only an unqualified name can be a CTE
            self._note("read", phrase.name)

    def _change(self, key: str, cursor: Cursor) -> bool:
        """Note the target, if the word starts a change of rows and is not, say, FOR UPDATE or the function replace."""
        start = cursor.at
        conflict = cursor.take().key if cursor.follows("OR") else ""
        verb: Verb | None = None
        if self.dialect == "mysql":
            cursor.skip("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE")
        opens = not start - 1 or cursor.phrases[start - 2].key in self._starts
        if opens and _has_several_targets(key, cursor, self.dialect):
            self.uses.append(unseen(f"its {key} can change several tables"))
        bare = opens and key in _INTO_IS_OPTIONAL.get(self.dialect, ())
        if key != "UPDATE" and (cursor.follows("FROM" if key == "DELETE" else "INTO") or bare):
            verb = "append" if key == "INSERT" and conflict != "REPLACE" else "change"
        cursor.skip("ONLY")
        if key == "UPDATE" and opens and self.dialect == "mysql":
            verb = "change"  # joins may stand before its SET
        elif key == "UPDATE" and cursor.peek().key != "SET" and "SET" in (cursor.peek(at).key for at in (1, 2, 3)):
            verb = "change" if cursor.peek(-2).key != "ON" else None
        if not verb or cursor.peek().kind != "name":
            cursor.at = start
            return False
        name = cursor.name()
        if key == "DELETE":
            keys = [phrase.key for phrase in cursor.clause()]
            if "RETURNING" in keys:  # it takes the rows elsewhere, so it does not merely clear the way
                self._note("read", name)
            condition = keys[keys.index("WHERE") + 1 :] if "WHERE" in keys else ["TRUE"]
            verb = "empty" if condition in (["TRUE"], ["1", "=", "1"]) and "USING" not in keys else "change"
        self._note(verb, name)
        return True

    def _function(self, phrase: Phrase, arguments: list[Phrase], ctes: frozenset[str]) -> None:
        name, strings = phrase.name[-1], [each.text for each in arguments if each.kind == "string"]
        constant = bool(arguments) and arguments[0].kind == "string" and Cursor(arguments).peek(1).key in ("", ",")
        if phrase.key in _HAS_OWN_FROM:
            arguments = [each for each in arguments if each.key != "FROM"]
        elif name == "set_config" and strings[:1] == ["search_path"]:
            self.uses.append(self._search_path(_split(arguments)[1:2]))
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
        self.walk(arguments, ctes)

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


def _compares(cursor: Cursor) -> bool:
    """Whether the FROM just passed is that of IS DISTINCT FROM, or of a partition's FOR VALUES FROM."""
    return (cursor.peek(-3).key, cursor.peek(-2).key) in (("IS", "DISTINCT"), ("NOT", "DISTINCT"), ("FOR", "VALUES"))


def _split(phrases: list[Phrase]) -> list[list[Phrase]]:
    return [list(part) for is_comma, part in groupby(phrases, lambda phrase: phrase.key == ",") if not is_comma]


def _paths(arguments: list[Phrase]) -> Iterator[str]:
    """The files that a function's first argument names. A part that is computed could be anything."""
    for first in _split(arguments)[:1]:
        if first[-1].kind == "group" and (len(first) == 1 or first[0].key in ("ARRAY", "LIST_VALUE")):
            for item in _split(first[-1].inner):
                yield from _paths(item)
        else:
            runs = groupby((phrase for phrase in first if phrase.key != "|"), lambda phrase: phrase.kind == "string")
            yield "".join("".join(phrase.text for phrase in run) if is_text else "*" for is_text, run in runs)
