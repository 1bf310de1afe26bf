"""A task's SQL, with ODI's pasted and bound values as placeholders that keep them data."""

import re
from bisect import bisect
from pathlib import Path
from textwrap import dedent

from loadplan.model.errors import Mistakes, Place
from loadplan.model.variables import BUILT_IN, ROW
from loadplan.odi.importing.passwords import without_passwords
from loadplan.odi.importing.texts import PASTED, TIMESTAMP, GapError, Side, Texts
from loadplan.sql.script import Script, read_script
from loadplan.sql.splitting import split
from loadplan.sql.tokens import SqlError, scan

_VALUE = re.compile(rf"{PASTED.pattern}|(?<![:\w\]]):([^\W\d][\w$#]*(?:\.\w+)?)")
_GLUED = re.compile(r"[\w$#.\ue000\ue001]")
_BEFORE_A_NAME = re.compile(r"(?:\b(?:FROM|JOIN|INTO|TABLE|UPDATE|VIEW|INDEX|SEQUENCE)\s+|@)$", re.IGNORECASE)
_BEFORE_AN_OPERAND = re.compile(
    r"(?:[-=<>+*/,]|(?<!\bIN)(?<!\bIN )\(|\b(?:BETWEEN|LIMIT|THEN|ELSE))\s*$", re.IGNORECASE
)
_ODI_LOG = re.compile(r"\bSNP_(?:SESS|STEP_LOG|SCEN_REPORT|STEP_REPORT|LPI_|LP_INST)", re.IGNORECASE)
HAS_PASSWORD = "it holds a password, which is left out. Write it again with a secret variable."


def translate_sql(texts: Texts, text: str, side: Side, source: Side | None = None) -> tuple[str, Script]:
    """`source` is given if a query's rows feed it."""
    dialect = texts.dialect(side)
    if without_passwords(text, is_sql=True) != text:
        raise GapError(HAS_PASSWORD)
    text = texts.expand(dedent(text.replace("\r\n", "\n")).strip(), side, is_sql=True, other=source)
    if _ODI_LOG.search(text) and {"session_id", "instance_id"} & {*PASTED.findall(text)}:
        raise GapError("it looks its session up in ODI's repository, where that number is another's. Use a variable.")
    try:
        tokens = [token for token in scan(text, dialect) if token.kind != "placeholder"]
    except SqlError as error:
        raise GapError(str(error)) from None
    starts = [token.start for token in tokens]

    def placeholder(match: re.Match[str]) -> str:
        index = bisect(starts, match.start()) - 1
        around = tokens[index] if index >= 0 and match.start() < tokens[index].end else None
        if match[2]:
            return match[0] if around else _bound(texts, match[2], side, is_fed=bool(source))
        if not around:
            return _pasted_in_code(texts, match)
        if around.kind == "comment" and not around.text.startswith(("/*+", "--+")):
            return f"#{texts.variables.get(match[1], match[1].removeprefix('?'))}"
        if around.kind in ("comment", "dollar_string"):
            raise GapError(
                f"it pastes {match[1]} into a hint or a routine's body. Write a placeholder that fits there."
            )
        declared = texts.declared(match[1])
        if declared and around.text[-1] in (declared.default or ""):
            raise GapError(f"it pastes {match[1]}, whose default holds quotes that ODI reads as SQL. Write it as data.")
        return f"${{{texts.use(match[1])}{f':{TIMESTAMP}' if declared and declared.type == 'timestamp' else ''}}}"

    text = _VALUE.sub(placeholder, text)
    text = text if any("\n" in token.text and token.kind != "comment" for token in tokens) else _tidy(text)
    return text, checked(text, dialect)


def checked(text: str, dialect: str) -> Script:
    """JDBC knows no client commands, so an export cannot make us include a file or run a program."""
    mistakes = Mistakes()
    try:
        if any(not piece.outline for piece in split(text, dialect)):
            raise GapError("it starts with what our reader takes for a client's command. Write it as plain SQL.")
    except SqlError as error:
        raise GapError(str(error)) from None
    script = read_script(text, Place(""), dialect, Path(), mistakes)
    if mistakes.found:
        raise GapError(min(mistakes.found).message)
    if any(re.match(r"\{ *(?:\? *= *)?CALL\b", statement.outline) for statement in script.statements):
        raise GapError("{call ...} is JDBC's own syntax. Write the database's CALL or block.")
    return script


