"""Puts values into SQL so that they stay data: no value can change a statement's tokens."""

import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from loadplan.model.values import PLACEHOLDER, Value, to_text
from loadplan.sql.tokens import STRINGS, SqlError, Token, dollar_tag, words

SCHEMA_PREFIX = "schema."
MAX_NESTED_BODIES = 20


class Hole(Struct, frozen=True):
    name: str
    format: str | None
    offset: int  # in the statement
    place: Literal["code", "text", "string", "escaped_string", "quoted"]  # "text" is quoted by what encloses it
    quote: str = ""  # of a quoted identifier
    alone: bool = False  # no operator can bind to it, and brackets might not be allowed: SET x = -5


class Quoted(Struct, frozen=True):
    """A dollar-quoted string, or a routine's body: rendered first and quoted afterwards."""

    quote: str
    parts: "Template"


Template = list[str | Hole | Quoted]

# These hand a string to a second parser, which would read a value in it as code.
_PARSED_AGAIN = re.compile(
    r"QUERY|QUERY_TO_XML\w*|JSON_EXECUTE_\w+|DBLINK\w*|CROSSTAB\d?|TS_STAT|TS_REWRITE"
    r"|(?:POSTGRES|MYSQL|SQLITE|ODBC|MSSQL|BIGQUERY|SNOWFLAKE)_(?:QUERY|EXECUTE)"
)
_TWICE = "the database parses this text a second time, where a value could become code."
_OPEN_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\(?:[xuU][0-9a-fA-F]{0,7}|[0-7]{0,2})$")
_BEFORE_A_CONSTANT = {"=", "(", "TO", "BY", "WITH", "INCREMENT", "START", "RESTART", "MINVALUE", "MAXVALUE"}
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def parse_template(text: str, dialect: str) -> Template:
    """Raises SqlError for a placeholder in a place where a value cannot be kept as data."""
    return _code(text, dialect, 0, 0) if "${" in text else [text]


def holes(template: Template) -> Iterator[Hole]:
    return (part for part in _flattened(template) if isinstance(part, Hole))


def _flattened(template: Template) -> Iterator[str | Hole]:
    for part in template:
        if isinstance(part, Quoted):
            yield from _flattened(part.parts)
        else:
            yield part


def _code(text: str, dialect: str, base: int, depth: int) -> Template:
    if depth > MAX_NESTED_BODIES:
        raise SqlError(f"routine bodies are nested more than {MAX_NESTED_BODIES} deep.", base)
    tokens = list(words(text, dialect))
    spelled = [token.text.upper() if token.kind in ("word", "symbol", "semicolon") else "" for token in tokens]
    # Any string of a body may reach its EXECUTE through a variable.
    dynamic = depth > 0 and any(
        word == "EXECUTE" and spelled[index + 1 : index + 2] not in (["ON"], ["FUNCTION"], ["PROCEDURE"])
        for index, word in enumerate(spelled)
    )
    template: Template = []
    at, calls, routine = 0, [False], _routine_language(tokens, spelled) if dialect == "postgresql" else None
    command = 0  # how deep in brackets the EXECUTE stands whose text this is
    for index, token in enumerate(tokens):
        word = spelled[index]
        previous = index - 1 - (token.kind == "escaped_string")  # past its E
        before = spelled[previous] if previous >= 0 else ""
        if word == "(":
            name = tokens[previous].text.strip('"').upper() if index and spelled[index - 2] != "RETURN" else ""
            calls.append(calls[-1] or bool(_PARSED_AGAIN.fullmatch(name)))
        elif word == ")" and len(calls) > 1:
            calls.pop()
        elif word == "EXECUTE" and dynamic:
            command = len(calls)
        elif word == ";" or (word in ("USING", "LOOP") and command == len(calls)):
            command = 0
        if "${" not in token.text:
            continue
        twice = calls[-1] or command or before == "PROGRAM"
        if token.kind == "placeholder":
            last = index + 1 == len(tokens) or tokens[index + 1].kind == "word" or spelled[index + 1] in (")", ";")
            parts = _bare(text, token, base, alone=last and before in _BEFORE_A_CONSTANT)
        elif token.kind in STRINGS and (language := _language_of_body(spelled, previous, routine)):
            parts = _body(token, language, dialect, base, depth)
        else:
            parts, twice = _inside(text, token, base), twice or dynamic
        if _joins_a_string(tokens, index) and (hole := next(holes(parts), None)):
            mend = "Put || or a comma between them."
            raise SqlError(f"${{{hole.name}}} would run together with the string beside it. {mend}", hole.offset)
        for hole in holes(parts) if twice else ():
            if not hole.name.startswith(SCHEMA_PREFIX):
                mend = "Pass it with EXECUTE ... USING, or use it outside the dynamic text."
                raise SqlError(f"${{{hole.name}}} is refused here: {_TWICE} {mend}", hole.offset)
        template += [text[at : token.start], *parts]
        at = token.end
    return [*template, text[at:]]


