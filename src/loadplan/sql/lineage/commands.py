"""Finds what DDL, COPY, CALL, DO and settings use. The queries inside them go to `queries`."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import pairwise
from pathlib import PurePath

from loadplan.sql.lineage.phrases import Cursor, Name, Phrase, parse_phrases
from loadplan.sql.lineage.queries import QueryWalker
from loadplan.sql.lineage.row_changes import gives_no_rows, row_verbs
from loadplan.sql.lineage.uses import READS, ROW_WRITES, Use, Verb, unseen
from loadplan.sql.tokens import SqlError

_MODIFIERS = ("OR", "REPLACE", "GLOBAL", "LOCAL", "TEMP", "TEMPORARY", "UNLOGGED", "UNIQUE", "CONSTRAINT")
_VARIETIES = ("MATERIALIZED", "RECURSIVE", "FOREIGN", "VIRTUAL")
# After these, ALTER TABLE leaves the rows and columns as they were.
_HARMLESS_ALTERS = {"OWNER", "CONSTRAINT", "PRIMARY", "FOREIGN", "UNIQUE", "CHECK", "CLUSTER"}
_INLINE_BODIES = ("mysql", "oracle", "mssql")  # where a routine's body is no string, and ends its statement
_STARTS_BODY = {"BEGIN", "IS", "AS", "DECLARE", "RETURN", "IF", "CASE", "CALL", "SET", "WITH", "SELECT", "INSERT"}
_STARTS_BODY |= {"REPLACE", "UPDATE", "DELETE", "TRUNCATE", "CREATE", "DROP", "ALTER", "RENAME", "EXECUTE"}
_KINDS = ("TABLE", "VIEW", "FUNCTION", "PROCEDURE", "TRIGGER", "EVENT", "PACKAGE")
_BEFORE_KIND = ("DEFINER", "ALGORITHM", "SQL", "AGGREGATE", "EDITIONABLE", "NONEDITIONABLE", "FORCE", "PRIVATE")


def find_uses(sql: str, dialect: str) -> list[Use]:
    """In the order in which they happen."""
    return find_script_uses([sql], dialect)[0]


def find_script_uses(statements: Iterable[str | list[Use]], dialect: str) -> list[list[Use]]:
    """For each statement, unless they are given. A later one can show why an earlier one reads a table."""
    scanner, ends = _Scanner(dialect, in_body=False), [0]
    for statement in statements:
        try:
            if isinstance(statement, str):
                scanner.queries.walk(parse_phrases(statement, dialect), place="top")
            else:
                scanner.uses += statement
        except RecursionError:
            scanner.uses.append(unseen("its brackets are nested too deeply"))
        except SqlError as error:
            scanner.uses.append(unseen(f"a body in it cannot be read ({error})"))
        ends.append(len(scanner.uses))
    scanner.queries.purposes.resolve()
    return [_named(scanner.uses[start:end]) for start, end in pairwise(ends)]


def _named(uses: list[Use]) -> list[Use]:
    """Without the reads of CTEs."""
    return [use for use in uses if use.name or use.verb not in READS]


class _Scanner:
    """The method `_on_WORD` reads the statement that starts with WORD, and leaves the rest to the query walker."""

    def __init__(self, dialect: str, in_body: bool) -> None:
        self.dialect, self.in_body = dialect, in_body
        self.uses: list[Use] = []
        self.queries = QueryWalker(dialect, self.uses, self.command, self.text, in_body)

    def scan(self, phrases: list[Phrase]) -> list[Use]:
        self.queries.walk(phrases, place="top")
        self.queries.purposes.resolve()
        return _named(self.uses)

    def text(self, sql: str) -> None:
        self.uses += find_uses(sql, self.dialect)

    def _inner(self, phrases: list[Phrase], in_body: bool = False) -> tuple[Use, ...]:
        return tuple(_Scanner(self.dialect, in_body).scan(phrases))

    def _note(self, verb: Verb, *names: Name) -> None:
        self.uses += [Use(verb, name) for name in names if name]

    def command(self, cursor: Cursor) -> bool:
        handler = getattr(self, f"_on_{cursor.peek().key.lower()}", None) if cursor.peek().key.isalpha() else None
        # In a body, the word may be a variable or a column: `then copy := 1`.
        after = cursor.peek(1)
        if (
            not handler
            or after.key in ("END", "ELSE", "WHEN")
            or (after.kind == "symbol" and after.key not in ("", ";"))
        ):
            return False
        cursor.take()
        handler(cursor)
        return True

    def _on_create(self, cursor: Cursor) -> None:
        modifiers = cursor.skip(*_MODIFIERS, *_VARIETIES)
        if cursor.peek().key in _BEFORE_KIND:
            while cursor and cursor.peek().key not in _KINDS:
                modifiers.add(cursor.take().key)
        kind = cursor.take().key
        ensures = cursor.follows("IF", "NOT", "EXISTS")
        cursor.skip("AUTHORIZATION")
        if kind in ("INDEX", "POLICY", "STATISTICS"):
            self._annotate_after(cursor, "ON", "FROM")
            return
        name, temporary = cursor.name(), bool(modifiers & {"TEMP", "TEMPORARY"})
        if kind in ("TABLE", "VIEW"):
            self._create_relation(
                cursor, name, kind, "temporary" if temporary else "ensure" if ensures else "create", modifiers
            )
        elif kind in ("FUNCTION", "PROCEDURE", "MACRO", "PACKAGE") or (kind == "EVENT" and self.dialect == "mysql"):
            self._create_routine(cursor, name)
        elif kind in ("TRIGGER", "RULE"):
            self._create_trigger(cursor, kind)
        elif kind == "SCHEMA" or (kind == "DATABASE" and self.dialect == "mysql"):
            self._note("ensure_schema" if ensures else "create_schema", name)
        elif kind in ("TYPE", "DOMAIN", "SEQUENCE", "EXTENSION"):
            self._note("extension" if kind == "EXTENSION" else "define", name)

    def _create_relation(self, cursor: Cursor, name: Name, kind: str, verb: Verb, modifiers: set[str]) -> None:
        rest = Cursor(cursor.rest())
        parents = [rest.name()] if rest.follows("PARTITION", "OF") else []
        keys = [phrase.key for phrase in rest.phrases]
        if "INHERITS" in keys:
            parents += Cursor(rest.peek(keys.index("INHERITS") + 1).inner).names()
        if not name:
            return
        if kind == "VIEW" and "MATERIALIZED" not in modifiers and verb != "temporary":
            self.uses.append(Use("view", name, self._inner(rest.phrases)))
            return
        start = len(self.uses)
        self.queries.walk(rest.phrases)
        span, is_filled = range(start, len(self.uses)), "AS" in keys or "SELECT" in keys
        if is_filled and gives_no_rows(rest.phrases):
            is_filled = False
            for at in (at for at in span if self.uses[at].verb in READS):
                self.uses[at] = Use("mention", self.uses[at].name) if self.uses[at].name else self.uses[at]
        inner = tuple(self.uses[start:])
        self.queries.write(Use(verb, name), span)
        if is_filled:
            self.queries.write(Use("append", name), span)
        if kind == "VIEW" and verb != "temporary":
            self.uses.append(Use("on_write", name, self._inner(rest.phrases)))  # a refresh runs its query again
        self._link(name, inner, parents)

    def _link(self, name: Name, inner: tuple[Use, ...], parents: list[Name]) -> None:
        if keys := tuple(Use("foreign_key", use.name) for use in inner if use.verb == "references"):
            self.uses.append(Use("on_write", name, keys))
        self._note("mention", *parents)
        self.uses += [Use("partition", name, (Use("read", parent),)) for parent in parents]

    def _create_routine(self, cursor: Cursor, name: Name) -> None:
        if self.dialect == "duckdb":
            language, body = "sql", self._inner(cursor.rest()[1:])
        elif self.dialect in _INLINE_BODIES:
            language, body = "", self._inline_body(cursor)
        else:
            atomic = any(phrase.key == "ATOMIC" for phrase in cursor.clause())
            phrases = cursor.phrases[cursor.at :] if atomic else cursor.clause()
            cursor.at += len(phrases)
            language, body = self._body(Cursor(phrases), "sql")
        self.uses.append(Use("routine", name, body))
        # The database checks a SQL body as it is created, but only the declarations of PL/pgSQL.
        checked = {"mention"} | READS | ROW_WRITES if language == "sql" else {"mention"}
        self._note("mention", *(use.name for use in body if use.verb in checked))

    def _inline_body(self, cursor: Cursor) -> tuple[Use, ...]:
        while cursor and cursor.peek().key not in _STARTS_BODY:
            cursor.take()
        phrases, cursor.at = cursor.phrases[cursor.at :], len(cursor.phrases)
        return self._inner(phrases, in_body=True)

    def _body(self, options: Cursor, language: str) -> tuple[str, tuple[Use, ...]]:
        """Of a routine or a DO block, with the search path that it sets for itself."""
        source, own = None, _Scanner(self.dialect, in_body=True)
        while options:
            phrase = options.take()
            if phrase.key == "LANGUAGE":
                language = options.take().text.lower()
            elif phrase.key == "SET":
                own._on_set(options)
            elif phrase.key == "SETOF":
                own._note("mention", options.name())
            elif phrase.key in ("RETURN", "ATOMIC"):
                own.scan(options.phrases[options.at :])
                break
            elif phrase.kind == "string" and source is None and (options.peek(-2).key == "AS" or options.at <= 3):
                source = phrase.text
        if language not in ("sql", "plpgsql"):
            return language, () if language in ("c", "internal") else (unseen(f"it runs {language} code"),)
        return language, tuple(own.scan(parse_phrases(source or "", self.dialect)))

    def _create_trigger(self, cursor: Cursor, kind: str) -> None:
        cursor.skip_past("ON" if kind == "TRIGGER" else "TO")
        table = cursor.name()
        if self.dialect in _INLINE_BODIES:
            self.uses += [Use("trigger", table), Use("on_write", table, self._inline_body(cursor))]
            return
        if kind == "RULE":
            cursor.skip_past("DO")  # which starts no block here
        phrases = cursor.phrases[cursor.at :] if self.dialect == "sqlite" else cursor.clause()
        cursor.at += len(phrases)
        self.uses += [Use("trigger", table), Use("on_write", table, self._inner(phrases))]

    def _on_drop(self, cursor: Cursor) -> None:
        cursor.skip("MATERIALIZED", "FOREIGN", "TEMPORARY")
        kind = cursor.take().key
        kind = "SCHEMA" if kind == "DATABASE" and self.dialect == "mysql" else kind
        cursor.follows("IF", "EXISTS")
        if kind in ("TABLE", "VIEW", "SCHEMA"):
            self._note("drop_schema" if kind == "SCHEMA" else "drop", *cursor.names())
        cursor.rest()

    def _on_alter(self, cursor: Cursor) -> None:
        cursor.skip("MATERIALIZED", "FOREIGN")
        if cursor.take().key not in ("TABLE", "VIEW"):
            if any(phrase.key == "RENAME" for phrase in cursor.rest()) and cursor.phrases[1].key == "SCHEMA":
                self.uses.append(unseen("it renames a schema"))
            return
        cursor.follows("IF", "EXISTS")
        cursor.skip("ONLY")
        name = cursor.name()
        if (moves := cursor.follows("SET", "SCHEMA")) or cursor.follows("RENAME", "TO"):
            new = (*cursor.name(), *name[-1:]) if moves else (*name[:-1], *cursor.name()[-1:])
            self._move(name, new)
        elif cursor.follows("ATTACH", "PARTITION"):
            self._note("read", part := cursor.name())
            self._note("append", name)
            self._link(part, (), [name])
        else:
            rest = cursor.rest()
            harmless = rest[:1] and rest[0].key != "DROP" and {phrase.key for phrase in rest[:2]} & _HARMLESS_ALTERS
            self._note("annotate" if harmless else "alter", name)
            self.uses += (inner := self._inner(rest[1:]))
            # A foreign key added to a filled table is checked against its parent's rows.
            self._note("annotate", *(use.name for use in inner if use.verb == "references" and harmless))
            self._link(name, inner, [])

    def _move(self, old: Name, new: Name) -> None:
        self.uses += [Use("read", old), Use("drop", old), Use("create", new), Use("append", new)]

    def _on_rename(self, cursor: Cursor) -> None:
        cursor.skip("TABLE", "TABLES", "IF", "EXISTS")
        while (old := cursor.name()) and cursor.follows("TO") and (new := cursor.name()):
            self._move(old, new)
            cursor.follows(",")

    def _on_load(self, cursor: Cursor) -> None:
        if cursor.skip("DATA", "XML"):
            cursor.skip_past("INFILE")
            self._note("read_file", (cursor.take().text,))
            options, name = cursor.skip("REPLACE", "IGNORE", "INTO", "TABLE"), cursor.name()
            self.queries.walk(cursor.rest())
            for verb in row_verbs("INSERT", options, []):
                self._note(verb, name)

    def _on_truncate(self, cursor: Cursor) -> None:
        cursor.skip("TABLE")
        self._note("empty", *(names := cursor.names()))
        if "CASCADE" in cursor.skip("RESTART", "CONTINUE", "IDENTITY", "CASCADE"):
            self._note("cascade", *names)

    def _on_refresh(self, cursor: Cursor) -> None:
        cursor.skip("MATERIALIZED", "VIEW", "CONCURRENTLY")
        self._note("append", cursor.name())  # like appends, refreshes follow its creation and may come in any order

    def _on_copy(self, cursor: Cursor) -> None:
        if cursor.follows("FROM", "DATABASE"):
            self.uses.append(unseen("it copies a whole database"))
            return
        source = cursor.take()
        self.queries.walk(source.inner)
        cursor.at += cursor.peek().kind == "group"
        loads, file = cursor.take().key == "FROM", cursor.peek()
        path = (file.text,) if file.kind == "string" else ()
        self._note("read_file" if loads else "read", path if loads else source.name)
        self._note("append" if loads else "write_file", source.name if loads else path)
        cursor.rest()

    def _on_call(self, cursor: Cursor) -> None:
        if self.dialect in ("postgresql", "mysql"):  # DuckDB calls table functions
            self._note("call", cursor.name())

    def _on_do(self, cursor: Cursor) -> None:
        if self.dialect != "mysql":  # where it evaluates an expression, or opens a loop
            self.uses.append(Use("block", (), self._body(Cursor(cursor.rest()), "plpgsql")[1]))

    def _on_begin(self, cursor: Cursor) -> None:
        if cursor.follows("NOT", "ATOMIC") and not self.in_body:
            self.uses.append(Use("block", (), self._inner(cursor.phrases[cursor.at :], in_body=True)))
            cursor.at = len(cursor.phrases)

    def _on_execute(self, cursor: Cursor) -> None:
        if not self.in_body and self.dialect != "mysql":  # whose PREPARE takes a string
            return  # a prepared statement, whose PREPARE has been read
        if cursor.peek().kind == "string" and cursor.peek(1).key in (";", "INTO", "USING", "LOOP"):
            self.text(cursor.take().text)
        else:
            self.uses.append(unseen("it builds SQL as it runs (EXECUTE)"))

    def _on_import(self, cursor: Cursor) -> None:
        self.uses.append(unseen("it imports or exports a whole database or schema"))

    _on_export = _on_import

    def _on_set(self, cursor: Cursor) -> None:
        cursor.skip("SESSION", "LOCAL")
        if cursor.skip("SEARCH_PATH", "SCHEMA"):
            cursor.skip("TO", "=")
            self._on_use(cursor)

    def _schemas(self, cursor: Cursor) -> Iterator[str]:
        while (phrase := cursor.take()).key not in ("DEFAULT", "FROM"):
            if phrase.kind == "name":
                yield ".".join(phrase.name)
            else:  # for DuckDB one string holds the whole list
                yield from map(str.strip, phrase.text.lower().split(",")) if self.dialect == "duckdb" else [phrase.text]
            if not cursor.follows(","):
                return

    def _on_use(self, cursor: Cursor) -> None:
        path = tuple(self._schemas(cursor))
        is_known = not any("${" in schema for schema in path)
        self.uses.append(Use("search_path", path) if is_known else unseen("a variable is part of its search path"))

    def _on_reset(self, cursor: Cursor) -> None:
        if cursor.skip("SEARCH_PATH", "SCHEMA", "ALL"):
            self.uses.append(Use("search_path", ()))

    def _on_attach(self, cursor: Cursor) -> None:
        cursor.skip("DATABASE", "IF", "NOT", "EXISTS", "OR", "REPLACE")
        file = cursor.take().text
        alias = cursor.name() if cursor.follows("AS") else (PurePath(file).stem.lower(),)
        # Uses are cached on disk, and another server's address may hold a password.
        self.uses.append(
            Use("attach", (*alias, sha256(file.encode()).hexdigest() if re.search("=|://", file) else file))
        )

    def _on_analyze(self, cursor: Cursor) -> None:
        cursor.at += cursor.peek().kind == "group"
        cursor.skip("FULL", "FREEZE", "VERBOSE", "ANALYZE", "TABLE", "CONCURRENTLY")
        names = cursor.names()
        self._note("annotate", *names)
        if not names:
            self.uses.append(Use("read_all", ()))

    _on_analyse = _on_vacuum = _on_cluster = _on_reindex = _on_analyze

    def _on_show(self, cursor: Cursor) -> None:
        if "TABLES" in cursor.skip("ALL", "FULL", "TABLES"):
            self.uses.append(Use("read_all", ()))

    def _on_grant(self, cursor: Cursor) -> None:
        if any(phrase.key == "TABLES" for phrase in cursor.clause()):  # ON ALL TABLES IN SCHEMA
            self.uses.append(Use("read_all", ()))
        self._annotate_after(cursor, "ON")

    _on_revoke = _on_comment = _on_grant

    def _annotate_after(self, cursor: Cursor, *keys: str) -> None:
        rest = Cursor(cursor.rest())
        while rest:
            if rest.take().key in keys:
                column = "COLUMN" in rest.skip("TABLE", "VIEW", "MATERIALIZED", "COLUMN")
                self._note("annotate", *(name[:-1] if column else name for name in rest.names()))
