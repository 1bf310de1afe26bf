"""Reads CREATE, ALTER, DROP and RENAME, by the kind of thing that they name."""

from loadplan.sql.lineage import routines, tables
from loadplan.sql.lineage.phrases import Cursor
from loadplan.sql.lineage.scanner import Handler, Scanner, UnknownSyntaxError
from loadplan.sql.lineage.uses import DROPS_DATABASE, Use, Verb

_MODIFIERS = ("OR", "REPLACE", "ALTER", "GLOBAL", "LOCAL", "TEMP", "TEMPORARY", "UNLOGGED", "UNIQUE", "CONSTRAINT")
_MODIFIERS_OF_KINDS = ("MATERIALIZED", "RECURSIVE", "FOREIGN", "VIRTUAL", "FULLTEXT", "SPATIAL", "BITMAP", "ONLINE")
_MODIFIERS_OF_OTHERS = ("EDITIONABLE", "NONEDITIONABLE", "FORCE", "PRIVATE", "CLUSTERED", "NONCLUSTERED", "IGNORE")
_ROUTINES = ("FUNCTION", "PROCEDURE", "PROC", "MACRO", "PACKAGE", "ROUTINE", "AGGREGATE")
_DEFINITIONS: dict[str, Handler] = {
    **dict.fromkeys(_ROUTINES, routines.create_routine),
    "AGGREGATE": routines.create_aggregate,
    "TRIGGER": routines.create_trigger,
    "RULE": routines.create_rule,
    "POLICY": routines.create_policy,
    "OPERATOR": routines.create_operator,
    "CAST": routines.create_cast,
}


def _kind(scanner: Scanner, cursor: Cursor) -> tuple[str, set[str]]:
    """With the words before it."""
    modifiers = cursor.skip(*_MODIFIERS, *_MODIFIERS_OF_KINDS, *_MODIFIERS_OF_OTHERS)
    if cursor.peek().key in ("DEFINER", "ALGORITHM", "SQL") or cursor.peek(1).key == "FUNCTION":
        while cursor and cursor.peek().key not in ("VIEW", "FUNCTION", "PROCEDURE", "TRIGGER", "EVENT"):
            cursor.take()
    kind = cursor.take().key
    if scanner.dialect == "mysql":
        kind = {"DATABASE": "SCHEMA", "EVENT": "PROCEDURE", "TABLES": "TABLE"}.get(kind, kind)
    return kind, modifiers


def on_create(scanner: Scanner, cursor: Cursor) -> None:
    kind, modifiers = _kind(scanner, cursor)
    verb: Verb = "ensure" if cursor.follows("IF", "NOT", "EXISTS") else "create"
    if kind in ("TRIGGER", "RULE", "POLICY"):
        name, start = cursor.peek().name, len(scanner.uses)
        _DEFINITIONS[kind](scanner, cursor)
        table = next(use.name for use in scanner.uses[start:] if use.verb == "trigger")
        scanner.change("ensure" if verb == "ensure" else "create", "trigger", name, table)
        return
    if kind in _DEFINITIONS:
        _DEFINITIONS[kind](scanner, cursor)
        return
    if kind in ("INDEX", "STATISTICS"):
        cursor.skip("CONCURRENTLY", "IF", "NOT", "EXISTS")
        name = Cursor(cursor.until("ON" if kind == "INDEX" else "FROM")).name()
        cursor.skip("ONLY")
        scanner.note("annotate", table := cursor.name())
        scanner.change("create", "constraint" if "UNIQUE" in modifiers else "index", name, table)
        if "UNIQUE" in modifiers:
            scanner.note("unique_key", table)
        cursor.rest()
        return
    cursor.skip("AUTHORIZATION")
    if not (name := cursor.name()):
        raise UnknownSyntaxError
    if modifiers & {"TEMP", "TEMPORARY"} and scanner.dialect != "oracle":  # whose definitions outlive the session
        verb = "temporary"
    if kind == "VIEW" and "MATERIALIZED" not in modifiers and verb != "temporary":
        tables.create_view(scanner, name, cursor.rest())
    elif kind in ("TABLE", "VIEW"):
        tables.create_table(scanner, cursor, Use(verb, name), is_view=kind == "VIEW", replaces="REPLACE" in modifiers)
        if verb == "create" and "OR" not in modifiers:
            scanner.note("strict", name)
    elif kind == "SCHEMA" and all(phrase.key != "CREATE" for phrase in cursor.rest()):
        scanner.note("ensure_schema" if verb == "ensure" else "create_schema", name)
    elif kind == "SEQUENCE":
        scanner.note(verb, name)
        scanner.note("define", name)
        cursor.rest()
    elif kind in ("TYPE", "DOMAIN"):
        _define_type(scanner, name, cursor)
        scanner.change("create", "other", name)
    elif kind == "EXTENSION":
        scanner.change("create", "other", name)
        scanner.note("extension", name)
        cursor.rest()
    else:
        raise UnknownSyntaxError


