"""Reads CREATE and ALTER of tables and views, with their defaults, checks and foreign keys."""

from collections.abc import Iterator
from itertools import pairwise

from loadplan.sql.lineage.functions import serial_sequence
from loadplan.sql.lineage.phrases import Cursor, Name, Phrase, is_query, split
from loadplan.sql.lineage.purposes import output_names
from loadplan.sql.lineage.queries import COMMON_TYPES
from loadplan.sql.lineage.routines import HIDDEN, needed_by
from loadplan.sql.lineage.row_changes import gives_no_rows
from loadplan.sql.lineage.scanner import Scanner, UnknownSyntaxError
from loadplan.sql.lineage.target_tests import WHOLE_KEY
from loadplan.sql.lineage.uses import ALONE, Effect, ObjectKind, Use, Verb

_CONSTRAINTS = {"CONSTRAINT", "PRIMARY", "FOREIGN", "UNIQUE", "CHECK", "EXCLUDE", "KEY", "INDEX", "FULLTEXT", "SPATIAL"}
_ENDS_DEFAULT = {"CHECK", "REFERENCES", "CONSTRAINT", "GENERATED", "COMMENT", "PRIMARY", "UNIQUE"}
_SERIALS = {"SERIAL", "BIGSERIAL", "SMALLSERIAL", "SERIAL2", "SERIAL4", "SERIAL8", "IDENTITY"}
_NEW_ROWS = Effect(("INSERT", "UPDATE"))
_SWITCHED = {"TRIGGER", "TRIGGERS", "RULE", "CONSTRAINT", "KEYS"}
# After these, ALTER TABLE leaves the rows and columns as they were.
_ANNOTATIONS = {"OWNER", "CLUSTER", "VALIDATE", "REPLICA", "COMMENT", "ALGORITHM", "LOCK", "COMPILE"}
# These change no table but the one that is altered.
_ALTERATIONS = set(
    """ADD DROP ALTER RENAME SET RESET ENABLE DISABLE FORCE NO OF NOT OPTIONS MODIFY CHANGE CONVERT DEFAULT CHARACTER
    CHARSET COLLATE ENGINE AUTO_INCREMENT ROW_FORMAT ORDER PARTITION REORGANIZE REMOVE COALESCE REBUILD OPTIMIZE ANALYZE
    MOVE SHRINK LOGGING NOLOGGING PARALLEL NOPARALLEL COMPRESS NOCOMPRESS""".split()  # noqa: SIM905
)


def create_view(scanner: Scanner, name: Name, query: list[Phrase]) -> None:
    is_shown = bool(query) and query[-1].key != "AS"
    listed = split(query[0].inner) if query and not is_query(query[0].inner) else []
    names = zip(output_names(query), (name for item in listed for name in item[0].name[-1:]), strict=False)
    aliases = (Use("alias", (old, new)) for old, new in names if old != new)
    scanner.uses.append(Use("view", name, (*scanner.uses_of(query), *aliases) if is_shown else (HIDDEN,)))


