"""Puts values into SQL so that they stay data: no value can change a statement's tokens."""

import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from loadplan.model.values import PLACEHOLDER, Value, parse, to_text
from loadplan.sql.tokens import STRINGS, SqlError, Token, dollar_tag, scan, words

SCHEMA_PREFIX = "schema."
MAX_NESTED_BODIES = 20


class Hole(Struct, frozen=True):
    name: str
    format: str | None
    offset: int  # in the statement
    place: Literal["code", "text", "string", "escaped_string", "quoted", "name", "number"]  # "text" is quoted around
    quote: str = ""  # of a quoted identifier
    alone: bool = False  # no operator can bind to it, and brackets might not be allowed: SET x = -5


class Quoted(Struct, frozen=True):
    """A dollar-quoted string, a routine's body or a name: rendered first and quoted afterwards."""

    quote: str  # empty for a name
    parts: "Template"


Template = list[str | Hole | Quoted]

# These hand a string to a second parser, which would read a value in it as code.
_PARSED_AGAIN = re.compile(
    r"QUERY|QUERY_TO_XML\w*|JSON_EXECUTE_\w+|DBLINK\w*|CROSSTAB\d?|TS_STAT|TS_REWRITE"
    r"|(?:POSTGRES|MYSQL|SQLITE|ODBC|MSSQL|BIGQUERY|SNOWFLAKE)_(?:QUERY|EXECUTE)|OPENQUERY|OPENROWSET"
)
# Words that start dynamic SQL, with the two after them. A string is spelled as nothing.
_IN_A_BODY = re.compile(r"EXECUTE\b(?! (?:ON|FUNCTION|PROCEDURE)\b)")
_DYNAMIC = {
    "mysql": re.compile(r"EXECUTE IMMEDIATE\b|PREPARE \w* FROM\b"),
    "oracle": re.compile(
        r"EXECUTE IMMEDIATE\b|OPEN \w* FOR (?!SELECT$|WITH$)|DBMS_(?:SQL|XMLGEN|JOB|SCHEDULER) \.|EXEC_DDL_STATEMENT\b"
    ),
    "mssql": re.compile(r"EXEC(?:UTE)? \(|SP_EXECUTESQL\b"),
    "generic": re.compile(r"EXEC(?:UTE)?\b|PREPARE \w* FROM\b|DO\b(?! (?:UPDATE|NOTHING)\b)|IDENTIFIER \("),
}
_STRING_PREFIX = re.compile(r"(?<!\w)(?![nN]$)\w+&?$")
_MOMENTS = {  # a date, a timestamp, and one with a zone
    "sqlite": ("'{}'", "'{}'", "'{}'"),
    "postgresql": ("DATE '{}'", "TIMESTAMP '{}'", "TIMESTAMPTZ '{}'"),
    "duckdb": ("DATE '{}'", "TIMESTAMP '{}'", "TIMESTAMPTZ '{}'"),
    "mssql": ("CAST('{}' AS DATE)", "CAST('{}' AS DATETIME2)", "CAST('{}' AS DATETIMEOFFSET)"),
}
_STANDARD_MOMENTS = ("DATE '{}'", "TIMESTAMP '{}'", "TIMESTAMP '{}'")
_FOLDS = {"postgresql": str.lower, "duckdb": str.lower, "sqlite": str.lower, "oracle": str.upper}
# What a value must not hold, by dialect and the quote around it, and why.
_CANNOT_HOLD = {
    ("mysql", '"'): (r"\\", "a backslash, whose meaning in double quotes depends on sql_mode. Use single quotes."),
    ("oracle", '"'): ('"', "a double quote, which no name can hold."),
    ("mssql", ""): (r"\\(?:\r?\n|$)", "a backslash that may end a line, where SQL Server would drop it."),
    **dict.fromkeys(
        (("generic", '"'), ("generic", "`")), (r"[^\w ${}]", "signs that databases read differently in a quoted name.")
    ),
}
TWICE = "the database parses this text a second time, where a value could become code."
_OPEN_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\(?:[xuU][0-9a-fA-F]{0,7}|[0-7]{0,2})$")
_BEFORE_A_CONSTANT = {"=", "(", "TO", "BY", "WITH", "INCREMENT", "START", "RESTART", "MINVALUE", "MAXVALUE"}
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_AS = r"\$\{ *((?:row\.)?[^\W\d]\w*) *:%s\}"
_AS_NAME, _AS_NUMBER = re.compile(_AS % "name"), re.compile(_AS % "number")


