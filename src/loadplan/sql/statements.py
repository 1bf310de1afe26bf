"""What a statement does, as far as transactions, restarts and row counts depend on it."""

import re
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from loadplan.model.errors import Place
from loadplan.sql.placeholders import Template
from loadplan.sql.tokens import STRINGS, SqlError, dollar_tag, words

Action = Literal[
    "insert",
    "update",
    "delete",
    "merge",  # inserts and updates in one count
    "create_as",
    "truncate",
    "opaque",  # may change any rows: CALL, DO, a function in a query
    "read",
    "define",
    "setting",
    "maintain",
    "begin",
    "commit",
    "rollback",
    "echo",
]
ROW_CHANGES = frozenset({"insert", "update", "delete", "merge", "create_as", "truncate", "opaque"})


class CopyData(Struct, frozen=True):
    """The client's end of a COPY: rows in the script, a file, or a command. Rows that go out are logged."""

    direction: Literal["from", "to"]
    kind: Literal["rows", "file", "program"]
    target: Template
    folders: list[Template] = []  # of each \cd before it


class Statement(Struct, frozen=True):
    place: Place
    text: str
    outline: str
    template: Template
    action: Action
    copy: CopyData | None = None

    def matches(self, pattern: str) -> bool:
        """Whether its outline (capitals, single spaces, nothing quoted) starts with `pattern`."""
        return _compiled(pattern).match(self.outline) is not None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern})(?![\w$])")


_VERBS: dict[str, Action] = {
    **dict.fromkeys(["SELECT", "VALUES", "TABLE", "FROM", "SHOW", "DESCRIBE", "SUMMARIZE", "PIVOT", "UNPIVOT"], "read"),
    **dict.fromkeys(
        ["CREATE", "DROP", "ALTER", "COMMENT", "GRANT", "REVOKE", "LOCK", "SAVEPOINT", "RELEASE"], "define"
    ),
    **dict.fromkeys(["SET", "RESET", "USE", "PRAGMA", "ATTACH", "INSTALL", "LOAD", "PREPARE", "DEALLOCATE"], "setting"),
    **dict.fromkeys(
        ["VACUUM", "ANALYZE", "ANALYSE", "CHECKPOINT", "FORCE", "DETACH", "REINDEX", "CLUSTER"], "maintain"
    ),
    "INSERT": "insert",
    "UPDATE": "update",
    "DELETE": "delete",
    "MERGE": "merge",
    "REPLACE": "merge",
    "TRUNCATE": "truncate",
    "BEGIN": "begin",
    "START": "begin",
    "COMMIT": "commit",
    "END": "commit",
    "ROLLBACK": "rollback",
    "ABORT": "rollback",
}
_NOTHING = "(?!)"
_FIRST_WORD = re.compile(r"[( ]*(\w*)")
_WRITING_CTE = re.compile(
    r"\bAS (?:NOT )?(?:MATERIALIZED ?)?\( ?(?:INSERT|UPDATE|DELETE|MERGE)\b|\bAS\( ?(?:INSERT|UPDATE|DELETE)\b"
)
_AFTER_CTES = re.compile(r"(?<!,)(?<!, )\b(SELECT|FROM|VALUES|TABLE|(?:UN)?PIVOT|INSERT|UPDATE|DELETE|MERGE|REPLACE)\b")
_HARMLESS_CALLS = "COUNT|MIN|MAX|SUM|AVG|NOW|COALESCE|CAST|IN|AS|FROM|JOIN|AND|OR|NOT|EXISTS|WHERE|SELECT|VALUES|ON"


# What one dialect says differently. The first that matches counts.
_PECULIAR: dict[str, list[tuple[str, Action]]] = {
    "mysql": [
        (r"BEGIN .*\bEND|ANALYZE (?:FORMAT ?= ?\w+ )?(?:SELECT|INSERT|UPDATE|DELETE)", "opaque"),
        (r"INSERT .*\bON DUPLICATE KEY UPDATE|LOAD (?:DATA|XML) .*\bREPLACE INTO", "merge"),
        (r"LOAD (?:DATA|XML)", "insert"),
        (r"CREATE (?:OR REPLACE )?(?:TEMPORARY )?TABLE .*\bSELECT", "create_as"),
        (r"RENAME|SET (?:PASSWORD|DEFAULT ROLE)|CREATE (?:OR REPLACE )?(?:TEMPORARY )?TABLE", "define"),
        (r"(?:UN)?LOCK|FLUSH|OPTIMIZE|REPAIR|CHECK|RESET|(?:LOAD|CACHE) INDEX|START (?!TRANSACTION)\w+", "maintain"),
        (r"SELECT .*\bINTO(?= ?@)", "setting"),
        (r"DESC|CHECKSUM", "read"),
    ],
    "oracle": [
        (r"BEGIN|DECLARE|WITH (?:FUNCTION|PROCEDURE)|EXPLAIN", "opaque"),
        (r"ALTER SESSION", "setting"),
        (r"RENAME|PURGE", "define"),
    ],
    # A batch can hold any number of statements, with nothing between them.
    "mssql": [
        (r"BEGIN TRAN(?:SACTION)?$", "begin"),
        (r"COMMIT(?: TRAN| TRANSACTION| WORK)?$", "commit"),
        (r"ROLLBACK(?: TRAN| TRANSACTION| WORK)?$", "rollback"),
        (r"USE \w+$|(?:SET (?:\w+, ?)*\w+ (?:ON|OFF);? ?)+$", "setting"),
        (r"CREATE (?:OR ALTER )?(?:PROC|PROCEDURE|FUNCTION|TRIGGER|VIEW)", "define"),
        (
            r"(?!.*\b(?:INTO|INSERT|UPDATE|DELETE|MERGE|EXEC\w*|CREATE|ALTER|DROP|TRUNCATE|BEGIN|COMMIT)\b)SELECT",
            "read",
        ),
        (r".*", "opaque"),
    ],
    "generic": [(r"RENAME", "define"), (r"SELECT .*\bINTO|LOAD|PRAGMA|COPY", "opaque")],
}
_FUNCTIONS_CAN_WRITE = ("postgresql", "mysql", "generic")


