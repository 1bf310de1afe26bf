"""Which source columns go where. None is left out unless the user has said so."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column
from loadplan.model.errors import unknown
from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.definition import Fragment
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import quote_identifier
from loadplan.sql.tokens import words

_NEEDS_A_TYPE = {*"+-*/%<>", *"between round abs extract year month day strftime to_char date_part date_trunc".split()}  # noqa: SIM905
_MAKES_TEXT = {
    "|",
    "||",
    "concat",
    "concat_ws",
    "trim",
    "ltrim",
    "rtrim",
    "upper",
    "lower",
    "substr",
    "substring",
    "replace",
}


class Shape:
    """All its names are normalised."""

    def __init__(self, columns: Mapping[str, Fragment], ignore: Iterable[str], session: Session, dialect: str) -> None:
        self.given = {normalised(name): fragment.sql(session) for name, fragment in columns.items()}
        self._dialect = dialect
        self.ignore = [normalised(name) for name in ignore]
        self._bare = {name: normalised(sql.strip().strip('"`')) for name, sql in self.given.items()}
        self._words = {
            name: {normalised(token.text.strip('"`')) for token in words(sql, dialect)}
            for name, sql in self.given.items()
        }
        self._mentioned = set[str]().union(*self._words.values())

    def file_types(self, target: Mapping[str, Column], is_checked: bool) -> dict[str, pa.DataType]:
        """A file's column that arrives as it is gets read as its target's type."""
        types: dict[str, pa.DataType] = {}
        for name, column in target.items():
            old, kind = self._bare.get(name, name), column.kind
            types[old] = kind if types.get(old, kind) == kind else pa.string()  # only text suits two types
        # One that only makes text stays text: typed from tonight's values, 1.1 beside 2.25 would come out as 1.10.
        for old in self._mentioned - types.keys():
            uses = [(target.get(name), used) for name, used in self._words.items() if old in used]
            makes_text = all(column.kind == pa.string() if column else used & _MAKES_TEXT for column, used in uses)
            if makes_text and not any(used & _NEEDS_A_TYPE for _, used in uses):
                types[old] = pa.string()
        # What nothing reads needs no type, and must not fail for want of one.
        types |= {name: pa.string() for name in self.ignore if name not in self._mentioned and not is_checked}
        return {name: kind for name, kind in types.items() if kind is not None}

    def renames(self, source: Sequence[str]) -> dict[str, str]:
        return {name: old for name, old in self._bare.items() if old in source}

    def expressions(self, source: Sequence[str]) -> dict[str, str]:
        return self.given | {name: quote_identifier(old, self._dialect) for name, old in self.renames(source).items()}

    def outputs(self, source: Sequence[str], target: Mapping[str, Column] | None = None, table: str = "") -> list[str]:
        """The columns that are loaded."""
        for name in self.ignore:
            if name not in source:
                raise DatabaseError(f"ignore: {unknown('source column', name, source)}")
        renamed = {old: name for name, old in self.renames(source).items()}
        found = []
        for name in source:
            found += [renamed[name]] if name in renamed else []
            if name in self.given or name in self.ignore:
                continue
            if name not in renamed and (target is None or name in target or name not in self._mentioned):
                found.append(name)
        found = list(dict.fromkeys([*found, *self.given]))
        for name in found:
            if target is not None and name not in target:
                mend = f"Add it there, rename it under columns, or write 'ignore: [{name}]'."
                raise DatabaseError(f"{table} has no column '{name}', only {', '.join(target)}. {mend}")
        if not found:
            raise DatabaseError("there are no columns to load.")
        return found
