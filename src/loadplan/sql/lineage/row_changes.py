"""What a statement does to the rows of its target."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from loadplan.sql.lineage.conditions import collect_operands
from loadplan.sql.lineage.inserts import shapes
from loadplan.sql.lineage.phrases import NOTHING, Name, Phrase, is_query, split
from loadplan.sql.lineage.uses import Effect, Use

_AFTER_WHERE = {"GROUP", "ORDER", "LIMIT", "RETURNING", "WITH", "QUALIFY", "WINDOW"}
_AFTER_SET = {"FROM", "WHERE", "RETURNING", "MATCHED"}
_OPERATORS = {"+", "-", "*", "/", "|"}
# What may stand before a column's own value in brackets, and give the same result when it is applied again.
_IDEMPOTENT = {"COALESCE", "IFNULL", "NVL", "NULLIF", "IF", "IIF", "MAX", "MIN", "GREATEST", "LEAST", "CAST", "ABS"}
_IDEMPOTENT |= {"TRIM", "LTRIM", "RTRIM", "BTRIM", "UPPER", "LOWER", "INITCAP", "ROUND", "FLOOR", "CEIL", "TRUNC"}
_IDEMPOTENT |= {"DATE_TRUNC", "LEFT", "RIGHT", "LPAD", "RPAD", "CASE", "AND", "OR", "IN", "EXISTS", "VALUES"}


def row_writes(statement: str, table: Name, options: set[str], rest: list[Phrase]) -> list[Use]:
    """`options` stand before the target, as in INSERT OR IGNORE, and `rest` after it."""
    keys = [phrase.key for phrase in rest]
    pairs = set(pairwise(keys))
    if statement == "DELETE":
        is_whole = {"USING", "LIMIT", "PARTITION", "JOIN"}.isdisjoint(keys) and (
            "WHERE" not in keys or _truth(_where(rest))
        )
        write = Use("empty" if is_whole else "delete", table, effect=Effect(("DELETE",)))
        if "RETURNING" in keys:  # it takes the rows elsewhere
            return [Use("read", table), write]
        return [Use("purge", table), write] if "WHERE" in keys and _is_purge(_where(rest)) else [write]
    if statement == "MERGE":
        events = [event for event in ("INSERT", "UPDATE", "DELETE") if ("THEN", event) in pairs]
    else:
        events = ["UPDATE" if statement == "UPDATE" else "INSERT"]
        if ("DO", "UPDATE") in pairs or ("KEY", "UPDATE") in pairs:
            events.append("UPDATE")
    updated = _updated(rest) if "UPDATE" in events else ()
    if "REPLACE" in (statement, *options):  # DuckDB updates the row, and the others delete it
        events += ["DELETE", "UPDATE"]
        updated = updated or ("",)
    given = _given(rest) if statement != "MERGE" else ()
    if _has_default(rest):
        events, given = [*events, "DEFAULT"], ("",)
    elif "INSERT" in events:
        events.append("DEFAULT")
    effect = Effect(tuple(events), given, updated)
    notes = [Use("advance", table)] if "UPDATE" in events and _sets_from_old_values(table, rest) else []
    if "UPDATE" in events and _accumulates(table, rest):
        notes.append(Use("accumulate", table))
    if "INSERT" not in events:
        return [*notes, Use("change" if "UPDATE" in events or not events else "delete", table, effect=effect)]
    skips_known = "IGNORE" in options or ("DO", "NOTHING") in pairs
    if statement != "MERGE" and (skips_known or "UPDATE" in events):
        notes.append(Use("on_conflict", table))
    if "UPDATE" in events or "DELETE" in events:
        return [*notes, Use("merge", table, effect=effect)]
    if skips_known or statement == "MERGE":
        notes.append(Use("exclude", table))
    return [*notes, Use("append", table, effect=effect)]


def adds_only_values(rest: list[Phrase], options: set[str]) -> bool:
    """Whether it is a plain INSERT ... VALUES, which skips no rows."""
    keys = {phrase.key for phrase in rest}
    return "VALUES" in keys and "IGNORE" not in options and keys.isdisjoint({"SELECT", "FROM", "ON"})


def insert_note(table: Name, statement: list[Phrase], rest: list[Phrase]) -> Use:
    """`rest` is what stands after the target."""
    keys = [phrase.key for phrase in rest]
    columns = _given(rest[keys.index("INSERT") + 1 :] if "INSERT" in keys else rest)
    return Use("insert", table, tuple(Use("block", shape) for shape in sorted(shapes(statement, columns))))


def _sets_from_old_values(table: Name, rest: list[Phrase]) -> bool:
    """Whether a value that it assigns uses a column of the target. One with no qualifier is taken to."""
    alias = next((phrase.name for phrase in rest[:2] if phrase.key != "AS"), ())
    values: list[Phrase] = []
    is_setting = is_value = False
    for before, phrase in pairwise([NOTHING, *rest]):
        is_setting = phrase.key in ("SET", "UPDATE") or (is_setting and phrase.key not in _AFTER_SET)
        is_value = is_setting and (before.key == "=" or (is_value and phrase.key != ","))
        if is_value and before.key != "VALUES":  # MySQL's name for the new row
            values.append(phrase)
    columns: list[Name] = []
    collect_operands([phrase for phrase in values if phrase.key != "VALUES"], columns, [])
    return any(column[-2:-1] in ((), table[-1:], alias) for column in columns)


def _accumulates(table: Name, rest: list[Phrase]) -> bool:
    """Whether it computes a column from its own stored value, with no condition that keeps a second run from that."""
    owners = {(), table[-1:], next((phrase.name for phrase in rest[:2] if phrase.key != "AS"), ())}
    for assignments, condition in _update_clauses(rest):
        values = {each[0].name[-1]: each[2:] for each in split(assignments) if each[0].name}
        totals = {column for column, value in values.items() if _computes_with(column, value, owners)}
        # A version number rises only while a row differs. A total would rise again after any other batch.
        only_counts = all(any(phrase.key == "1" for phrase in values[column]) for column in totals)
        guards = (term for term in split(condition, "AND") if only_counts or not _is_inequality(term))
        if totals and not any(_uses(column, term, owners) for term in guards for column in values.keys() - totals):
            return True
    return False


def _update_clauses(rest: list[Phrase]) -> Iterator[tuple[list[Phrase], list[Phrase]]]:
    """Each list of assignments, with the condition on the rows that it changes."""
    clauses: list[dict[str, list[Phrase]]] = [{}]
    part = ""
    for before, phrase in pairwise([NOTHING, *rest]):
        key = "SET" if (before.key, phrase.key) == ("KEY", "UPDATE") else phrase.key
        if key in ("CONFLICT", "DUPLICATE", "MATCHED"):
            clauses.append({})
            part = "WHERE" if key == "MATCHED" else ""
        elif key in ("SET", "WHERE", "RETURNING") or (key == "FROM" and before.key != "DISTINCT"):
            part = key
        else:
            clauses[-1].setdefault(part, []).append(phrase)
    return ((each["SET"], each.get("WHERE", [])) for each in clauses if "SET" in each)


def _computes_with(column: str, value: list[Phrase], owners: set[Name]) -> bool:
    for _, phrases in groupby(value, lambda each: each.key in (",", "WHEN", "THEN", "ELSE")):
        term = list(phrases)
        if (term[0].key == "NOT" or any(each.key in _OPERATORS for each in term)) and _uses(column, term, owners):
            return True
        for before, group in pairwise([NOTHING, *term]):
            is_call = before.kind == "name" and before.key not in _IDEMPOTENT and not is_query(group.inner)
            is_next = is_query(group.inner) and all(each.key != "MAX" for each in group.inner)
            if (is_call or is_next) and _uses(column, group.inner, _owners_in(group, owners)):
                return True
    return any(_computes_with(column, each.inner, _owners_in(each, owners)) for each in value if each.inner)


def _uses(column: str, phrases: list[Phrase], owners: set[Name]) -> bool:
    """Whether they name the target's column. `owners` are the qualifiers that stand for the target."""
    return any(
        (each.name[-1:] == (column,) and each.name[-2:-1] in owners)
        or _uses(column, each.inner, _owners_in(each, owners))
        for before, each in pairwise([NOTHING, *phrases])
        if before.key != "VALUES"
    )