def classify(outline: str, dialect: str) -> Action:
    if dialect == "mysql" and outline.startswith("SET STATEMENT"):
        outline = outline.partition(" FOR ")[2]
    for pattern, peculiar in _PECULIAR.get(dialect, ()):
        if _compiled(pattern).match(outline):
            return peculiar
    verb = match[1] if (match := _FIRST_WORD.match(outline)) else ""
    if verb == "WITH":
        if _WRITING_CTE.search(outline):
            return "opaque"
        verb = match[1] if (match := _AFTER_CTES.search(top_level(outline).partition(")")[2])) else "SELECT"
    action = _VERBS.get(verb, "opaque")
    if action == "insert":
        upsert = (
            re.search(r"\bINSERT OR REPLACE\b|\bDO UPDATE\b", outline)
            if "REPLACE" in outline or "UPDATE" in outline
            else None
        )
        return "merge" if upsert else "insert"
    if verb == "CREATE":
        if re.match(r"CREATE (?:OR REPLACE )?(?:\w+ ){0,2}?(?:TABLE|MATERIALIZED VIEW) .*?\bAS\b", top_level(outline)):
            return "create_as"
        return "setting" if re.match(r"CREATE (?:OR REPLACE )?(?:TEMP\w* )?SECRET\b", outline) else "define"
    if verb == "COPY":
        if outline.startswith("COPY FROM DATABASE") or re.match(
            r"COPY ?\( ?(?:INSERT|UPDATE|DELETE|WITH .* RETURNING)\b", outline
        ):
            return "opaque"
        return "insert" if re.search(r"\bFROM\b", top_level(outline)) else "read"
    if verb == "PRAGMA" and re.match(r"PRAGMA (?:\w+_FTS_INDEX|(?:IMPORT|COPY)_DATABASE)\b", outline):
        return "opaque"
    if verb == "EXPLAIN":
        return "opaque" if re.search(r"\bANALY[SZ]E\b", outline) else "read"
    if action == "rollback" and re.search(r"\bTO\b", outline):
        return "define"  # to a savepoint: the transaction goes on
    if action == "read" and dialect == "postgresql":
        if re.fullmatch(r"SELECT (?:PG_CATALOG\.)?SET_CONFIG ?\([^()]*\)", outline):
            return "setting"
        if re.search(r"\bINTO\b", top_level(outline)):
            return "create_as"
    may_write = action == "read" and dialect in _FUNCTIONS_CAN_WRITE
    return "opaque" if may_write and re.search(rf"\b(?!(?:{_HARMLESS_CALLS})\b)\w+ ?\(", outline) else action


def top_level(outline: str) -> str:
    """The outline with nothing between its brackets."""
    kept, depth = [], 0
    for part in re.split(r"([()])", outline):
        depth -= part == ")"
        if depth <= 0:
            kept.append(part)
        depth += part == "("
    return "".join(kept)


