"""How to widen a column of numbers whose first values were not typical."""

from collections.abc import Mapping

import pyarrow as pa

from loadplan.databases.bulk.base import Column, Port, is_exact_number
from loadplan.scenarios.files import FileError, Files, normalised
from loadplan.scenarios.mappings.definition import TableMapping
from loadplan.scenarios.mappings.shaping import Shape

_MOST_DIGITS, _FEWEST_PLACES = 38, 6


def widening_advice(
    mapping: TableMapping, shape: Shape, guessed: Mapping[str, Column], files: Files, port: Port
) -> list[str]:
    """A line for each guessed column that has fewer decimal places than the files. It costs a pass."""
    fixed = {*map(normalised, (*mapping.types, *mapping.key))}
    columns = {
        name: guessed[copy]
        for name in files.columns
        if not any(use.output for use in shape.uses(name))  # an expression keeps its stored type
        for copy in shape.copies(name, files.columns, guessed)
        if copy in guessed and is_exact_number(guessed[copy].kind) and not fixed & {name, copy}
    }
    try:
        kinds = files.infer(list(columns), []) if columns else {}
    except FileError:
        return []
    lines = []
    for name, kind in kinds.items():
        column = columns[name]
        if pa.types.is_decimal(kind) and kind.scale > getattr(column.kind, "scale", 0):
            type_ = f"decimal({_MOST_DIGITS},{max(kind.scale, _FEWEST_PLACES)})"
            lines.append(
                f"If the values of {name} are right, widen its column and restart: "
                f"{_alter(port, mapping.table, column.name, type_)}"
            )
    return lines


def _alter(port: Port, table: str, column: str, type_: str) -> str:
    name, old = port.quote(column), port.quote(f"{column}_old")
    if port.dialect == "sqlite":  # which cannot change a column's type
        return (
            f"alter table {table} rename column {name} to {old}; alter table {table} add column {name} {type_}; "
            f"update {table} set {name} = {old}; alter table {table} drop column {old}"
        )
    change = f"modify {name}" if port.dialect == "mysql" else f"alter column {name} type"
    return f"alter table {table} {change} {type_}"