def create_table(scanner: Scanner, cursor: Cursor, creation: Use, *, is_view: bool, replaces: bool) -> None:
    """A materialized or temporary view is read as it is made, like a table."""
    name, rest = creation.name, Cursor(cursor.rest())
    parents = [rest.name()] if rest.follows("PARTITION", "OF") else []
    if rest.follows("USING") and scanner.dialect == "sqlite":
        _virtual_table(scanner, creation, rest)
        return
    elements = rest.take().inner if rest.peek().kind == "group" and not is_query(rest.peek().inner) else []
    start = rest.at
    while rest and rest.peek().key not in ("AS", "SELECT") and not is_query(rest.peek().inner):
        option = rest.take().key
        if option == "INHERITS":
            parents += Cursor(rest.take().inner).names()
        elif option == "LIKE":
            scanner.note("mention", rest.name())
        elif option in ("CONNECTION", "UNION", "CLONE", "LOCATION"):  # its rows are those of other tables
            raise UnknownSyntaxError
    options = [phrase.key for phrase in rest.phrases[start : rest.at]]
    creation = Use(creation.verb, name, until_commit=("COMMIT", "DROP") in pairwise(options))
    query, first = rest.remainder(), len(scanner.uses)
    definitions = [use for element in split(elements) for use in _element(scanner, name, element)]
    scanner.queries.walk_expression(query)
    is_filled = bool(query) and not gives_no_rows(query)
    if query and not is_filled:
        scanner.only_mention(first)
    inputs = range(first, len(scanner.uses))
    if replaces and not is_filled and creation.verb == "create":  # its readers may need the rows that this discards
        scanner.uses.append(Use("drop", name, effect=ALONE))
    scanner.queries.write(creation, inputs, is_view)
    if is_filled:
        scanner.queries.write(Use("append", name, effect=ALONE), inputs)
    if creation.verb != "temporary":
        scanner.uses += definitions
        columns = tuple("".join(each[0].name) for each in split(elements) if each[0].key not in _CONSTRAINTS)
        if columns and not (query or parents or "like" in columns):
            scanner.uses.append(Use("columns", name, tuple(Use("block", each) for each in (columns, *_keys(elements)))))
        if is_view:  # a refresh runs its query again
            scanner.uses.append(Use("on_write", name, scanner.uses_of(query), effect=Effect(("REFRESH",))))
    for parent in parents:
        _link(scanner, name, parent)


def _keys(elements: list[Phrase]) -> Iterator[Name]:
    """The columns of each primary or unique key."""
    for element in (each for each in split(elements) if any(word.key in ("PRIMARY", "UNIQUE") for word in each)):
        listed = next((each.inner for each in element if each.inner), []) if element[0].key in _CONSTRAINTS else []
        yield tuple("".join(column[0].name) for column in split(listed) or [element])


def _virtual_table(scanner: Scanner, creation: Use, module: Cursor) -> None:
    """A full-text index may take its text from another table."""
    module.take()
    scanner.uses.append(creation)
    for option in split(module.take().inner):
        if option[0].key == "CONTENT" and option[2:] and option[2].text:
            content = (Use("read", (option[2].text.lower(),)),)
            scanner.uses += [Use("on_read", creation.name, content), Use("on_write", creation.name, content)]


def _link(scanner: Scanner, part: Name, whole: Name) -> None:
    scanner.note("mention", whole)
    scanner.uses.append(Use("partition", part, (Use("read", whole),)))


def _element(scanner: Scanner, table: Name, element: list[Phrase]) -> list[Use]:
    """Note what a column or a constraint needs, and return what it adds to later writes."""
    cursor, found = Cursor(element), []
    if cursor.follows("LIKE"):
        scanner.note("mention", cursor.name())
        return []
    columns = () if cursor.peek().key in _CONSTRAINTS else cursor.name()[-1:]
    if columns and cursor.peek().key not in COMMON_TYPES and (spelling := scanner.queries.type_spelling(cursor.peek())):
        found.append(Use("on_write", table, (Use("spellings", (spelling,)),), effect=_NEW_ROWS))
    while cursor:
        key, effect = cursor.take().key, _NEW_ROWS
        uses: tuple[Use, ...] = ()
        if key == "KEY" and cursor.peek().kind == "group":
            columns = _columns(cursor)
        elif key == "REFERENCES":
            found += _foreign_key(scanner, table, columns, cursor)
        elif key == "CONFLICT" and cursor.peek().key in ("REPLACE", "IGNORE"):
            uses = (Use("merge" if cursor.take().key == "REPLACE" else "exclude", table, effect=ALONE),)
            uses += (Use("skips", table, (Use("block", WHOLE_KEY),)),)
            found.append(Use("on_write", table, uses, effect=Effect(("INSERT",))))
            continue
        elif key in _SERIALS and scanner.dialect == "postgresql":
            sequence = Use("next_value", serial_sequence(table, "".join(columns)))
            found.append(Use("on_write", table, (sequence,), effect=Effect(("DEFAULT",), given=columns)))
        elif key == "DEFAULT" and cursor.peek(-2).key != "BY":
            start = cursor.at
            while cursor and cursor.peek().key not in _ENDS_DEFAULT:
                cursor.take()
            uses, effect = scanner.uses_of(element[start : cursor.at]), Effect(("DEFAULT",), given=columns)
        elif key in ("CHECK", "AS") and cursor.peek().kind == "group":
            uses = scanner.uses_of([cursor.take()])
        if uses:
            scanner.uses += needed_by(uses)
            found.append(Use("on_write", table, uses, effect=effect))
    return found


