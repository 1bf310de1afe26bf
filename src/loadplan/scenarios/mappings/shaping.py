"""Which source columns go where. None is left out unless the user has said so."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Source
from loadplan.model.mappings import NewColumns
from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.column_names import column_tokens, name_in, unquoted
from loadplan.scenarios.mappings.definition import Check, Fragment
from loadplan.scenarios.mappings.expression_parts import has_window
from loadplan.scenarios.mappings.keywords import refuse_bare_keywords
from loadplan.scenarios.mappings.lookups import Lookups
from loadplan.scenarios.mappings.text_as_number import Doubt, doubts, gives_text
from loadplan.scenarios.mappings.text_literals import LENGTHS, TextUse, text_functions, text_uses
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
_CASTS_TO_TEXT = {"varchar", "char", "text", "md5", "sha1", "sha2", "sha256"}


class Use(NamedTuple):
    """An expression or a check."""

    output: str  # the column that it makes; empty for a check
    words: set[str]
    identity: str  # the same on every night, however it is spaced
    sql: str = ""
    written: str = ""  # with its variables
    resolved: str = ""  # see Lookups.resolved


def _names(sql: str, dialect: str) -> set[str]:
    return {name_in(token) for token in words(sql, dialect)}


def _use(output: str, fragment: Fragment, session: Session, dialect: str) -> Use:
    sql = fragment.sql(session)
    return Use(output, _names(sql, dialect), "".join(fragment.written.lower().split()), sql, fragment.written, sql)


def with_nulls(sql: str, columns: Collection[str], dialect: str) -> str:
    """With null in place of those columns. They have no type yet, and only the literal suits every type."""
    if not columns or any(token.text.lower() == "select" for token in words(sql, dialect)):
        return sql  # in a subquery, a name may mean another table's column
    for token in reversed(column_tokens(sql, columns, dialect)):
        sql = f"{sql[: token.start]}null{sql[token.end :]}"
    return sql


class Shape:
    """All its names are normalised."""

    def __init__(
        self,
        columns: Mapping[str, Fragment],
        ignore: Iterable[str],
        session: Session,
        dialect: str,
        checks: Sequence[Check] = (),
        new_columns: NewColumns = "fail",
    ) -> None:
        self.given = {normalised(name): fragment.sql(session) for name, fragment in columns.items()}
        self.dialect, self._new_columns = dialect, new_columns
        self.ignore = [normalised(name) for name in ignore]
        self._bare = {name: normalised(unquoted(sql.strip())) for name, sql in self.given.items()}
        self._expressions = [_use(normalised(name), each, session, dialect) for name, each in columns.items()]
        self._checks = [
            _use("", check.condition, session, dialect)
            if check.condition
            else Use("", set(map(normalised, check.columns)), check.kind)
            for check in checks
        ]
        self._in_expressions = set[str]().union(*(use.words for use in self._expressions))
        self._references = [check for check in checks if check.kind == "references"]
        self._text_references: dict[str, str] = {}

    def resolve_lookups(self, port: Source) -> None:
        """Lets `text_uses` and `doubts` know the columns of the other tables that the mapping looks in."""
        lookups = Lookups(port)
        for uses in (self._expressions, self._checks):
            uses[:] = [use._replace(resolved=lookups.resolved(use.sql)) for use in uses]
        self._text_references = {
            normalised(name): other
            for check in self._references
            for name, other in zip(check.columns, check.referenced, strict=True)
            if lookups.holds_text(check.table, other)
        }

    def uses(self, name: str) -> list[Use]:
        """Of a source column, apart from a plain rename. A check sees what `columns` has made of it."""
        renamed = [new for new, old in self._bare.items() if old == name]
        seen = self._names_in_checks(name)
        expressions = [use for use in self._expressions if name in use.words and use.output not in renamed]
        return expressions + [use for use in self._checks if use.words & seen]

    def _names_in_checks(self, name: str) -> set[str]:
        return {new for new, old in self._bare.items() if old == name} | ({name} - self.given.keys())

    def text_uses(self, name: str) -> list[list[TextUse]]:
        """For each place where an expression or a condition has the source column, the text that it meets there."""
        seen = self._names_in_checks(name)
        referenced = [other for own, other in self._text_references.items() if own in seen]
        return [[TextUse("spelling", other, True, is_lookup=True)] for other in referenced] + [
            place
            for use in self.uses(name)
            for place in text_uses(use.resolved, {name} if use.output else seen, self.dialect)
        ]

    def text_calls(self, name: str) -> list[tuple[str, str | None]]:
        """For each place that has the source column, the column that is made and the text function that takes it."""
        seen = self._names_in_checks(name)
        return [
            (use.output, function)
            for use in self.uses(name)
            for function in text_functions(use.resolved, {name} if use.output else seen, self.dialect)
        ]

    def is_text_argument(self, name: str) -> bool:
        """Whether a text function takes the source column, and expressions use at most its length. See also `texts`."""
        calls = self.text_calls(name)
        return any(each for _, each in calls) and all(each in LENGTHS for output, each in calls if output)

    def doubts(self, name: str, is_text: dict[str, bool]) -> set[Doubt]:
        """About a source column of text. A check also sees it in each column that passes its value on."""
        found, seen = set[Doubt](), self._names_in_checks(name)
        for use in (use for use in self.uses(name) if use.output):
            own = set(doubts(use.resolved, {name}, is_text, self.dialect))
            seen |= {use.output} if "result" in own else set()
            found |= own - {"result"}
        shaped = is_text | {new: new in seen or self._makes_text(new, is_text) for new in self.given}
        for use in self._checks:
            # A condition that is just the value takes it for a boolean.
            own = set(doubts(use.resolved, seen, shaped, self.dialect))
            found |= {"unknown" if each == "result" else each for each in own}
        return found

    def _makes_text(self, output: str, is_text: dict[str, bool]) -> bool:
        return is_text.get(self._bare[output]) or gives_text(self.given[output], is_text, self.dialect)

    def is_mentioned(self, name: str) -> bool:
        return name in self._bare.values() or bool(self.uses(name))

    def is_unused(self, name: str, target: Collection[str] | None) -> bool:
        return not self.is_mentioned(name) and not self._keeps_its_name(name, target)

    def needs_a_type(self, name: str) -> bool:
        return any(use.words & _NEEDS_A_TYPE for use in self.uses(name))

    def shows_scale(self, name: str, target: Mapping[str, Column]) -> bool:
        """Whether one of the target's columns may get other values if 1.1 is read as 1.100."""
        for use in self.uses(name):
            if use.output in target:
                is_text = target[use.output].kind == pa.string() and "case" not in use.words
                divides = "/" in use.words and self.dialect == "mysql"  # whose quotient has four places more
                if is_text or divides or "hash" in use.words or use.words & (_MAKES_TEXT | _CASTS_TO_TEXT):
                    return True
        return False

    def target_types(self, target: Mapping[str, Column]) -> dict[str, pa.DataType | None]:
        """A file's column that arrives as it is gets read as its target's type."""
        types: dict[str, pa.DataType | None] = {}
        for name, column in target.items():
            old, kind = self._bare.get(name, name), column.kind
            types[old] = kind if types.get(old, kind) == kind else pa.string()  # only text suits two types
        return types

    def known_names(self, target: Mapping[str, Column]) -> set[str]:
        """Those that tell a file's header from a title."""
        return {*self.target_types(target), *self.ignore, *self.texts(list(self._in_expressions), target)}

    def texts(self, source: Sequence[str], target: Mapping[str, Column]) -> set[str]:
        """The columns that only make text. They stay text, since a type would respell 1.1 as 1.10."""
        found = set()
        for name in {*source} - self.target_types(target).keys():
            uses = [use for use in self._expressions if name in use.words]
            # A cast is no reason to make a column text that is also loaded as it is.
            signs = _MAKES_TEXT | _CASTS_TO_TEXT if name in (*self.ignore, *self.given) else _MAKES_TEXT
            makes_text = [
                target[use.output].kind == pa.string() if use.output in target else use.words & signs for use in uses
            ]
            if uses and all(makes_text) and not any(use.words & _NEEDS_A_TYPE for use in uses):
                found.add(name)
        return found

    def renames(self, source: Sequence[str]) -> dict[str, str]:
        return {name: old for name, old in self._bare.items() if old in source}

    def check_names(self, source: Sequence[str], port: Source) -> None:
        """None that is a column's may silently mean something else."""
        renames, lookups = self.renames(source), Lookups(port)
        for use in (use for use in (*self._expressions, *self._checks) if use.output not in renames):
            columns = source if use.output else [*source, *self.given]
            refuse_bare_keywords(use.sql, columns, self.dialect)
            lookups.refuse_ambiguous(use.sql, columns)
            if use.output and has_window(use.sql, self.dialect):
                raise DatabaseError(
                    f"columns: {use.output} has a window function, so its value would depend on the other rows of "
                    "each load. Compute it in a query under from. Load a file into a staging table for that first."
                )

    def expressions(self, source: Sequence[str], untyped: Collection[str]) -> dict[str, str]:
        computed = {name: with_nulls(sql, untyped, self.dialect) for name, sql in self.given.items()}
        return computed | {name: quote_identifier(old, self.dialect) for name, old in self.renames(source).items()}

    def copies(self, name: str, source: Sequence[str], target: Collection[str] | None) -> list[str]:
        """The target columns that get a source column as it is."""
        renamed = [new for new, old in self.renames(source).items() if old == name]
        return renamed or ([name] if self._keeps_its_name(name, target) else [])

    def made_from(self, names: Collection[str], source: Sequence[str]) -> set[str]:
        """The columns, once `columns` is applied, whose types depend on those source columns."""
        found = {name for name in names if name not in self.given}
        found |= {new for new, old in self.renames(source).items() if old in names}
        return found | {use.output for name in names for use in self.uses(name) if use.output}

    def _keeps_its_name(self, name: str, target: Collection[str] | None) -> bool:
        if name in self.given or name in self.ignore or name in self._bare.values():
            return False
        return target is None or name in target or (name not in self._in_expressions and self._new_columns != "ignore")

    def outputs(self, source: Sequence[str], target: Mapping[str, Column] | None = None, table: str = "") -> list[str]:
        """The columns that are loaded."""
        copies = (output for name in source for output in self.copies(name, source, target))
        found = list(dict.fromkeys([*copies, *self.given]))
        for name in found:
            if target is not None and name not in target and self._new_columns != "add":
                fix = f"Add it there, rename it under columns, or write 'ignore: [{name}]' or 'new_columns: add'."
                if name in self.given:  # ignore applies only to the source's columns
                    fix = "Add it there, rename or remove it under columns, or write 'new_columns: add'."
                raise DatabaseError(f"{table} has no column '{name}', only {', '.join(target)}. {fix}")
        if not found:
            raise DatabaseError("there are no columns to load.")
        return found