def _define_type(scanner: Scanner, name: tuple[str, ...], cursor: Cursor) -> None:
    rest = cursor.rest()
    if scanner.dialect == "duckdb":  # an enum may take its values from a query
        scanner.queries.walk_expression([phrase for phrase in rest if phrase.kind == "group"])
    elif any(phrase.key in ("CHECK", "DEFAULT") for phrase in rest) and (uses := scanner.uses_of(rest)):
        calls = tuple(Use("routine_body", use.name) for use in uses if use.verb == "function")
        scanner.uses += [Use("hook", (f"::{name[-1]}",), calls), *routines.needed_by(uses)]
    scanner.note("define", name)


def on_alter(scanner: Scanner, cursor: Cursor) -> None:
    kind, _ = _kind(scanner, cursor)
    if kind in ("TABLE", "VIEW"):
        tables.alter_table(scanner, cursor)
    elif kind in _ROUTINES:
        routines.alter_routine(scanner, cursor)
    elif kind == "POLICY":
        routines.create_policy(scanner, cursor)
    elif kind == "SEQUENCE":
        _alter_sequence(scanner, cursor)
    elif kind == "INDEX":
        cursor.follows("IF", "EXISTS")
        name, table = cursor.name(), [cursor.name()] if cursor.follows("ON") else []
        scanner.change("alter", "index", name, *table)
        cursor.rest()
    elif kind in ("TYPE", "DOMAIN") and (name := cursor.name()):
        _define_type(scanner, cursor.new_name(name) or name, cursor)
    elif kind == "SCHEMA" and cursor.peek(1).key == "OWNER":
        cursor.rest()
    elif kind == "SCHEMA":
        scanner.unseen("it renames a schema")
        cursor.rest()
    else:
        raise UnknownSyntaxError


def _alter_sequence(scanner: Scanner, cursor: Cursor) -> None:
    cursor.follows("IF", "EXISTS")
    name = cursor.name()
    if new := cursor.new_name(name):
        tables.move_table(scanner, name, new)
    else:
        scanner.note("mention" if cursor.peek().key in ("OWNER", "OWNED") else "set_value", name)
        cursor.rest()


def on_drop(scanner: Scanner, cursor: Cursor) -> None:
    kind, _ = _kind(scanner, cursor)
    cursor.skip("TABLE", "CONCURRENTLY")  # of a macro, and of an index
    is_strict = not cursor.follows("IF", "EXISTS")
    names = cursor.names()
    table = cursor.name() if cursor.follows("ON") else ()
    cascades = "CASCADE" in cursor.skip("CASCADE", "RESTRICT", "CONSTRAINTS", "PURGE", "NOWAIT")
    if not names:
        raise UnknownSyntaxError
    for name in names:
        if kind in ("TABLE", "VIEW", "SEQUENCE"):
            scanner.uses.append(dropped := Use("drop", name))
            if is_strict:
                scanner.note("strict", name)
        elif kind == "SCHEMA":
            scanner.uses.append(dropped := Use("drop_schema", name))
            cascades |= scanner.dialect == "mysql"
        elif kind == "DATABASE" and scanner.dialect == "postgresql":
            scanner.uses.append(DROPS_DATABASE)
            cursor.rest()
            continue
        elif kind in _ROUTINES:
            scanner.drop("routine", name, dropped := Use("drop_routine", name))
        elif kind in ("TYPE", "DOMAIN"):
            dropped = Use("spellings", (f"::{name[-1]}",))
            scanner.change("drop", "other", name)
        elif kind in ("INDEX", "TRIGGER", "RULE", "POLICY"):
            if kind == "POLICY" and table:  # readers wait for it
                scanner.drop("policy", name, Use("trigger", table))
            scanner.change("drop", "index" if kind == "INDEX" else "trigger", name, *filter(None, [table]))
            if kind == "INDEX":
                cursor.skip("ONLINE", "FORCE", "ALGORITHM", "LOCK", "=", "DEFAULT", "INPLACE", "COPY", "NONE", "SHARED")
            continue
        else:
            raise UnknownSyntaxError
        if cascades:
            scanner.uses.append(Use("dependents", (), (dropped,)))


def on_rename(scanner: Scanner, cursor: Cursor) -> None:
    cursor.skip("TABLE", "TABLES", "IF", "EXISTS")
    while (old := cursor.name()) and cursor.follows("TO") and (new := cursor.name()):
        tables.move_table(scanner, old, new)
        cursor.follows(",")