def _columns(cursor: Cursor) -> tuple[str, ...]:
    return tuple(name[-1] for name in Cursor(cursor.take().inner).names()) if cursor.peek().kind == "group" else ()


def _foreign_key(scanner: Scanner, child: Name, columns: tuple[str, ...], cursor: Cursor) -> list[Use]:
    scanner.note("references", parent := cursor.name())
    keys, found = _columns(cursor), [Use("on_write", child, (Use("foreign_key", parent),), effect=_NEW_ROWS)]
    cursor.skip("MATCH", "FULL", "SIMPLE", "PARTIAL")
    while cursor.follows("ON"):
        event, action = cursor.take().key, cursor.skip("CASCADE", "SET", "NULL", "DEFAULT", "NO", "ACTION", "RESTRICT")
        _columns(cursor)
        if event == "DELETE" and "CASCADE" in action:
            write = Use("delete", child, effect=Effect(("DELETE",)))
        elif action & {"CASCADE", "SET"}:
            write = Use("change", child, effect=Effect(("UPDATE",), updated=columns))
        else:
            continue
        found.append(Use("key_action", parent, (write,), effect=Effect((event,), updated=keys)))
    return found


def move_table(scanner: Scanner, old: Name, new: Name) -> None:
    scanner.uses += [
        Use("rename", old, (Use("block", new),)),
        Use("read", old),
        Use("drop", old, effect=ALONE),
        Use("create", new),
        Use("append", new, effect=ALONE),
    ]


def alter_table(scanner: Scanner, cursor: Cursor) -> None:
    cursor.follows("IF", "EXISTS")
    cursor.skip("ONLY")
    name = cursor.name()
    cursor.skip("*", "NOWAIT")
    if not name or not cursor.clause():
        raise UnknownSyntaxError
    if cursor.peek().key == "AS" or cursor.peek().kind == "group":  # MySQL's ALTER VIEW
        create_view(scanner, name, cursor.rest())
    for action in split(cursor.rest()):
        _alteration(scanner, name, Cursor(action))


def _alteration(scanner: Scanner, table: Name, action: Cursor) -> None:
    keys = [phrase.key for phrase in action.phrases]
    if new := action.new_name(table, qualified=scanner.dialect == "mysql"):
        move_table(scanner, table, new)
    elif action.follows("ATTACH", "PARTITION"):
        _attach(scanner, action.name(), table)
    elif action.follows("INHERIT"):
        _attach(scanner, table, action.name())
    elif action.follows("DETACH", "PARTITION"):
        _detach(scanner, action.name(), table)
    elif action.follows("NO", "INHERIT"):
        _detach(scanner, table, action.name())
    elif keys[0] in ("EXCHANGE", "CONVERT") and "TABLE" in keys:  # a partition and a table trade their rows
        action.until("TABLE")
        other = action.name()
        for verb in ("read", "delete", "append"):
            scanner.note(verb, table, other)
    elif keys[:2] in (["DROP", "PARTITION"], ["TRUNCATE", "PARTITION"]):
        scanner.uses.append(Use("delete", table, effect=ALONE))
    elif keys[0] in ("ENABLE", "DISABLE") and not _SWITCHED.isdisjoint(keys):
        is_on, last = keys[0] == "ENABLE" and "REPLICA" not in keys, action.phrases[-1]
        name = () if last.key in (*_SWITCHED, "ALL", "USER") else last.name
        scanner.change("create" if is_on else "drop", "switch", name, table)
    elif keys[0] == "DROP" and keys[2:] and keys[1] in _CONSTRAINTS and keys[-1] != "CASCADE":
        action.skip("DROP", "IF", "EXISTS", *_CONSTRAINTS)
        scanner.change("drop", "index" if keys[1] in ("INDEX", "KEY") else "constraint", action.name(), table)
    elif keys[0] == "ALTER" and "RESTART" in keys:
        scanner.note("restart", table)
    elif keys[0] in _ANNOTATIONS or (keys[0] == "SET" and action.peek(1).kind == "group"):
        scanner.note("annotate", table)
    elif keys[0] in _ALTERATIONS or action.peek(1).key == "=":
        _alter_columns(scanner, table, action)
    else:
        raise UnknownSyntaxError