def _owners_in(group: Phrase, owners: set[Name]) -> set[Name]:
    is_own = any(each.key == "FROM" and table.name[-1:] in owners - {()} for each, table in pairwise(group.inner))
    return owners - {()} if is_query(group.inner) and not is_own else owners


def _is_inequality(term: list[Phrase]) -> bool:
    keys = [phrase.key for phrase in term]
    return "DISTINCT" in keys or not {("<", ">"), ("!", "="), ("<", "="), (">", "=")}.isdisjoint(pairwise(keys))


def _given(rest: list[Phrase]) -> tuple[str, ...]:
    columns = next(iter(rest[2:] if rest and rest[0].key == "AS" else rest), NOTHING).inner
    return () if is_query(columns) else tuple(phrase.name[0] for phrase in columns if phrase.name)


def _has_default(rest: list[Phrase]) -> bool:
    return any(each.key == "DEFAULT" for phrase in rest for each in (phrase, *phrase.inner))


def _updated(rest: list[Phrase]) -> tuple[str, ...]:
    """The columns that are set; none if the statement does not list them all."""
    columns: list[str] = []
    is_listing = False
    for before, phrase in pairwise(rest):
        if (
            before.key == "SET"
            or (before.key == "UPDATE" and phrase.key != "SET")
            or (is_listing and before.key == ",")
        ):
            names = [each.name[-1] for each in (phrase, *phrase.inner) if each.name]
            if not names or phrase.key in ("WHEN", "BY"):
                return ()
            columns += names
            is_listing = True
        is_listing &= phrase.key not in ("FROM", "WHERE", "RETURNING") or before.key == "DISTINCT"
    return tuple(columns)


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


def keeps_newest_rows(condition: list[Phrase]) -> bool:
    """Whether a DELETE with this condition has an upper limit, and no lower one."""
    keys = [phrase.key for phrase in condition]
    return "<" in keys and {">", "BETWEEN", "OR"}.isdisjoint(keys)


def _is_purge(condition: list[Phrase]) -> bool:
    """`day <= X` does not count unless X is computed: a load of all days up to X starts that way."""
    if not keeps_newest_rows(condition):
        return False
    keys = [phrase.key for phrase in condition]
    limit = condition[keys.index("<") + 1 :]
    return ("<", "=") not in pairwise(keys) or any(each.key == "-" or each.kind == "group" for each in limit)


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