def _joins_a_string(tokens: list[Token], index: int) -> bool:
    """Strings with only space between them are one string, read by the rules of the first."""
    kind, joining = tokens[index].kind, ("string", "escaped_string", "placeholder")
    if kind not in ("string", "placeholder"):
        return False
    after = tokens[index + 1].kind if kind == "placeholder" and index + 1 < len(tokens) else None
    return after == "string" or (index > 0 and tokens[index - 1].kind in joining)


def _bare(text: str, token: Token, base: int, alone: bool) -> Template:
    match = PLACEHOLDER.fullmatch(token.text)
    if not match:
        raise SqlError(f"{token.text} is not a placeholder. Write ${{name}} or ${{name:%Y%m%d}}.", base + token.start)
    if match["escape"]:
        return [token.text[1:]]
    touching = r"[\w'\"`$]" if match["name"].startswith(SCHEMA_PREFIX) else r"[\w'\"`$.&]"
    sides = text[max(token.start - 2, 0) : token.start], text[token.end : token.end + 2][::-1]
    if any(side != ".." and re.match(touching, side[-1:]) for side in sides):  # FOR i IN 1..${n}
        mend = 'Put a space around it. To build a name, quote the whole name: "sales_${region}".'
        raise SqlError(
            f"{token.text} touches the text beside it, so a value could change it. {mend}", base + token.start
        )
    return [Hole(match["name"], match["format"], base + token.start, "code", alone=alone)]


def _inside(text: str, token: Token, base: int) -> Template:
    """A string or a quoted identifier that holds placeholders."""
    start = base + token.start
    if token.kind == "dollar_string":
        tag = dollar_tag(token)
        return [Quoted(tag, fill(token.text[len(tag) : -len(tag)], start + len(tag), "text"))]
    if token.kind == "quoted":
        template = fill(token.text, start, "quoted", token.text[0])
    else:
        template = fill(token.text, start, "string" if token.kind == "string" else "escaped_string")
    prefixed = re.search(r"(?<!\w)(?:[bBxX]|[uU]&)$", text[max(token.start - 3, 0) : token.start])
    for before, hole in pairwise(template):
        if not isinstance(hole, Hole):
            continue
        escaped = hole.place == "escaped_string" and _OPEN_ESCAPE.search(str(before))
        if prefixed or escaped or hole.quote == "[":
            raise SqlError(f"${{{hole.name}}} cannot be kept as data in this kind of quoting. Use plain quotes.", start)
    return template


def fill(
    text: str, start: int, place: Literal["text", "string", "escaped_string", "quoted"], quote: str = ""
) -> Template:
    template: Template = []
    at = 0
    for match in PLACEHOLDER.finditer(text, 0, text.rfind("}") + 1):  # or each "${a:%" searches to the end
        hole = Hole(match["name"], match["format"], start + match.start(), place, quote)
        template += [text[at : match.start()], match[0][1:] if match["escape"] else hole]
        at = match.end()
    return [*template, text[at:]]


def _routine_language(tokens: list[Token], spelled: list[str]) -> tuple[str, bool]:
    """The language that the text names for its routines, and whether it defines one."""
    named, depth = set(), 0
    for word, following in zip(spelled, tokens[1:], strict=False):
        depth += (word == "(") - (word == ")")
        if word == "LANGUAGE" and not depth and following.kind in ("word", "string", "quoted"):
            named.add(following.text.strip("'\"").lower())
    return min(named - {"sql", "plpgsql"}, default="sql"), "FUNCTION" in spelled or "PROCEDURE" in spelled


