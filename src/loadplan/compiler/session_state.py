"""Finds what an included file leaves in its session for a later one. Steps of their own would not share it."""

import re
from collections.abc import Collection

from loadplan.sql.script import Script
from loadplan.sql.statements import Statement, is_session_setting
from loadplan.sql.tokens import words

_TEMPORARY = re.compile(
    r"\b(?:CREATE (?:OR REPLACE )?|INTO )(?:(?:\w+ )?TEMP(?:ORARY)? (?!\.)(?:RECURSIVE |VIRTUAL )?"
    r"(?:(?:TABLE|VIEW|SEQUENCE|MACRO|FUNCTION|TYPE|TRIGGER .*? ON) )?(?:IF NOT EXISTS )?(?:\w+ \. )?"
    r"|\w+ (?:IF NOT EXISTS )?(?:PG_)?TEMP \. |(?:TABLE )?(?=#))(?:# )*(\S+)"
)
# Repeated in each step, these would compute another value.
_COMPUTED = r"SET (?:@(?!@)|VARIABLE ).*\(\W*\w*|SELECT .*(?:\bINTO(?= ?@)|@\w+ ?:=\W*\w*)"
_LAST_KEY = r".*\b(?:LAST_INSERT_(?:ROW)?ID|LASTVAL|CURRVAL)"


def shared_state(script: Script, working: Collection[str]) -> Statement | None:
    """The first statement that needs the files in `working` to run in one session."""
    settings: dict[str, Statement] = {}  # by text, as made by files that also do work
    temporary: dict[str, Statement] = {}  # by name
    made: dict[str, set[str]] = {file: set() for file in working}  # each file's own settings so far
    started: set[str] = set()
    inserting: set[str] = set()
    for statement in (each for each in script.statements if each.action != "echo"):
        file = statement.place.file
        if statement.matches(_COMPUTED) and made.keys() - started - {file}:
            return statement
        if is_session_setting(statement):
            if file in working:
                settings[statement.text] = statement
                made[file].add(statement.text)
            continue
        if missing := [each for text, each in settings.items() if text not in made[file]]:
            return missing[0]
        if statement.copy and statement.copy.folders:
            return statement
        if inserting and file not in inserting and statement.matches(_LAST_KEY):
            return statement
        started.add(file)
        if statement.action in ("insert", "merge"):
            inserting.add(file)
        if temporary or "TEMP" in statement.outline or "#" in statement.outline:
            names = [token.text.strip('"`[]').upper() for token in words(statement.text, script.dialect)]
            if created := _TEMPORARY.search(" ".join(names)):
                temporary[created[1]] = statement
            for name in (name.lstrip("#") for name in names):
                if name in temporary and temporary[name].place.file != file:
                    return temporary[name]
    return None
