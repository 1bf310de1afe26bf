"""Whether the file that one step writes may be one that another step reads."""

import re
from fnmatch import fnmatchcase


def is_pattern(path: str) -> bool:
    return any(mark in path for mark in ("*", "?", "[", "${"))


def overlap(read: str, written: str) -> bool:
    read, written = (re.sub(r"\$\{[^}]{0,200}+\}", "*", path) for path in (read, written))
    as_read = fnmatchcase(written, read.replace("**/", "*"))
    return as_read or fnmatchcase(read, written) or fnmatchcase(read, f"{written}/*") or _may_meet(read, written)


def _may_meet(a: str, b: str) -> bool:
    """Two patterns match a common name if what comes before their first * agrees, and what comes after their last."""
    heads, tails = (a.partition("*")[0], b.partition("*")[0]), (a.rpartition("*")[2], b.rpartition("*")[2])
    agree = heads[0].startswith(heads[1]) or heads[1].startswith(heads[0])
    return "*" in a and "*" in b and agree and (tails[0].endswith(tails[1]) or tails[1].endswith(tails[0]))