SETS_AUTOCOMMIT = r"SET (?:.*, ?)?(?:SESSION |LOCAL |@@(?:SESSION\.|LOCAL\.)?)?AUTOCOMMIT(?= ?:?=)"
# Statements that the database refuses inside a transaction, or silently ignores there.
_OUTSIDE_TRANSACTION = {
    "postgresql": (
        r"VACUUM|DISCARD ALL|ALTER SYSTEM|(?:CREATE|DROP) (?:DATABASE|TABLESPACE|SUBSCRIPTION)"
        r"|(?:CREATE (?:UNIQUE )?INDEX|DROP INDEX|ALTER TABLE (?>.*? DETACH PARTITION ).*) CONCURRENTLY"
        r"|REINDEX\b.*\bCONCURRENTLY"
        r"|REINDEX (?:\(.*\) ?)?(?:SCHEMA|DATABASE|SYSTEM)|CLUSTER(?: VERBOSE)?$|ALTER DATABASE .* SET TABLESPACE"
    ),
    "mysql": r"SET TRANSACTION",
    "mssql": (
        r"(?!CREATE (?:OR ALTER )?(?:PROC|TRIGGER))"
        r".*\b(?:(?:CREATE|ALTER|DROP) (?:DATABASE|FULLTEXT)|BACKUP|RESTORE|RECONFIGURE|COMMIT|ROLLBACK)"
    ),
    # Some databases commit at these and some do not. Alone, they behave the same on both.
    "generic": r"CREATE|DROP|ALTER|RENAME|TRUNCATE|GRANT|REVOKE|COMMENT|ANALYZE|VACUUM|OPTIMIZE",
    "duckdb": r"(?:FORCE )?CHECKPOINT|DETACH",
    "sqlite": r"VACUUM|DETACH|PRAGMA (?:\w+ ?\. ?)?(?:FOREIGN_KEYS|JOURNAL_MODE|SYNCHRONOUS|WAL_CHECKPOINT|TEMP_STORE)",
}
# Statements that commit what came before them, and then themselves.
_COMMITTING = {
    "mysql": (
        r"(?:SET STATEMENT .*? FOR )?(?:(?:CREATE|DROP)(?! (?:OR REPLACE )?TEMPORARY| PREPARE)|ALTER|RENAME|TRUNCATE"
        r"|GRANT|REVOKE|(?:UN)?LOCK|ANALYZE (?:\w+ )?TABLES?|CHECK|OPTIMIZE|REPAIR|FLUSH|RESET|(?:UN)?INSTALL|BACKUP"
        r"|CACHE INDEX|LOAD INDEX|SET (?:PASSWORD|DEFAULT ROLE)|(?:START|STOP) (?:ALL )?(?:SLAVE|REPLICA)S?|CHANGE)"
        rf"|{SETS_AUTOCOMMIT}"
    ),
    "oracle": (
        r"CREATE(?! PRIVATE TEMPORARY)|DROP|ALTER(?! SESSION| SYSTEM)|RENAME|TRUNCATE|GRANT|REVOKE|COMMENT|ANALYZE"
        r"|PURGE|FLASHBACK|(?:NO)?AUDIT|(?:DIS)?ASSOCIATE"
    ),
}
_FOR_ONE_TRANSACTION = r"SET (?:LOCAL|TRANSACTION|CONSTRAINTS?)|SELECT .*, ?TRUE|PRAGMA DEFER_FOREIGN_KEYS"


def refuses_transaction(statement: Statement, dialect: str) -> bool:
    if statement.matches(_OUTSIDE_TRANSACTION.get(dialect, _NOTHING)) or commits_by_itself(statement, dialect):
        return True
    return dialect == "postgresql" and _block_commits(statement)


def commits_by_itself(statement: Statement, dialect: str) -> bool:
    return statement.matches(_COMMITTING.get(dialect, _NOTHING))


def _block_commits(statement: Statement) -> bool:
    if not statement.matches("DO") or not re.search("(?i)commit|rollback", statement.text):
        return False
    with suppress(SqlError):  # a body in another language
        for token in words(statement.text, "postgresql"):
            if token.kind in STRINGS:
                tag = len(dollar_tag(token)) if token.kind == "dollar_string" else 1
                body = token.text[tag:-tag] if tag > 1 else token.text[1:-1].replace("''", "'")
                spelled = [word.text.upper() for word in words(body, "postgresql")]
                if any(word in ("COMMIT", "ROLLBACK") and after in (";", "AND") for word, after in pairwise(spelled)):
                    return True
    return False


def savepoint(statement: Statement, dialect: str) -> tuple[str, str] | None:
    """The verb (SAVEPOINT, RELEASE or ROLLBACK) and the savepoint's name, if it is such a statement."""
    if statement.action != "define" or not statement.outline.startswith(("SAVEPOINT", "RELEASE", "ROLLBACK")):
        return None
    verb, *_, name = [token.text for token in words(statement.text, dialect)] * 2
    exact = dialect == "postgresql" and name.startswith('"')
    return verb.upper(), (name if exact else name.lower()).strip("\"'`[]")


def is_query(statement: Statement) -> bool:
    if statement.action == "opaque":  # as one that calls a user's function is
        return statement.matches(r"(?!.*\b(?:INSERT|UPDATE|DELETE|MERGE)\b)[( ]*(?:SELECT|WITH|VALUES)")
    return statement.action == "read"


def is_session_setting(statement: Statement) -> bool:
    """It lasts until the session ends, so a resumed script needs it again."""
    return statement.action == "setting" and not statement.matches(_FOR_ONE_TRANSACTION)


def is_preparation(statement: Statement, dialect: str) -> bool:
    """Harmless to repeat, and apt to collide with a parallel script's if run inside a transaction."""
    if statement.action == "define":
        return statement.matches(r"CREATE (?:SCHEMA|EXTENSION) IF NOT EXISTS")
    if dialect == "mysql" and statement.action == "setting":
        # SET TRANSACTION is for the next transaction there. A variable's query may lock rows, or call a function.
        return not statement.matches(r"SELECT|SET @(?!@).*(?=\()\W*\w*")
    # A version stamp in SQLite's header must roll back with the script that it stamps.
    return statement.action == "echo" or (
        is_session_setting(statement) and not statement.matches(r"PRAGMA .*USER_VERSION")
    )
