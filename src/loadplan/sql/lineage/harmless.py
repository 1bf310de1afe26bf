"""The statements of each database that touch no table's rows. Whatever is neither here nor understood is unseen."""

import re
from functools import cache

from loadplan.sql.lineage.phrases import Phrase

_DDL = "(?:CREATE(?: OR REPLACE| OR ALTER)?|ALTER|DROP)"
_EVERYWHERE = rf"BEGIN$|(?:BEGIN|START) TRAN\w*|SAVEPOINT|RELEASE|{_DDL} (?:ROLE|USER)"
_STATEMENTS = {
    "postgresql": rf"""BEGIN|CHECKPOINT|DEALLOCATE|LISTEN|UNLISTEN|NOTIFY|LOAD|CLOSE|FETCH|MOVE|REASSIGN OWNED
        |SECURITY LABEL|CREATE DATABASE|ALTER (?:DEFAULT PRIVILEGES|SYSTEM|DATABASE|EXTENSION|LARGE OBJECT)
        |{_DDL} (?:GROUP|TABLESPACE|SERVER|FOREIGN DATA WRAPPER|PUBLICATION|COLLATION|TEXT SEARCH|ACCESS METHOD
            |(?:DEFAULT )?CONVERSION|(?:TRUSTED )?(?:PROCEDURAL )?LANGUAGE|OPERATOR (?:CLASS|FAMILY))(?!.* CASCADE$)
        |(?:ALTER|DROP) (?:STATISTICS|OPERATOR|CAST|EVENT TRIGGER|EXTENSION)(?!.* CASCADE$)|ALTER (?:TRIGGER|RULE)""",
    "duckdb": rf"""BEGIN|(?:FORCE )?(?:CHECKPOINT|INSTALL)|LOAD|DETACH|DEALLOCATE|UPDATE EXTENSIONS(?!.* SET)
        |{_DDL} (?:PERSISTENT |TEMPORARY )?SECRET""",
    "sqlite": "BEGIN|DETACH",
    "mysql": rf"""BEGIN WORK|UNLOCK|FLUSH|DEALLOCATE|DROP PREPARE|(?:LOAD|CACHE) INDEX|(?:UN)?INSTALL|HELP
        |{_DDL} (?:SERVER|TABLESPACE)|ALTER (?:DATABASE|SCHEMA|FUNCTION|PROCEDURE)|DROP EVENT""",
    "oracle": rf"PURGE|ALTER (?:SESSION(?! SET CURRENT_SCHEMA)|SYSTEM|\w+ \S+ COMPILE)|{_DDL} (?:DIRECTORY|TABLESPACE)",
}
# Roles and databases can be given a search path, which changes what the names of later sessions mean.
_SETS_PATH = re.compile(r".* (?:RE)?SET (?:SEARCH_PATH|SCHEMA|ALL)\b")

# DuckDB's table functions and pragmas, which CALL and PRAGMA run. Those of extensions may make tables.
DUCKDB_CALLS = re.compile(
    r"(?:force_)?checkpoint|(?:en|dis)able_\w+|truncate_duckdb_logs|(?:pragma|duckdb|read|parquet|show)_\w+|\w+_scan"
    r"|(?:table|storage|metadata)_info|database_(?:list|size)|show|version|platform|user_agent|collations|functions"
    r"|range|generate_series|glob|sniff_csv|load_aws_credentials|\w+_clear_cache|query|query_table|verify_\w+"
)


@cache
def _pattern(dialect: str) -> re.Pattern[str]:
    choices = re.sub(r"\n *", "", f"{_EVERYWHERE}|{_STATEMENTS.get(dialect, '(?!)')}")
    return re.compile(rf"(?:{choices})(?!\S)")


def harmless_words(statement: list[Phrase], dialect: str) -> int:
    """How many of its first words show that it is harmless. 0 if it is not."""
    outline = " ".join(phrase.key or "_" for phrase in statement)
    found = _pattern(dialect).match(outline)
    return len(found[0].split()) if found and not _SETS_PATH.match(outline) else 0
