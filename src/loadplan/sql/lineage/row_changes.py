"""What a statement does to the rows of its target."""

from itertools import pairwise

from loadplan.sql.lineage.phrases import Phrase, split
from loadplan.sql.lineage.uses import Verb

_AFTER_WHERE = {"GROUP", "ORDER", "LIMIT", "RETURNING", "WITH", "QUALIFY", "WINDOW"}


def row_verbs(statement: str, options: set[str], rest: list[Phrase]) -> list[Verb]:
    """`options` stand before the target, as in INSERT OR IGNORE, and `rest` after it."""
    keys = [phrase.key for phrase in rest]
    pairs = set(pairwise(keys))
    if statement == "UPDATE":
        return ["change"]
    if statement == "DELETE":
        is_whole = {"USING", "LIMIT", "PARTITION"}.isdisjoint(keys) and ("WHERE" not in keys or _truth(_where(rest)))
        verb: Verb = "empty" if is_whole else "delete"
        return ["read", verb] if "RETURNING" in keys else [verb]  # it then takes the rows elsewhere
    if statement == "MERGE":
        branches: dict[str, Verb] = {"UPDATE": "change", "DELETE": "delete"}
        if ("THEN", "INSERT") in pairs:
            return ["merge"]
        return [verb for key, verb in branches.items() if ("THEN", key) in pairs] or ["change"]
    if "REPLACE" in (statement, *options) or not pairs.isdisjoint({("DO", "UPDATE"), ("KEY", "UPDATE")}):
        return ["merge"]
    return ["exclude", "append"] if "IGNORE" in options or ("DO", "NOTHING") in pairs else ["append"]


def gives_no_rows(query: list[Phrase]) -> bool:
    """Whether it only lends its columns to a new table."""
    keys = [phrase.key for phrase in query]
    if keys[-3:] == ["WITH", "NO", "DATA"] or keys[-2:] == ["LIMIT", "0"]:
        return True
    if keys[-2:-1] == ["AS"] and query[-1].kind == "group":
        return gives_no_rows(query[-1].inner)
    if "WHERE" not in keys or not {"UNION", "EXCEPT", "OR"}.isdisjoint(keys):
        return False
    # An aggregate gives a row even so, and any call may be one.
    selected = query[keys.index("SELECT") : keys.index("WHERE")] if "SELECT" in keys else []
    calls = (word.key for word, after in pairwise(selected) if word.name and after.kind == "group")
    if "GROUP" not in keys and not {"CAST", "FROM", "JOIN", "ON", "USING", "VARCHAR", "NUMERIC", "DECIMAL"} >= {*calls}:
        return False
    return any(_truth(term) is False for term in split(_where(query), "AND"))


def _where(statement: list[Phrase]) -> list[Phrase]:
    rest = statement[[phrase.key for phrase in statement].index("WHERE") + 1 :]
    return rest[: next((at for at, phrase in enumerate(rest) if phrase.key in _AFTER_WHERE), len(rest))]


def _truth(condition: list[Phrase]) -> bool | None:
    """None unless it is a constant."""
    match [phrase.key for phrase in condition]:
        case ["TRUE" | "1"]:
            return True
        case ["FALSE" | "0"]:
            return False
        case [""] if condition[0].kind == "group":
            return _truth(condition[0].inner)
        case [left, "=", right] if left.isdecimal() and right.isdecimal():
            return left.lstrip("0") == right.lstrip("0")
        case [left, "<", ">", right] | [left, "!", "=", right] if left.isdecimal() and left == right:
            return False
    return None
