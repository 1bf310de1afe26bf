"""Which columns of a query hold the value that limits an incremental load, a constant, or a stamp of the run."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Literal, NamedTuple

from loadplan.model.increments import ColumnKey, LimitedRead
from loadplan.model.variables import mentioned
from loadplan.sql.conditions import reads_the_clock
from loadplan.sql.query_rows import Select
from loadplan.sql.terms import COLUMN, LOAD_DATE, Term, are_same, day_of, one_day

_GENERATED = re.compile(r"\b(?:nextval|next|rand(?:om\w*)?|\w*uuid\w*|over|select)\b")
_CONSTANT = re.compile(r"'[^'_]*'|\d+|'?\$\{\w+\}'?")
_ABOVE = re.compile(r"(?P<column>@\S+) >(?P<equal> =)? (?P<bound>.+)")
_BELOW = re.compile(r"(?P<bound>.+) <(?P<equal> =)? (?P<column>@\S+)")


class Role(NamedTuple):
    kind: Literal["stamp", "constant", "watermark", "date"]
    text: str = ""  # the constant, or the name of the limited column in the table that the query reads
    days: int | None = None  # after the load date
    repeats_bound: bool = False
    read: LimitedRead | None = None


class Roles(NamedTuple):
    by_column: dict[ColumnKey, Role] = {}
    names: tuple[str, ...] = ()  # of all columns that get a value, if they are known


class RoleReader(NamedTuple):
    stages: Mapping[Hashable, Roles]
    is_watermark: Callable[[str], bool]  # of an expression that is a lower bound
    dates: set[str]  # the variables that follow from the load date
    settled: set[str]  # the others that have the same value when the load is repeated

    def of_query(self, branches: list[Select], by_position: bool = False) -> Roles:
        """With `by_position`, the names of its own items say nothing about the table that it fills."""
        return combined([self._of_select(each, by_position) for each in branches])

    def _of_select(self, select: Select, by_position: bool) -> Roles:
        sources = [(e.alias, self.stages.get(e.table) or self.of_query(e.rows)) for e in select.sources]
        is_filtered = bool(select.terms) or len(sources) > 1
        inputs = {
            f"@{alias}.{key}": role._replace(read=None) if is_filtered else role
            for alias, roles in sources
            for key, role in roles.by_column.items()
        }
        for column, role in self._of_terms(select.terms):
            inputs = {column: role} | inputs
        listed = sources[0][1].names if len(sources) == 1 else ()
        found: dict[ColumnKey, Role] = {}
        names = [name for name, _ in select.items]
        for at, (name, value) in enumerate(select.items):
            if name == "*":
                passed = ((match, role) for column, role in inputs.items() if (match := COLUMN.fullmatch(column)))
                found |= {match[2]: role for match, role in passed if not value or match[1] in (value, "")}
                if len(names) == len(sources) == 1 and select.is_positional:
                    found |= {key: role for key, role in sources[0][1].by_column.items() if isinstance(key, int)}
            elif own := self._of_value(value, inputs, listed):
                found |= {} if by_position else {name: own}
                found |= {at - len(names) if "*" in names[:at] else at: own} if select.is_positional else {}
            else:
                found.pop(name, None)
        is_named = not (select.is_positional or "*" in names)
        return Roles(found, tuple(names) if is_named else listed if names == ["*"] else ())

    def _of_value(self, value: str, inputs: dict[str, Role], listed: tuple[str, ...]) -> Role | None:
        def role_of(column: str) -> Role | None:
            found = next((role for other, role in inputs.items() if are_same(other, column)), None)
            # A column that a staging table's insert leaves out has a default.
            return found or (Role("stamp") if listed and column.partition(".")[2] not in listed else None)

        variables = set(mentioned(value))
        if COLUMN.fullmatch(value):
            return role_of(value)
        if (moment := day_of(value)) and COLUMN.fullmatch(moment) and (role := role_of(moment)) and role.kind == "date":
            return role._replace(text="")
        if variables & self.dates and "@" not in value and any(each.kind == "date" for each in inputs.values()):
            return Role("date", days=0 if value.strip("'") == LOAD_DATE else None)
        is_stamped = any(role_of(each[0]) == Role("stamp") for each in COLUMN.finditer(value))
        if is_stamped or variables - self.settled or reads_the_clock(value) or _GENERATED.search(value):
            return Role("stamp")
        return Role("constant", value) if _CONSTANT.fullmatch(value) else None

    def _of_terms(self, terms: list[Term]) -> Iterator[tuple[str, Role]]:
        for subject, fact in terms:
            facts = [each.fact for each in terms if each.subject == subject]
            column, bound, is_inclusive = subject, str(fact.value), not fact.days
            if fact.kind == "true" and (match := _ABOVE.fullmatch(subject) or _BELOW.fullmatch(subject)):
                column, bound, is_inclusive = match["column"], match["bound"], bool(match["equal"])
            elif fact.kind != "from" or not COLUMN.fullmatch(subject):
                continue
            name, is_equal, days = column.partition(".")[2], fact._replace(kind="to") in facts, one_day(facts)
            if days is not None or (is_equal and self.dates.intersection(mentioned(bound))):
                yield column, Role("date", name, int(days) if days is not None and bound == LOAD_DATE else None)
            elif is_equal and _CONSTANT.fullmatch(bound) and self.settled.issuperset(mentioned(bound)):
                yield column, Role("constant", bound)
            elif not is_equal and self.is_watermark(bound):
                is_half_open = any(each.kind == "to" and each.days < 0 for each in facts) or any(
                    re.match(rf"{re.escape(column)} < (?![=>])", each.subject) for each in terms
                )
                yield column, Role("watermark", name, repeats_bound=is_inclusive and not is_half_open)


def combined(parts: list[Roles]) -> Roles:
    """Of all their rows together."""
    if len(parts) < 2:
        return parts[0] if parts else Roles()
    found = {key: role for each in parts for key, role in each.by_column.items() if role.kind == "stamp"}
    for key, role in parts[0].by_column.items():
        if all(each.by_column.get(key, Role("stamp"))[:4] == role[:4] for each in parts):
            found[key] = role._replace(read=None)
    return Roles(found, parts[0].names)
