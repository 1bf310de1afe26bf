"""Reads the definitions of routines, and of what calls them unasked: triggers, rules, policies, operators and casts."""

from hashlib import sha256
from itertools import dropwhile, pairwise, takewhile

from loadplan.sql.lineage.bodies import read_body
from loadplan.sql.lineage.phrases import Cursor, Name, Phrase, parse_phrases, split
from loadplan.sql.lineage.queries import COMMON_FUNCTIONS, COMMON_TYPES
from loadplan.sql.lineage.scanner import Scanner, UnknownSyntaxError
from loadplan.sql.lineage.settings import search_path
from loadplan.sql.lineage.uses import READS, ROW_WRITES, Effect, Use, unseen

_INLINE_BODIES = ("mysql", "oracle", "mssql")  # where a routine's body is no string, and ends its statement
_STARTS_BODY = set(
    """BEGIN IS AS DECLARE RETURN IF CASE CALL SET WITH SELECT INSERT REPLACE UPDATE DELETE TRUNCATE CREATE DROP ALTER
    RENAME EXECUTE WHILE LOOP REPEAT SIGNAL DO ANALYZE OPTIMIZE""".split()  # noqa: SIM905
)
_EVENTS = ("INSERT", "UPDATE", "DELETE", "TRUNCATE")
HIDDEN = unseen("the database does not show its definition to this account")


def create_routine(scanner: Scanner, cursor: Cursor) -> None:
    name = cursor.name()
    parameters = cursor.take().inner if cursor.peek().kind == "group" else []
    # Only PostgreSQL keeps a routine's other overloads. Uses are cached on disk, and a body may hold a password.
    heads = (takewhile(lambda phrase: phrase.key not in ("DEFAULT", "="), part) for part in split(parameters))
    signature = [phrase.name for head in heads for phrase in head] if scanner.dialect == "postgresql" else []
    version = Use("block", (str(signature), sha256(_spelled(cursor.phrases[cursor.at :]).encode()).hexdigest()))
    if scanner.dialect == "duckdb":
        language, body = "sql", scanner.uses_of(cursor.rest())
    elif scanner.dialect in _INLINE_BODIES:
        language, body = "", _inline_body(scanner, cursor)
    else:
        is_atomic = any(phrase.key == "ATOMIC" for phrase in cursor.clause())
        language, body = string_body(scanner, Cursor(cursor.remainder() if is_atomic else cursor.rest()), "sql")
        defaults = (dropwhile(lambda phrase: phrase.key not in ("DEFAULT", "="), part) for part in split(parameters))
        body = (*(use for default in defaults for use in scanner.uses_of([*default][1:])), *body)
    if not name:
        raise UnknownSyntaxError
    scanner.recreate("routine", name)
    scanner.uses += [Use("routine", name, body), Use("version", name, (version,))]
    if scanner.dialect == "postgresql":
        scanner.uses += [_hook(spelling, name) for spelling in _other_spellings(name[-1], parameters)]
    # The database checks a SQL body as it is created, but only the declarations of PL/pgSQL.
    checked = {"mention"} | READS | ROW_WRITES if language == "sql" else {"mention"}
    # A name with a variable hides rows only from the callers. Here a table that is missing is a loud error.
    scanner.uses += [Use("mention", use.name) for use in body if use.verb in checked and "${" not in "".join(use.name)]


def _spelled(phrases: list[Phrase]) -> str:
    return " ".join(f"({_spelled(each.inner)})" if each.inner else each.key or each.text for each in phrases)


def _other_spellings(name: str, parameters: list[Phrase]) -> list[str]:
    """A function of a row can be written as its column, and one with a common name looks built in."""
    is_of_row = len(split(parameters)) == 1 and COMMON_TYPES.isdisjoint(phrase.key for phrase in parameters)
    spellings = [f".{name}"] if is_of_row else []
    return [*spellings, f"{name}("] if name.upper() in COMMON_FUNCTIONS else spellings


def _hook(spelling: str, routine: Name) -> Use:
    return Use("hook", (spelling,), (Use("routine_body", routine),))


def _inline_body(scanner: Scanner, cursor: Cursor) -> tuple[Use, ...]:
    while cursor and (cursor.peek().key not in _STARTS_BODY or cursor.peek(-1).key in ("CHARACTER", "CHAR")):
        cursor.take()
    if not cursor:
        return (HIDDEN,)
    body = scanner.nested(in_body=True)
    read_body(body, cursor.remainder())
    return body.finish()


def string_body(scanner: Scanner, options: Cursor, language: str) -> tuple[str, tuple[Use, ...]]:
    """Of a routine or a DO block, with the search path that it sets for itself."""
    source, body, is_immutable = None, scanner.nested(in_body=True), False
    while options:
        phrase = options.take()
        is_immutable |= phrase.key == "IMMUTABLE"
        if phrase.key == "LANGUAGE":
            language = options.take().text.lower()
        elif phrase.key == "SET" and options.follows("SEARCH_PATH"):
            options.skip("TO", "=")
            body.uses.append(search_path(options, scanner.dialect))
        elif phrase.key == "SETOF" and (name := options.name()):
            body.note("mention", name)
        elif phrase.key in ("RETURN", "ATOMIC"):
            options.at -= phrase.key == "RETURN"
            read_body(body, options.remainder())
        elif phrase.kind == "string" and source is None and (options.peek(-2).key == "AS" or options.at <= 3):
            source = phrase.text
    if language == "plpgsql":
        read_body(body, parse_phrases(source or "", scanner.dialect))
    elif language == "sql":
        body.statements(parse_phrases(source or "", scanner.dialect))
    elif language != "internal" and not (language == "c" and is_immutable):
        body.unseen(f"it runs {language} code")
    return language, body.finish()