def parse_template(text: str, dialect: str) -> Template:
    """Raises SqlError for a placeholder in a place where a value cannot be kept as data."""
    if "${" not in text:
        return [text]
    template = _code(text, dialect, 0, 0)
    values = (hole for hole in holes(template) if not hole.name.startswith(SCHEMA_PREFIX))
    hole = next(values, None)
    for start, stop, reason in _UNSURE[dialect](text) if dialect in _UNSURE else ():  # both are in the text's order
        while hole and hole.offset < start:
            hole = next(values, None)
        if hole and hole.offset < stop:
            raise SqlError(f"${{{hole.name}}} cannot be kept as data {reason}", hole.offset)
    return template


def _versioned_comments(text: str) -> Iterator[tuple[int, int, str]]:
    marks = [token for token in scan(text, "mysql") if token.kind == "mark"]
    for mark, after in pairwise([*marks, Token("mark", "", len(text))]):
        if mark.text != "*/":
            yield mark.start, after.start, "inside /*! */, which a value could end. Move it out."


def _foreign_syntax(text: str) -> Iterator[tuple[int, int, str]]:
    """Databases disagree on where these end, and so on whether the value stands in code."""
    for token in scan(text, "generic", words=True):
        starts_line_comment = token.text == "#" or text.startswith("//", token.start)
        if (
            starts_line_comment
            or token.kind == "dollar_string"
            or token.text == "["
            or (token.kind == "comment" and re.match(r"(?s)/\*(?:!|.*/\*)|--(?:\S.*['\"`]|.*\r.)", token.text))
            or (token.kind == "string" and _STRING_PREFIX.search(text[max(token.start - 9, 0) : token.start]))
        ):
            yield token.start, len(text), f"after {token.text[:12]!r}, which databases read differently. Remove that."
            return


_UNSURE = {"mysql": _versioned_comments, "generic": _foreign_syntax}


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
    starts = _IN_A_BODY if depth else _DYNAMIC.get(dialect)
    dynamic = {at for at in range(len(tokens)) if starts.match(" ".join(spelled[at : at + 4]))} if starts else set()
    template: Template = []
    at, calls, routine = 0, [False], _routine_language(tokens, spelled) if dialect == "postgresql" else None
    command = 0  # how deep in brackets the EXECUTE stands whose text this is
    for index, token in enumerate(tokens):
        word = spelled[index]
        previous = index - 1 - (token.kind == "escaped_string" and dialect != "mysql")  # past its E
        before = spelled[previous] if previous >= 0 else ""
        if word == "(":
            name = tokens[previous].text.strip('"').upper() if index and spelled[index - 2] != "RETURN" else ""
            calls.append(calls[-1] or bool(_PARSED_AGAIN.fullmatch(name)))
        elif word == ")" and len(calls) > 1:
            calls.pop()
        elif index in dynamic:
            command = len(calls)
        elif word == ";" or (word in ("USING", "LOOP") and command == len(calls)):
            command = 0
        if "${" not in token.text or token.start < at:
            continue
        twice, start, end = calls[-1] or command or before == "PROGRAM", token.start, token.end
        if _AS_NAME.fullmatch(token.text):
            start, end, parts = _built_name(text, at, token, dialect, base)
        elif token.kind == "placeholder":
            last = index + 1 == len(tokens) or tokens[index + 1].kind == "word" or spelled[index + 1] in (")", ";")
            parts = _bare(text, token, base, alone=last and before in _BEFORE_A_CONSTANT)
        elif token.kind in STRINGS and (language := _language_of_body(spelled, previous, routine)):
            parts = _body(token, language, dialect, base, depth)
        else:
            # Any string may reach an EXECUTE through a variable.
            parts, twice = _inside(text, token, base), twice or bool(dynamic)
        if _joins_a_string(tokens, index) and (hole := next(holes(parts), None)):
            mend = "Put || or a comma between them."
            raise SqlError(f"${{{hole.name}}} would run together with the string beside it. {mend}", hole.offset)
        for hole in holes(parts) if twice else ():
            if not hole.name.startswith(SCHEMA_PREFIX):
                mend = "Pass it with EXECUTE ... USING, or use it outside the dynamic text."
                raise SqlError(f"${{{hole.name}}} is refused here: {TWICE} {mend}", hole.offset)
        template += [text[at:start], *parts]
        at = end
    return [*template, text[at:]]


