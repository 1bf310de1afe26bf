"""What viewers and alerts get in place of text that may quote the rows of a table or file.

Nobody can tell which words of a database's or a script's message are data. So all of them are withheld, except for
the start of a common error that is known to hold only fixed words and the names of database objects.
"""

import re

from loadplan.model.states import LOST, STOPPED, TIMEOUT

WITHHELD = "[withheld, as it may quote data: operators can read it]"
_PLACE = re.compile(r"(?:[^:\n]+: )?[^:\n]+\.(?:sql|ya?ml|py|sh):\d+: ")  # after its step's name, in a parent's error
_ENDED_BY_US = (STOPPED, TIMEOUT, LOST)  # such an error has only loadplan's words, unless a script raised it
_NAME = r"""["']?[\w.]{1,200}["']?"""
_HARMLESS_STARTS = (
    r"the script exited with code \d+",
    rf"it would (?:double|skip) (?:at least )?[\d,]+ rows? (?:in|for) {_NAME}",
    # PostgreSQL
    rf"(?:relation|column|schema|function|type) {_NAME}(?: of relation {_NAME})? (?:does not exist|already exists)",
    rf"permission denied for \w+ {_NAME}",
    rf"duplicate key value violates unique constraint {_NAME}",
    rf"null value in column {_NAME}(?: of relation {_NAME})? violates not-null constraint",
    rf"(?:insert or update|update or delete) on table {_NAME} violates foreign key constraint {_NAME}",
    r"invalid input syntax for type \w+|value too long|syntax error|division by zero|deadlock detected",
    # SQLite
    rf"no such (?:table|column|function): {_NAME}",
    rf"(?:UNIQUE|NOT NULL|CHECK|FOREIGN KEY) constraint failed(?:: {_NAME})?",
    r"database is locked|database or disk is full",
    # DuckDB
    rf"Catalog Error: \w+ with name {_NAME} (?:does not exist|already exists)",
    rf"Binder Error: Referenced column {_NAME} not found",
    r"IO Error: No files found|(?:Binder|Catalog|Constraint|Conversion|IO|Invalid Input|Out of Memory|Parser) Error",
    # MariaDB and MySQL
    rf"Table {_NAME} (?:doesn't exist|already exists)|Unknown column {_NAME}|Duplicate entry",
    r"You have an error in your SQL syntax|Deadlock found|Lock wait timeout exceeded",
)


def redacted_error(error: str, return_code: str | None) -> str:
    """It keeps the file and line, and the cause if that is known to be harmless."""
    if not (place := _PLACE.match(error)):
        return error if return_code in _ENDED_BY_US else WITHHELD
    text = error[place.end() :]
    if not (cause := re.match("|".join(_HARMLESS_STARTS), text)):
        return place[0] + WITHHELD
    return error if cause[0] == text.rstrip(".") else f"{place[0]}{cause[0]} {WITHHELD}"
