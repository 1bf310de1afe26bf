"""Checks the lines that `skip` passes over, as a file may come without its title."""

from collections.abc import Collection, Sequence

from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import FileError, normalised, shown
from loadplan.scenarios.files.headers import YEAR, Row
from loadplan.scenarios.files.shapes import Kind, has_label, has_only_names, kind_of


def refuse_skipped_table(
    skipped: Sequence[Row], below: Sequence[Row], file: str, options: FileOptions, known: Collection[str]
) -> None:
    skipped, below = ([row for row in rows if row.filled] for rows in (skipped, below))
    if options.always_drop or not skipped:
        return
    if options.header:
        names = {normalised(name) for name in options.columns or known}
        row, what = _header(skipped, below, names) if below else None, "the header"
    else:
        is_data = skipped[-1].line == options.skip and _is_like(skipped[-1], below)
        row, what = skipped[-1] if is_data else None, "data"
    if row:
        raise FileError(
            f"{file}:{row.line}: 'skip: {options.skip}' would drop this row, but it looks like {what}: "
            f"{shown(', '.join(_cells(row)))}. If it is, the file lacks lines above it: fetch it again, or lower skip. "
            "If it is not, set always_drop: true."
        )


def _header(skipped: Sequence[Row], below: Sequence[Row], names: Collection[str]) -> Row | None:
    """A skipped row that has the expected names, or that has only names while the row in its place is like data."""
    taken = below[0]
    if any(normalised(cell) in names for cell in taken.cells):
        return None
    for row in reversed(skipped):
        cells = [normalised(cell) for cell in _cells(row)]
        if len(set(cells)) < max(len(cells), taken.reach):
            continue
        if sum(cell in names for cell in cells) * 2 > len(cells):
            return row
        adjoins = row.line + len(skipped) - skipped.index(row) == taken.line
        if adjoins and has_only_names(_cells(row)) and _is_like(taken, below[1:]):
            return row
    return None


def _is_like(row: Row, body: Sequence[Row]) -> bool:
    """Whether the row has numbers or dates just where the body has. A header may name years."""
    values = _values(row)
    if has_label(_cells(row)) or all(YEAR.fullmatch(row.cells[at].strip()) for at in values):
        return False
    return any(each.reach == row.reach and _values(each) == values for each in body) if body else 0 in values


def _values(row: Row) -> set[int]:
    return {at for at, cell in enumerate(_cells(row)) if kind_of(cell) is Kind.VALUE}


def _cells(row: Row) -> list[str]:
    return [cell.strip() for cell in row.cells[: row.reach]]