def _joins_a_string(tokens: list[Token], index: int) -> bool:
    """Strings with only space between them are one string, read by the rules of the first."""
    kind, joining = tokens[index].kind, ("string", "escaped_string", "double", "placeholder")
    if kind not in ("string", "placeholder"):
        return False
    after = tokens[index + 1].kind if kind == "placeholder" and index + 1 < len(tokens) else None
    return after in ("string", "escaped_string", "double") or (index > 0 and tokens[index - 1].kind in joining)


def _built_name(text: str, at: int, token: Token, dialect: str, base: int) -> tuple[int, int, Template]:
    """The whole word around ${x:name}, and where it starts and ends. It is sent as one quoted name."""
    letter = re.compile(r"[\w#]|\$(?!\{)" if dialect in ("oracle", "mssql") else r"\w|\$(?!\{)")
    start = end = token.start
    while start > at and letter.match(text, start - 1):
        start -= 1
    parts: Template = [text[start:end]]
    while match := _AS_NAME.match(text, end) or letter.match(text, end):
        parts.append(Hole(match[1], None, base + end, "name") if match.lastindex else match[0])
        end = match.end()
    if dialect == "generic":
        mend = 'Quote the whole name: "sales_${region}".'
        raise SqlError(f"{token.text} needs a database whose rules for names are known. {mend}", base + token.start)
    if re.search(r"['\"`&$}]", text[max(start - 1, 0) : start] + text[end : end + 1]):
        raise SqlError(f"{token.text} touches a quote or another placeholder. Add a space.", base + token.start)
    return start, end, [Quoted("", parts)]


def _bare(text: str, token: Token, base: int, alone: bool) -> Template:
    if number := _AS_NUMBER.fullmatch(token.text):
        hole = Hole(number[1], None, base + token.start, "number", alone=alone)
    elif not (match := PLACEHOLDER.fullmatch(token.text)):
        raise SqlError(f"{token.text} is not a placeholder. Write ${{name}} or ${{name:%Y%m%d}}.", base + token.start)
    elif match["escape"]:
        return [token.text[1:]]
    else:
        hole = Hole(match["name"], match["format"], base + token.start, "code", alone=alone)
    touching = r"[\w'\"`$]" if hole.name.startswith(SCHEMA_PREFIX) else r"[\w'\"`$.&]"
    sides = text[max(token.start - 2, 0) : token.start], text[token.end : token.end + 2][::-1]
    if any(side != ".." and re.match(touching, side[-1:]) for side in sides):  # FOR i IN 1..${n}
        mend = 'Put a space around it. To build a name, quote the whole name: "sales_${region}".'
        raise SqlError(
            f"{token.text} touches the text beside it, so a value could change it. {mend}", base + token.start
        )
    return [hole]