def _language_of_body(spelled: list[str], previous: int, routine: tuple[str, bool] | None) -> str | None:
    """None unless the string after that token is the body of a DO block or a routine."""
    if not routine:
        return None
    language, defines = routine
    before = spelled[max(previous - 2, 0) : previous + 1]
    is_body = before[-1:] == ["DO"] or before[-3:-1] == ["DO", "LANGUAGE"] or (defines and before[-1:] == ["AS"])
    return language if is_body else None


def _body(token: Token, language: str, dialect: str, base: int, depth: int) -> Template:
    quote = dollar_tag(token) if token.kind == "dollar_string" else "'"
    code, start = token.text[len(quote) : -len(quote)], base + token.start + len(quote)
    if language != "sql" or token.kind == "escaped_string":
        template = fill(code, start, "text")
        for hole in holes(template):
            mend = "Values can go only into SQL and PL/pgSQL bodies, quoted with $$ or plain quotes."
            raise SqlError(f"${{{hole.name}}} cannot be kept as data in this body. {mend}", hole.offset)
        return [quote, *template, quote]
    try:
        return [Quoted(quote, _code(code.replace("''", "'") if quote == "'" else code, dialect, start, depth + 1))]
    except SqlError as error:
        raise SqlError(str(error), max(error.offset, start)) from None


def render(template: Template, values: Mapping[str, Value], dialect: str) -> str:
    """`values` holds variables by name and schemas as "schema.NAME". Raises ValueError for a null inside quotes."""
    rendered = []
    for part in template:
        if isinstance(part, str):
            rendered.append(part)
        elif isinstance(part, Hole):
            rendered.append(_encode(part, values[part.name], dialect))
        else:
            rendered.append(_quote(render(part.parts, values, dialect), part.quote))
    return "".join(rendered)


def written_line(template: Template, values: Mapping[str, Value], line: int) -> int:
    """A line of the rendered text as a line of the script: a value may hold line breaks of its own."""
    written = 0
    for part in _flattened(template):
        breaks = (part if isinstance(part, str) else to_text(values[part.name], part.format)).count("\n")
        written += min(breaks, line) if isinstance(part, str) else 0
        line = max(line - breaks, 0)
    return written + line


def _quote(text: str, quote: str) -> str:
    if quote == "'":
        return "'" + text.replace("'", "''") + "'"
    while (text + quote).index(quote) < len(text):
        quote = quote[:-1] + "_$"
    return quote + text + quote


def _encode(hole: Hole, value: Value, dialect: str) -> str:
    text = to_text(value, hole.format)
    if hole.place == "code":
        if hole.name.startswith(SCHEMA_PREFIX):
            return ".".join(_identifier(part) for part in text.split("."))
        code = literal(text if hole.format and value is not None else value, dialect)
        return f" {text}" if hole.alone and code == f"({text})" else code
    if value is None:
        raise ValueError(f"variable '{hole.name}' is null, which cannot stand inside quotes. Use it outside them.")
    if hole.place == "quoted":
        return text.replace(hole.quote, hole.quote * 2)
    if hole.place == "escaped_string":
        text = text.replace("\\", "\\\\")
    return text if hole.place == "text" else text.replace("'", "''")


def _identifier(name: str) -> str:
    """A plain name means what it would mean typed into the script: its letter case is folded."""
    return quote_identifier(name.lower() if _PLAIN_NAME.fullmatch(name) else name.removeprefix('"').removesuffix('"'))


def quote_identifier(name: str, dialect: str = "generic") -> str:
    quote = "`" if dialect == "mysql" else '"'
    return quote + name.replace(quote, quote * 2) + quote


def literal(value: Value, dialect: str) -> str:
    text = to_text(value)
    if value is None:
        return "NULL"
    if isinstance(value, date) and dialect != "sqlite":
        kind = "DATE" if not isinstance(value, datetime) else "TIMESTAMPTZ" if value.tzinfo else "TIMESTAMP"
        return f"{kind} '{text}'"
    if not isinstance(value, str | date):
        return f"({text})" if text.startswith("-") else text  # or 10-${n} would start a comment
    if "\\" in text and dialect == "postgresql":  # means the same whatever standard_conforming_strings is
        return "E" + _quote(text.replace("\\", "\\\\"), "'")
    return _quote(text.replace("\\", "\\\\") if dialect == "mysql" else text, "'")
