"""How to let an input of a computed key have more decimal places, while the stored keys stay valid."""

from collections.abc import Mapping

import pyarrow as pa

from loadplan.scenarios.mappings.column_names import column_tokens
from loadplan.scenarios.mappings.type_names import name_of


def keeping_keys(sql: str, old_types: Mapping[str, pa.DataType], dialect: str) -> str:
    """The expression, changed so that it sees each value in its column's old type if that holds the value."""
    for name, kind in old_types.items():
        type_ = "signed" if dialect == "mysql" and pa.types.is_integer(kind) else name_of(kind)
        as_before, column = sql, name
        for token in reversed(column_tokens(sql, {name}, dialect)):
            column = token.text
            as_before = f"{as_before[: token.start]}cast({column} as {type_}){as_before[token.end :]}"
        end = "\n" if "--" in sql else " "  # of a comment
        sql = f"case when {column} = cast({column} as {type_}) then {as_before}{end}else {sql}{end}end"
    return sql
