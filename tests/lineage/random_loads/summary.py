"""The table of counts."""

from lineage.random_loads.trial import FAILED, GREEN, OTHER_ROWS, REFUSED, STOPPED, STUCK, UNORDERED

ROWS = {
    "loads": lambda outcome: True,
    **{name: lambda outcome, name=name: outcome.verdict == name for name in (GREEN, REFUSED, STOPPED, FAILED)},
    "met the witness at any time": lambda outcome: STOPPED in outcome.stops,
    "needed rows repaired by hand": lambda outcome: outcome.was_restored,
    "ended with the serial rows": lambda outcome: outcome.fault in (None, UNORDERED),
    **{f"FAULT: {name}": lambda outcome, name=name: outcome.fault == name for name in (OTHER_ROWS, UNORDERED, STUCK)},
    "only one sensible order": lambda outcome: outcome.has_one_order,
    "  of those, refused or stopped": lambda outcome: outcome.has_one_order and bool(outcome.stops),
}


def table_of_counts(outcomes):
    """`outcomes` has a list for each database."""
    columns = outcomes | {"all": [outcome for listed in outcomes.values() for outcome in listed]}
    cells = {title: [sum(map(counts, listed)) for listed in columns.values()] for title, counts in ROWS.items()}
    *_, with_one_order, refused = cells.values()
    cells["  as a share"] = [f"{part / (whole or 1):.1%}" for part, whole in zip(refused, with_one_order, strict=True)]
    rows = {"": list(columns)} | cells
    return "\n".join(f"{title:48}" + "".join(f"{cell:>12}" for cell in row) for title, row in rows.items())
