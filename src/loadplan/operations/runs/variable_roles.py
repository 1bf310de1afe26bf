"""Whether a step's code chooses rows by a variable, or only writes its value to a column."""

import re
from collections.abc import Iterator

from loadplan.model.tree import Scope
from loadplan.model.variables import BUILT_IN, mentioned
from loadplan.operations.runs.watermarks import reads
from loadplan.scenarios.program import Program

_SQL_WORDS = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'|\$\{[^}]*\}|\w+|[;()]", re.DOTALL)
_CLAUSES = frozenset({"select", "values", "set", "from", "where", "on", "having"})


def choosing_variables(program: Program, scope: Scope) -> tuple[frozenset[str], frozenset[str]]:
    """Those that choose the rows or the file that it reads, and all that may choose what it reads or changes."""
    declared = {name for name, variable in scope.variables.items() if not variable.secret and name not in BUILT_IN}
    declared |= {"load_date", "load_timestamp"}
    uses = [(name, selects) for part in program.walk() for name, selects in _uses(part) if name in declared]
    selecting = frozenset(name for name, selects in uses if selects)
    # Elsewhere the timestamp is an audit column, and no two instances have the same.
    return selecting, selecting | {name for name, _ in uses if name != "load_timestamp"}


def selects_by_instance(program: Program) -> bool:
    parts = (part for part in program.walk() if "instance_id" in part.text)
    return any(("instance_id", True) in _uses(part) for part in parts)


def _uses(part: Program) -> Iterator[tuple[str, bool]]:
    names = [name for _, table in part.touches for name in mentioned(table)]
    if part.language == "shell":
        names += reads(part)
    elif part.language == "python":
        names += re.findall(r"\w+", part.text)
    elif part.language == "sql":
        yield from _sql_uses(part.text)
    yield from ((name, True) for name in names)


def _sql_uses(text: str) -> Iterator[tuple[str, bool]]:
    """A value in the select list of a subquery or of a plain SELECT may reach a condition or a function."""
    verb = ""
    clauses = [""]  # of each open parenthesis; empty unless it holds a query, so EXTRACT's FROM starts no clause
    for word in _SQL_WORDS.findall(text):
        lower = word.lower()
        if word == ";":
            verb, clauses = "", [""]
        elif word == "(":
            clauses.append("")
        elif word == ")":
            del clauses[max(len(clauses) - 1, 1) :]
        elif word[0] in "$'":
            clause = next(filter(None, reversed(clauses)), "")
            is_value = clause in ("select", "values", "set")
            if not is_value or any(clauses[1:]) or verb in ("select", "set"):
                yield from ((name, not is_value and verb not in ("delete", "update")) for name in mentioned(word))
        elif word[0].isalpha():
            verb = verb or lower
            if lower in _CLAUSES and (len(clauses) == 1 or clauses[-1] or lower in ("select", "values", "where")):
                clauses[-1] = lower