def _tidy(text: str) -> str:
    """Knowledge modules leave much white space."""
    return re.sub(r"\n{2,}", "\n", "\n".join(line.rstrip() for line in text.split("\n")))


def _bound(texts: Texts, name: str, side: Side, is_fed: bool) -> str:
    stem, _, which = name.rpartition("_")
    if which in ("NEXTVAL", "CURRVAL"):
        found = [row for key, row in texts.sequences.items() if stem in (key, key.partition(".")[2])]
        if len(found) != 1:
            raise GapError(f"the export does not say what the sequence {stem} is. Write the database's call for it.")
        if found[0].get("IndStd") != "2" or "DbSeqName" not in found[0]:
            raise GapError(f"the sequence {stem} is counted by ODI itself. Make it one of the database, and use that.")
        mask = "LocSeqPattern" if which == "NEXTVAL" else "LocSeqCurrPattern"
        return texts.object(found[0]["DbSeqName"], Side(found[0].get("LschemaName", side.schema)), "D", True, mask)
    if is_fed and name.lower() in texts.columns:
        return f"${{{ROW}{name}}}"
    if variable := texts.variable(name):
        return f"${{{texts.use(variable)}}}"
    if is_fed and "." not in name:
        return f"${{{ROW}{name}}}"  # of a `select *`
    if name.lower().partition(".")[0] not in ("new", "old"):  # those of a trigger
        raise GapError(f":{name} is no variable of this scenario. Write the value that is meant.")
    return f":{name}"


def _is_a_number(match: re.Match[str], is_number: bool) -> bool:
    """Whether the word around a pasted value is one, and so no name. `is_number` is said of the value."""
    before = match.string[max(match.start() - 200, 0) : match.start()]
    rest = re.sub(r"(?<![\w$#.\ue000\ue001])[\w$#.\ue000\ue001]++$", "", before)
    if head := before[len(rest) :]:
        return head[0].isdecimal()
    has_letters = re.match(rf"(?:{PASTED.pattern}|[\d.])*+[^\W\d]", match.string[match.end() :][:200])
    return is_number or bool(re.search(r"[-=<>+/]\s*$", rest) and not has_letters)


def _pasted_in_code(texts: Texts, match: re.Match[str]) -> str:
    """Outside quotes ODI pastes any text. Only a name and a number can be told from code, and checked."""
    name, declared = texts.use(match[1]), texts.declared(match[1])
    before, after = match.string[max(match.start() - 40, 0) : match.start()], match.string[match.end() :][:1]
    type_name = declared.type if declared else BUILT_IN[name].type if name in BUILT_IN else "text"
    default = declared.default if declared else None
    is_glued = _GLUED.match(before[-1:]) or _GLUED.match(after)
    if type_name == "number" and not is_glued:
        return f"${{{name}:number}}" if declared and declared.default is None else f"${{{name}}}"
    if is_glued and _is_a_number(match, is_number=type_name == "number" or (default or "")[:1].isdecimal()):
        raise GapError(f"it pastes {name} as some digits of a number. Compute that number instead.")
    if type_name != "timestamp" and (is_glued or _BEFORE_A_NAME.search(before)):
        if default is None or re.fullmatch(r"[\w$#]+", default):
            return f"${{{name}:name}}"
    elif type_name == "text" and _BEFORE_AN_OPERAND.search(before) and re.fullmatch(r"-?\d+(\.\d+)?", default or "0"):
        texts.notes[f"{name} is pasted outside quotes, and taken for a number. Any other value fails the task."] = None
        return f"${{{name}:number}}"
    raise GapError(
        f"it pastes {name} as SQL text, and a value never becomes code here. Write a statement for each case."
    )