def create_trigger(scanner: Scanner, cursor: Cursor) -> None:
    cursor.name()
    events = tuple(phrase.key for phrase in cursor.until("ON") if phrase.key in _EVENTS)
    table = cursor.name()
    if scanner.dialect in _INLINE_BODIES:
        body = _inline_body(scanner, cursor)
    elif scanner.dialect == "postgresql":
        rest = cursor.rest()
        body = scanner.uses_of(
            [
                each
                for before, each in pairwise(rest)
                if before.key in ("WHEN", "FUNCTION", "PROCEDURE") or each.kind == "group"
            ]
        )
    else:
        own, start = scanner.nested(in_body=True), cursor.at
        while cursor and cursor.peek().key not in ("BEGIN", "INSERT", "UPDATE", "DELETE", "MERGE", "WITH"):
            cursor.take()
        head = cursor.phrases[start : cursor.at]
        own.queries.walk_expression([each for each in head if each.key != "TABLE"])
        read_body(own, cursor.remainder())
        body = own.finish()
    _put_on_table(scanner, table, Use("on_write", table, body, effect=Effect(events)))


def create_rule(scanner: Scanner, cursor: Cursor) -> None:
    cursor.name()
    events = tuple(phrase.key for phrase in cursor.until("TO") if phrase.key in _EVENTS)
    table, body = cursor.name(), scanner.nested()
    body.queries.walk_expression(cursor.until("DO"))
    cursor.skip("ALSO", "INSTEAD", "NOTHING")
    actions = cursor.rest()
    body.statements(actions[0].inner if len(actions) == 1 else actions)
    _put_on_table(scanner, table, Use("on_write" if events else "on_read", table, body.finish(), effect=Effect(events)))


def create_policy(scanner: Scanner, cursor: Cursor) -> None:
    scanner.recreate("policy", cursor.name())
    cursor.until("ON")
    table = cursor.name()
    body = scanner.uses_of([phrase for phrase in cursor.rest() if phrase.kind == "group"])
    _put_on_table(scanner, table, Use("on_read", table, body), Use("on_write", table, body))


def _put_on_table(scanner: Scanner, table: Name, *definitions: Use) -> None:
    scanner.note("trigger", table)
    scanner.uses += definitions
    scanner.uses += needed_by(definitions[0].inner) if scanner.dialect == "postgresql" else ()


def needed_by(uses: tuple[Use, ...]) -> list[Use]:
    """What must exist for a definition that has these uses."""
    functions = [Use("needs_routine", use.name) for use in uses if use.verb == "function"]
    needed = (use.name for use in uses if use.verb in (*READS, "next_value", "last_value") and use.name)
    return functions + [Use("mention", name) for name in needed]


def _functions(options: list[Phrase]) -> list[Name]:
    """From a list such as (sfunc = f, stype = int)."""
    named = (part for part in split(options) if part[0].key.endswith(("FUNC", "FUNCTION", "PROCEDURE")))
    return [name for part in named if (name := Cursor(part[2:]).name())]


def create_aggregate(scanner: Scanner, cursor: Cursor) -> None:
    name, rest = cursor.name(), cursor.rest()
    if not name or not rest:
        raise UnknownSyntaxError
    body = tuple(Use("function", function) for function in _functions(rest[-1].inner))
    scanner.recreate("routine", name)
    scanner.uses += [Use("routine", name, body), *needed_by(body)]
    scanner.uses += [_hook(spelling, name) for spelling in _other_spellings(name[-1], [])]


def create_operator(scanner: Scanner, cursor: Cursor) -> None:
    rest = cursor.rest()
    symbol = "".join(phrase.key for phrase in rest if phrase.kind == "symbol" and phrase.key != ".")
    _define_hook(scanner, symbol, _functions(rest[-1].inner) if rest else [])


def create_cast(scanner: Scanner, cursor: Cursor) -> None:
    """One that the database applies by itself has no spelling."""
    types = Cursor(cursor.take().inner)
    types.until("AS")
    functions = [cursor.name()] if cursor.follows("WITH", "FUNCTION") else []
    is_explicit = all(phrase.key != "AS" for phrase in cursor.rest())
    _define_hook(scanner, f"::{''.join(types.name()[-1:])}" if is_explicit else "", functions)


def _define_hook(scanner: Scanner, spelling: str, functions: list[Name]) -> None:
    for function in functions:
        scanner.note("needs_routine", function)
        scanner.uses.append(_hook(spelling, function))


def alter_routine(scanner: Scanner, cursor: Cursor) -> None:
    name = cursor.name()
    cursor.at += cursor.peek().kind == "group"
    if new := cursor.new_name(name):
        scanner.note("drop_routine", name)
        scanner.recreate("routine", new)
        scanner.uses.append(Use("routine", new, (Use("routine_body", name),)))
    elif any(phrase.key == "SEARCH_PATH" for phrase in cursor.clause()):
        _, path = string_body(scanner, Cursor(cursor.rest()), "sql")
        scanner.uses.append(Use("routine", name, (*path, Use("routine_body", name))))
    else:
        scanner.note("needs_routine", name)
        cursor.rest()
