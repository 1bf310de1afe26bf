"""The uses of scripts, kept between commands in a cache keyed by their content."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import islice
from pathlib import Path

import msgspec

from loadplan.scenarios.program import Program
from loadplan.sql.lineage import uses as vocabulary
from loadplan.sql.lineage.uses import RUNS_PROGRAM, Use, unseen
from loadplan.sql.placeholders import render
from loadplan.sql.script import Script
from loadplan.sql.statements import Statement

Scan = list[list[Use]]  # for each statement
MAX_ENTRIES = 50_000
_BLOCKS_ARE_READ = ("duckdb", "sqlite", "postgresql", "mysql")  # elsewhere a bare name may call a procedure
_TABLE = re.compile(r"(?i)create table\b")

# A dump is thousands of inserts that differ only in their constants.
_DUMP_LENGTH = 5000
_UP_TO_VALUES = re.compile(r'(?i)insert\s(?:[\w\s.,()]|"\w+"|`\w+`){1,4000}?\bvalues\b')
_ONLY_CONSTANTS = re.compile(r"(?>.*?\bVALUES\b)(?:[ (),'0-9.+-]|NULL\b|TRUE\b|FALSE\b)*+")


class Scans:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "lineage.cache"
        # Any change to the scanner, even between releases, makes what it found before void.
        files = sorted(Path(vocabulary.__file__).parents[1].rglob("*.py"))
        self._version = blake2b(b"".join(file.read_bytes() for file in files), digest_size=16).digest()
        self._stored: dict[bytes, msgspec.Raw] = {}
        self._used: dict[bytes, Scan] = {}
        self._definitions: dict[tuple[str, str], list[Use]] = {}
        self._decode = msgspec.msgpack.Decoder(Scan).decode
        with suppress(OSError, msgspec.DecodeError):
            version, stored = msgspec.msgpack.decode(
                self._path.read_bytes(), type=tuple[bytes, dict[bytes, msgspec.Raw]]
            )
            self._stored = stored if version == self._version else {}

    def of(self, program: Program, script: Script) -> Scan:
        def scan() -> Scan:
            # A variable's value is not known yet, so it stands for itself.
            values = {name: f"${{{name}}}" for name in (*program.uses, *program.columns)} | program.schemas
            return _scan(script.statements, values, script.dialect)

        return self._cached(f"{script.dialect}{program.schemas}{program.uses}{program.text}", scan)

    def of_definition(self, ddl: str, dialect: str) -> list[Use]:
        """For DDL from a catalog. Only a table's is kept between commands: a view may name a URL with a password."""
        if (ddl, dialect) not in self._definitions:
            scan = partial(_scan_definition, ddl, dialect)
            found = self._cached(f"catalog {dialect} {ddl}", scan) if _TABLE.match(ddl) else scan()
            self._definitions[ddl, dialect] = found[0]
        return self._definitions[ddl, dialect]

    def _cached(self, given: str, scan: Callable[[], Scan]) -> Scan:
        key = blake2b(given.encode(), digest_size=16).digest()
        if key not in self._used:
            with suppress(KeyError, msgspec.DecodeError):
                self._used[key] = self._decode(self._stored[key])
        if key not in self._used:
            self._stored.pop(key, None)
            self._used[key] = scan()
        return self._used[key]

    @property
    def is_changed(self) -> bool:
        return not self._used.keys() <= self._stored.keys()

    def save(self) -> None:
        older = (item for item in self._stored.items() if item[0] not in self._used)
        entries = self._used | dict(islice(older, MAX_ENTRIES))
        draft = self._path.with_suffix(f".{os.urandom(4).hex()}")
        with suppress(OSError):  # it is only a cache
            draft.write_bytes(msgspec.msgpack.encode((self._version, entries)))
            draft.replace(self._path)


def _scan_definition(ddl: str, dialect: str) -> Scan:
    from loadplan.sql.lineage.commands import find_uses

    return [find_uses(ddl, dialect)]


@lru_cache(64)
def _scan_insert(start: str, dialect: str) -> list[Use]:
    from loadplan.sql.lineage.commands import find_uses

    return [use for use in find_uses(f"{start} (0)", dialect) if use.verb != "slice"]


def _scan(statements: Sequence[Statement], values: dict[str, str], dialect: str) -> Scan:
    from loadplan.sql.lineage.commands import find_script_uses

    is_dump = sum(len(statement.text) for statement in statements) > _DUMP_LENGTH
    scan = find_script_uses((_text_or_uses(each, values, dialect, is_dump) for each in statements), dialect)
    for statement, uses in zip(statements, scan, strict=True):
        if (copy := statement.copy) and copy.kind == "file":
            with suppress(KeyError, ValueError):
                path = Path(*(render(part, values, dialect) for part in (*copy.folders, copy.target)))
                uses.append(Use("read_file" if copy.direction == "from" else "write_file", (str(path),)))
        elif copy and copy.kind == "program":
            uses.append(RUNS_PROGRAM)
    return scan


def _text_or_uses(statement: Statement, values: dict[str, str], dialect: str, is_dump: bool) -> str | list[Use]:
    """The SQL to scan, unless its uses are known without that."""
    if statement.action == "echo":
        return []
    if statement.action == "opaque" and dialect not in _BLOCKS_ARE_READ and not statement.matches("SELECT"):
        return [unseen("it is a block, a batch or a call, which loadplan cannot read on this database")]
    if is_dump and (start := _UP_TO_VALUES.match(statement.text)) and _ONLY_CONSTANTS.fullmatch(statement.outline):
        return _scan_insert(start[0], dialect)
    try:
        return render(statement.template, values, dialect)
    except KeyError:  # an unknown variable, which is reported if the script is to run
        return []
    except ValueError:
        return [unseen("it cannot be read without the values of its variables")]
