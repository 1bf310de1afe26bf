"""Finds the tables that queries and row changes use, in statements and in routine bodies alike.

It follows keywords and not a grammar, so it also reads PL/pgSQL and syntax newer than itself. It errs towards
seeing a read: a name that no script writes orders nothing.
"""

import re
from collections.abc import Callable

from loadplan.sql.lineage.phrases import Cursor, Name, Phrase
from loadplan.sql.lineage.uses import FILE, Use, Verb, unseen

_STARTS_QUERY = {"SELECT", "WITH", "VALUES", "FROM", "TABLE", "PIVOT", "UNPIVOT", "SUMMARIZE", "DESCRIBE"}
_ENDS_FROM = {"WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "QUALIFY", "WINDOW", "UNION", "INTERSECT", "EXCEPT"}
_ENDS_FROM |= {"SELECT", "SET", "RETURNING", "LOOP", "INTO", ";"}
_HAS_OWN_FROM = {"EXTRACT", "SUBSTRING", "SUBSTR", "TRIM", "OVERLAY"}
# Words that stand before a bracket but are no user's function, and the commonest built-in ones.
_NO_ROUTINE = set(
    """AND AS BY CASE ELSE EXISTS FILTER IN NOT ON OR OVER SELECT THEN USING VALUES WHEN WHERE ALL ANY DISTINCT KEY
    UNION CHECK UNIQUE CONFLICT CHAR VARCHAR DECIMAL NUMERIC CAST TRY_CAST COALESCE NULLIF GREATEST LEAST EXTRACT
    SUBSTRING TRIM COUNT SUM MIN MAX AVG ROUND ABS UPPER LOWER LENGTH CONCAT CONCAT_WS MD5 SHA256 NOW DATE_TRUNC
    ROW_NUMBER RANK LAG LEAD RANGE GENERATE_SERIES UNNEST READ_CSV READ_PARQUET""".split()  # noqa: SIM905
)
_READS_FILES = re.compile(r"read_\w+|\w+_scan|glob|st_read")
_RUNS_TEXT = re.compile(
    r"query|dblink_exec|(?:postgres|mysql)_execute|json_execute_serialized_sql|query_to_xml\w*|crosstab\d?"
)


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
        self._starts = {";", "BEGIN", "THEN", "ELSE", "LOOP", "ATOMIC", "QUERY", "IN", "FOR"} if in_body else {";"}

    def walk(
        self, phrases: list[Phrase], outer: frozenset[str] = frozenset(), *, top: bool = False, table: bool = False
    ) -> None:
        """`outer` are the CTEs in scope. `table` is set inside brackets that stand where a table does."""
        cursor, ctes, in_from, target = Cursor(phrases), outer, table, len(self.uses)
        if table and cursor.peek().key not in _STARTS_QUERY:
            self._source(cursor, ctes)
        while cursor:
            if top and (not cursor.at or cursor.peek(-1).key in self._starts) and self.command(cursor):
                continue
            phrase = cursor.take()
            key = phrase.key
            if phrase.kind == "group":
                self.walk(phrase.inner, ctes)
            elif key == "FROM" and cursor.peek(-2).key == "DISTINCT" and cursor.peek(-3).key in ("IS", "NOT"):
                continue
            elif (
                key in ("FROM", "JOIN") or (key == "," and in_from) or (key == "USING" and cursor.peek().kind == "name")
            ):
                in_from = True
                self._source(cursor, ctes)
            elif key in ("TABLE", "PIVOT", "UNPIVOT", "SUMMARIZE", "DESCRIBE") or (
                key == "IN" and self.dialect == "sqlite"
            ):
                if cursor.peek().kind != "group" and cursor.peek().key not in _STARTS_QUERY:
                    self._source(cursor, ctes)
            elif key == "WITH":
                ctes = self._ctes(cursor, ctes)
            elif key in ("INSERT", "REPLACE", "MERGE", "UPDATE", "DELETE"):
                at = len(self.uses)
                if self._change(key, cursor):
                    target, in_from = at, False
                elif key == "UPDATE" and cursor.peek(-2).key == "DO" and target < at:
                    self.uses[target] = Use("change", self.uses[target].name)  # an upsert
            elif key in _ENDS_FROM:
                in_from, ctes = False, outer if key == ";" else ctes
                if key == "INTO" and top and not self.in_body:  # SELECT INTO; in a body it fills a variable
                    temporary = cursor.skip("TEMP", "TEMPORARY", "UNLOGGED", "TABLE") & {"TEMP", "TEMPORARY"}
                    self._note("temporary" if temporary else "create", name := cursor.name())
                    self._note("append", name)
            elif key == "REFERENCES":
                self._note("references", cursor.name())
            elif key == "SETOF" or (
                key == "LIKE" and not top and cursor.peek(-2).key in ("", ",") and cursor.peek(-2).kind == "symbol"
            ):
                self._note("mention", cursor.name())
            elif key == "%" and cursor.peek().key in ("TYPE", "ROWTYPE"):
                self._note("mention", cursor.peek(-2).name[: -1 if cursor.peek().key == "TYPE" else None])
            elif phrase.kind == "name" and cursor.peek().kind == "group":
                self._function(phrase, cursor.take().inner, ctes)

    def _note(self, verb: Verb, name: Name) -> None:
        if name:
            self.uses.append(Use(verb, name))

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
        if key != "UPDATE" and cursor.follows("FROM" if key == "DELETE" else "INTO"):
            verb = "append" if key == "INSERT" and conflict != "REPLACE" else "change"
        cursor.skip("ONLY")
        if key == "UPDATE" and cursor.peek().key != "SET" and "SET" in (cursor.peek(ahead).key for ahead in (1, 2, 3)):
            verb = "change" if cursor.peek(-2).key != "ON" else None
        if not verb or cursor.peek().kind != "name":
            cursor.at = start
            return False
        name = cursor.name()
        if key == "DELETE":
            keys = [phrase.key for phrase in cursor.clause()]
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
            path = tuple(part.strip(' "') for part in strings[1].split(",")) if len(strings) > 1 else None
            self.uses.append(unseen("it computes its search path") if path is None else Use("search_path", path))
        elif self.dialect == "duckdb" and _READS_FILES.fullmatch(name):
            self.uses += [Use("read_file", (text,)) for text in strings]
        elif _RUNS_TEXT.fullmatch(name) or name == "query_table":
            if not constant or name.endswith(("exec", "execute", "sql")):
                self.uses.append(unseen(f"it hands SQL to {name}()"))
            else:
                self.text(f"table {strings[0]}" if name == "query_table" else strings[0])
        if phrase.key not in _NO_ROUTINE:
            self._note("function", phrase.name)
        self.walk(arguments, ctes)