def _inside(text: str, token: Token, base: int) -> Template:
    """A string or a quoted identifier that holds placeholders."""
    start = base + token.start
    if checked := _AS_NAME.search(token.text) or _AS_NUMBER.search(token.text):
        raise SqlError(f"{checked[0]} works only outside quotes. Inside them, write ${{{checked[1]}}}.", start)
    if token.kind == "dollar_string":
        tag = dollar_tag(token)
        return [Quoted(tag, fill(token.text[len(tag) : -len(tag)], start + len(tag), "text"))]
    if token.kind in ("quoted", "double"):
        template = fill(token.text, start, "quoted", token.text[0])
    else:
        template = fill(token.text, start, "string" if token.kind == "string" else "escaped_string")
    prefixed = re.search(r"(?<!\w)(?:[bBxX]|[uU]&)$", text[max(token.start - 3, 0) : token.start])
    for before, hole in pairwise(template):
        if not isinstance(hole, Hole):
            continue
        escaped = token.kind in ("escaped_string", "double") and _OPEN_ESCAPE.search(str(before))
        if prefixed or escaped or hole.quote == "[" or token.kind == "bracketed_string":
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
        elif part.quote:
            rendered.append(_quote(render(part.parts, values, dialect), part.quote))
        else:
            rendered.append(quote_identifier(_FOLDS.get(dialect, str)(render(part.parts, values, dialect)), dialect))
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
    if (rule := _CANNOT_HOLD.get((dialect, hole.quote))) and re.search(rule[0], text):
        raise ValueError(f"variable '{hole.name}' cannot be kept as data here: it holds {rule[1]}")
    stands_for_itself = text == f"${{{hole.name}}}"  # as it does for lineage
    if hole.place == "name":
        if not stands_for_itself and not re.fullmatch(r"[\w$#]+", text):
            raise ValueError(f"'{hole.name}' is part of a name, so its value must be letters, digits, _, $ or #.")
        return text
    if hole.place == "number" and not stands_for_itself:
        try:
            text = to_text(value := parse(text, "number"))
        except ValueError:
            raise ValueError(f"'{hole.name}' stands for a number here, and its value is not one.") from None
    if hole.place in ("code", "number"):
        if hole.name.startswith(SCHEMA_PREFIX):
            return ".".join(_identifier(part, dialect) for part in text.split("."))
        code = literal(text if hole.format and value is not None else value, dialect)
        return f" {text}" if hole.alone and code == f"({text})" else code
    if value is None:
        raise ValueError(f"variable '{hole.name}' is null, which cannot stand inside quotes. Use it outside them.")
    if hole.place == "quoted":
        return text.replace(hole.quote, hole.quote * 2)
    if hole.place == "escaped_string":
        text = text.replace("\\", "\\\\")
    return text if hole.place == "text" else text.replace("'", "''")


def _identifier(name: str, dialect: str) -> str:
    """A plain name means what it would mean typed into the script: its letter case is folded."""
    if not _PLAIN_NAME.fullmatch(name):
        return quote_identifier(name.removeprefix('"').removesuffix('"'), dialect)
    return name if dialect == "generic" else quote_identifier(_FOLDS.get(dialect, str)(name), dialect)


def quote_identifier(name: str, dialect: str = "generic") -> str:
    quote = "`" if dialect == "mysql" else '"'
    return quote + name.replace(quote, quote * 2) + quote


def literal(value: Value, dialect: str) -> str:
    text = to_text(value)
    if value is None:
        return "NULL"
    if isinstance(value, date):
        kind = 0 if not isinstance(value, datetime) else 2 if value.tzinfo else 1
        return _MOMENTS.get(dialect, _STANDARD_MOMENTS)[kind].format(text)
    if isinstance(value, bool) and dialect == "mssql":
        return str(int(value))
    if not isinstance(value, str):
        return f"({text})" if text.startswith("-") else text  # or 10-${n} would start a comment
    if "\\" in text and dialect == "postgresql":  # means the same whatever standard_conforming_strings is
        return "E" + _quote(text.replace("\\", "\\\\"), "'")
    if dialect == "mysql":  # its adapter undoes this where backslashes are no escapes
        text = text.replace("\\", "\\\\")
    return "N" * (dialect == "mssql") + _quote(text, "'")
