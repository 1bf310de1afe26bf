"""Whether a query's rows belong to one load date."""

import re
from collections.abc import Iterable, Iterator

from loadplan.sql.query_rows import Select, facts_of, input_facts
from loadplan.sql.terms import COLUMN, DATE, EQUALS_DATE, LOAD_DATE, Term, bounds_of, column, one_day

_BY_DATE = re.compile(
    rf"\S+ like '?\$\{{load_date\}}(?: \| \| ')?%'"
    rf"|(?:\S+ (?:in|=)|exists) \( select (?!.* (?:or|union) ).*{EQUALS_DATE}.*"
)
_PERIODS = [
    r"(?:strftime|date_trunc) \( '(?:%Y(?:-?%[mW](?:-?01)?)?|week|month|quarter|year)' , (?P<of>[^,]+) \)",
    r"(?:strftime|date_format|to_char) \( (?P<of>[^,]+) , '(?:%Y(?:-?%m(?:-?01)?)?|(?i:yyyy(?:-?mm)?))' \)",
    r"date \( (?P<of>[^,]+) , 'start_of_(?:month|year)' \)",
    r"substr(?:ing)? \( (?P<of>[^,]+) , 1 , [47] \)",
]


def whole_periods(terms: list[Term]) -> dict[str, str]:
    """Each week, month, quarter or year of the load date that a subject equals, with that subject."""
    return {
        value: each.subject
        for each in terms
        if (period := _period(value := str(each.fact.value))) and bounds_of(period[1]) == bounds_of(LOAD_DATE)
        if all(Term(each.subject, fact) in terms for fact in bounds_of(value))
    }


def column_in_period(terms: list[Term], value: str) -> str | None:
    """The column that these terms keep within that period of the load date."""
    own, wanted = _period(whole_periods(terms).get(value, "")), _period(value)
    found = COLUMN.fullmatch(own[1]) if own and wanted and own[0] == wanted[0] else None
    return found[2] if found else None


def _period(text: str) -> tuple[str, str] | None:
    """The function that gives a date's period, and its argument."""
    text = re.sub(r"^\( (.+) \)$", r"\1", text)  # as a variable's formula is filled in
    match = next(filter(None, (re.fullmatch(each, text) for each in _PERIODS)), None)
    return (text.replace(match["of"], ""), match["of"]) if match else None


def date_column(rows: list[Select]) -> tuple[str, int] | None:
    """The column in which all these rows have one day, and how many days after the load date that is."""
    tested = {name for each in nested(rows) for term in each.terms for _, name in COLUMN.findall(term.subject)}
    for name in sorted(tested | {name for each in nested(rows) for name, _ in each.items if name.isidentifier()}):
        days = one_day([each for each in facts_of(column(name), rows, by_position=False) if each.value == LOAD_DATE])
        if days is not None and days == int(days):
            return name, int(days)
    return None


def nested(rows: Iterable[Select]) -> Iterator[Select]:
    """These, and the queries that fill their sources."""
    for select in rows:
        yield select
        yield from nested(each for source in select.sources for each in source.rows)


def dated_subjects(select: Select) -> dict[str, float]:
    """The expressions that its conditions confine to one day, each with the days after the load date."""
    days = {each.subject: one_day(input_facts(each.subject, select)) for each in select.terms}
    return {subject: day for subject, day in days.items() if day is not None}


def are_of_one_day(rows: list[Select]) -> bool:
    """Rows that no statement shows are left out."""
    known = [each for each in rows if each.items]
    return bool(known) and all(
        dated_subjects(each)
        or any(_BY_DATE.fullmatch(term.subject) for term in each.terms)
        or any(are_of_one_day(source.rows) for source in each.sources)
        or (_is_labelled(each) and any(re.search(r"\b(?:sum|count|avg|min|max) \(", text) for _, text in each.items))
        for each in known
    )


def may_differ_by_date(select: Select) -> bool:
    """For a query without a condition on the date: it stores the date, or reads something other than a plain table."""
    first = select.sources[0] if select.sources else None
    return not first or _is_labelled(select) or DATE in first.alias or not (first.table or first.rows)


def _is_labelled(select: Select) -> bool:
    return any(DATE in text and "@" not in text for _, text in select.items)
