"""Whether a partly committed script can go on where it stopped."""

import re
from collections.abc import Iterable
from itertools import islice

from loadplan.model.errors import Place, plural
from loadplan.model.states import Progress
from loadplan.sql.script import Script
from loadplan.sql.statements import Statement

_TEMPORARY = re.compile(
    r"(?:CREATE (?:OR REPLACE )?(?:(?:GLOBAL |LOCAL )?TEMP(?:ORARY)? (?:RECURSIVE )?(?P<kind>\w+) (?:IF NOT EXISTS )?"
    r"(?:\w+ ?\. ?)?|\w+ (?:IF NOT EXISTS )?(?:PG_)?TEMP ?\. ?)|(?:SELECT|WITH) .*\bINTO TEMP(?:ORARY)? (?:TABLE )?)"
    r"(?P<name>\w+)"
)
_USER_VARIABLE = re.compile(r"(?<![@\w])@\w+")  # of MySQL
_ASSIGNED = re.compile(r"@\w+\s*:=|(?:^SET|,)\s*@\w+\s*=|\bINTO\s+@[@\w\s,]+")


def cannot_resume(script: Script, progress: Progress) -> str | None:
    """Why the script cannot go on after its committed statements, if it cannot."""
    count = progress.statements
    if next(islice(script.fingerprints(), count - 1, None), None) != progress.fingerprint:
        return f"its first {plural(count, 'statement')} committed and have been edited since. Undo that edit."
    done, rest = script.statements[:count], script.statements[count:]
    if place := lost_temporary(done, rest):
        return f"the temporary object made at {place} ended with its session, and later statements need it."
    computed = r"SET VARIABLE .*\bFROM|SELECT (?>.*?\bSET_CONFIG\b).*\bFROM"
    for statement in done:
        if statement.matches(computed) and re.search(r"(?i)getvariable|current_setting", _text(rest)):
            return f"the value set at {statement.place} came from a query, whose answer may have changed since."
    later = set(_USER_VARIABLE.findall(_text(rest))) if script.dialect == "mysql" else set()
    for statement in done if later else ():
        text = statement.text.upper()
        if statement.matches("CALL") or re.search(r"\bSELECT\b|\(", text):
            assigned = _ASSIGNED.findall(text) if not statement.matches("CALL") else [text]
            if later & set(_USER_VARIABLE.findall(" ".join(assigned))):
                return f"the value set at {statement.place} was computed, and might come out otherwise now."
    return None


def _text(statements: Iterable[Statement]) -> str:
    return " ".join(statement.text for statement in statements).upper()


def is_temporary(statement: Statement) -> bool:
    return bool(_TEMPORARY.match(statement.outline))


def lost_temporary(done: list[Statement], rest: list[Statement]) -> Place | None:
    made: dict[str, Place] = {}  # "_" stands for those that can be needed without being named in a way we can tell
    for statement in done:
        if (match := _TEMPORARY.match(statement.outline)) and "ON COMMIT DROP" not in statement.outline:
            made["_" if match["kind"] == "TRIGGER" else match["name"]] = statement.place
        elif match := re.match(
            r"DROP (?:TABLE|VIEW) (?:IF EXISTS )?(?:(?:PG_)?TEMP\.)?(?!_$)(\w+)$", statement.outline
        ):
            made.pop(match[1], None)
    named = {"_", *re.findall(r"\w+", _text(rest))} if made else set()
    return next((place for name, place in made.items() if name in named), None)