def _alter_columns(scanner: Scanner, table: Name, action: Cursor) -> None:
    kind, first = action.take().key, len(scanner.uses)
    action.skip("COLUMN", "IF", "NOT", "EXISTS")
    is_constraint = kind == "ADD" and action.peek().key in _CONSTRAINTS
    element = action.remainder()
    definitions = _element(scanner, table, element) if kind in ("ADD", "ALTER", "MODIFY", "CHANGE") else []
    if kind == "ADD":  # its default or check is computed for the rows that are there
        scanner.uses += [use for each in definitions for use in each.inner if use.verb in ("function", "spellings")]
    elif kind == "ALTER" and (action := Cursor(element)).until("USING") != element:
        scanner.queries.walk_expression(action.remainder())
    verb: Verb = "annotate" if is_constraint else "alter"
    # A foreign key added to a filled table is checked against its parent's rows.
    parents = [use.name for use in scanner.uses[first:] if use.verb == "references" and is_constraint]
    scanner.note(verb, table, *parents)
    if is_constraint and any(phrase.key in ("PRIMARY", "UNIQUE", "EXCLUDE") for phrase in element):
        scanner.note("unique_key", table)
    scanner.uses += definitions
    _note_object(scanner, kind, Cursor(element), table, parents)
    if kind == "DROP" and element and element[-1].key == "CASCADE":
        scanner.uses.append(Use("dependents", (), (Use("drop", table),)))


def _note_object(scanner: Scanner, verb: str, element: Cursor, table: Name, parents: list[Name]) -> None:
    """The constraint, index, default or NOT NULL that an alteration adds or drops."""
    if verb == "ALTER":
        column, action = element.name(), element.take().key
        if action in ("SET", "DROP") and (what := element.peek().key) in ("DEFAULT", "NOT"):
            kind: ObjectKind = "default" if what == "DEFAULT" else "constraint"
            scanner.change("create" if action == "SET" else "drop", kind, column, table)
    elif verb in ("ADD", "DROP") and (words := element.skip(*_CONSTRAINTS, "IF", "NOT", "EXISTS")):
        kind = "index" if words <= {"INDEX", "KEY", "FULLTEXT", "SPATIAL", "IF", "NOT", "EXISTS"} else "constraint"
        scanner.change("create" if verb == "ADD" else "drop", kind, element.name(), table, *parents)


def _attach(scanner: Scanner, part: Name, whole: Name) -> None:
    """It goes before the writes that may land in the part."""
    scanner.note("trigger", part)
    scanner.change("create", "partition", (), part)
    _link(scanner, part, whole)
    scanner.uses.append(Use("append", whole, effect=ALONE))


def _detach(scanner: Scanner, part: Name, whole: Name) -> None:
    scanner.note("annotate", part)
    scanner.change("drop", "partition", (), part)
    scanner.note("mention", whole)
    scanner.uses.append(Use("delete", whole, effect=ALONE))
