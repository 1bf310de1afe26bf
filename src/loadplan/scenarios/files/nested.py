"""Reads lists, structs and maps from JSON, and arrays from PostgreSQL's `{a,b}` too."""

import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa

from loadplan.scenarios.files.jsonlines import from_json, to_json
from loadplan.scenarios.files.literals import JSON, as_text

# Gives texts a type, with null for those that do not fit. It also gets the position of each text's row.
FitLeaves = Callable[[pa.Array, pa.DataType, Sequence[int]], pa.Array]
_ARRAY_PART = re.compile(r'"((?:[^"\\]|\\.)*+)"|([^\s{},"\\]++(?:\s++[^\s{},"\\]++)*+)|([{}])|["\\]', re.DOTALL)
_MOST_DIMENSIONS = 6  # of a PostgreSQL array


def _parsed(text: str, is_list: bool) -> Any:
    """Raises ValueError."""
    if is_list and text.lstrip().startswith("{"):
        text = _ARRAY_PART.sub(_part_as_json, text)
    try:
        return from_json(text)
    except RecursionError:
        raise ValueError from None


def _part_as_json(match: re.Match[str]) -> str:
    quoted, bare, brace = match.groups()
    if brace:
        return "[" if brace == "{" else "]"
    if bare:
        return "null" if bare.upper() == "NULL" else to_json(bare)
    if quoted is None:
        raise ValueError
    return to_json(re.sub(r"(?s)\\(.)", r"\1", quoted))


class NestedReader:
    """Converts the texts of one chunk. A row gives null if any part of its value does not fit."""

    def __init__(self, fit_leaves: FitLeaves) -> None:
        self._fit_leaves = fit_leaves
        self._bad: set[int] = set()

    def values(self, text: pa.Array, kind: pa.DataType) -> pa.Array:
        found = self._array(text.to_pylist(), range(len(text)), kind)
        if not self._bad:
            return found
        return found.take(pa.array([None if row in self._bad else row for row in range(len(text))], pa.int64()))

    def array_literals(self, text: pa.Array, element: pa.DataType) -> pa.Array:
        """As PostgreSQL spells them. Its arrays have any number of dimensions, so no one Arrow type holds them."""
        arrays = [self._opened(each, row, list) for row, each in enumerate(text.to_pylist())]
        leaves: list[Any] = []
        rows: list[int] = []

        def is_dimension(item: Any, depth: int) -> bool:
            return isinstance(item, list) and depth < _MOST_DIMENSIONS and element != JSON

        def gather(items: list[Any], row: int, depth: int) -> None:
            for item in items:
                if is_dimension(item, depth):
                    gather(item, row, depth + 1)
                else:
                    leaves.append(item)
                    rows.append(row)

        def spelled(items: list[Any], depth: int) -> str:
            parts = (spelled(item, depth + 1) if is_dimension(item, depth) else _quoted(next(texts)) for item in items)
            return "{" + ",".join(parts) + "}"

        for row, items in enumerate(arrays):
            gather(items or [], row, 1)
        kind = pa.string() if element == JSON else element
        texts = iter(as_text(self._leaves(leaves, rows, kind)).to_pylist())
        literals = [None if items is None else spelled(items, 1) for items in arrays]
        return pa.array([None if row in self._bad else each for row, each in enumerate(literals)], pa.string())

    def _opened(self, value: Any, row: int, *shapes: type) -> Any:
        """The list or dictionary that a value is or spells. None for null, and for a value of another shape."""
        try:
            if type(value) is str:
                value = _parsed(value, is_list=dict not in shapes)
        except ValueError:
            self._bad.add(row)
            return None
        if value is None or isinstance(value, shapes):
            return value
        self._bad.add(row)
        return None

    def _array(self, values: Sequence[Any], rows: Sequence[int], kind: pa.DataType) -> pa.Array:
        if pa.types.is_struct(kind):
            return self._structs(values, rows, kind)
        if pa.types.is_map(kind):
            return self._maps(values, rows, kind)
        if pa.types.is_nested(kind) and not pa.types.is_union(kind):
            return self._lists(values, rows, kind)
        return self._leaves(values, rows, kind)

    def _leaves(self, values: Sequence[Any], rows: Sequence[int], kind: pa.DataType) -> pa.Array:
        texts = [each if each is None or isinstance(each, str) else to_json(each) for each in values]
        found = self._fit_leaves(pa.array(texts, pa.string()), kind, rows)
        if found.null_count > texts.count(None):
            nulls = found.is_null().to_pylist()
            self._bad.update(
                row for row, text, null in zip(rows, texts, nulls, strict=True) if null and text is not None
            )
        return found

    def _structs(self, values: Sequence[Any], rows: Sequence[int], kind: pa.DataType) -> pa.Array:
        names = [name.lower() for name in kind.names]
        objects = [self._opened(value, row, dict) for value, row in zip(values, rows, strict=True)]
        members = [{key.lower(): item for key, item in (each or {}).items()} for each in objects]
        for row, each, own in zip(rows, objects, members, strict=True):
            # Parquet gives all rows a field that any row has, so a null one must not count.
            if len(own) < len(each or ()) or any(own[name] is not None for name in own.keys() - names):
                self._bad.add(row)
        children = [
            self._array([own.get(name) for own in members], rows, field.type)
            for name, field in zip(names, kind, strict=True)
        ]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=_nulls(objects))

    def _lists(self, values: Sequence[Any], rows: Sequence[int], kind: pa.DataType) -> pa.Array:
        lists = [self._opened(value, row, list) for value, row in zip(values, rows, strict=True)]
        for at, each in enumerate(lists) if pa.types.is_fixed_size_list(kind) else ():
            if each is not None and len(each) != kind.list_size:
                self._bad.add(rows[at])
                lists[at] = None
        offsets, items, owners = _flattened(lists, rows)
        children = self._array(items, owners, kind.value_type)
        return pa.ListArray.from_arrays(offsets, children, mask=_nulls(lists)).cast(kind)

    def _maps(self, values: Sequence[Any], rows: Sequence[int], kind: pa.DataType) -> pa.Array:
        """From objects, or from arrays of pairs."""
        maps = [self._pairs(value, row) for value, row in zip(values, rows, strict=True)]
        _, pairs, owners = _flattened(maps, rows)
        keys = self._array([key for key, _ in pairs], owners, kind.key_type)
        texts = iter(as_text(keys).to_pylist())
        for row, each in zip(rows, maps, strict=True):
            if len({next(texts) for _ in each or ()} - {None}) < len(each or ()):
                self._bad.add(row)
        # Arrow refuses a null key even in a row that is to be null.
        keys = keys.filter(pa.array([row not in self._bad for row in owners], pa.bool_()))
        maps = [None if row in self._bad else each for row, each in zip(rows, maps, strict=True)]
        offsets, pairs, owners = _flattened(maps, rows)
        items = self._array([item for _, item in pairs], owners, kind.item_type)
        return pa.MapArray.from_arrays(offsets, keys, items, mask=_nulls(maps)).cast(kind)

    def _pairs(self, value: Any, row: int) -> list[Any] | None:
        found: dict[str, Any] | list[Any] | None = self._opened(value, row, dict, list)
        if isinstance(found, dict):
            return list(found.items())
        if found is None or all(isinstance(pair, list) and len(pair) == 2 for pair in found):
            return found
        self._bad.add(row)
        return None


def _flattened(lists: Sequence[list[Any] | None], rows: Sequence[int]) -> tuple[pa.Array, list[Any], list[int]]:
    """The offsets of the lists, their items, and the row of each item."""
    offsets = pa.array(accumulate((len(each or ()) for each in lists), initial=0), pa.int32())
    owners = [row for row, each in zip(rows, lists, strict=True) for _ in each or ()]
    return offsets, [item for each in lists for item in each or ()], owners


def _nulls(values: Sequence[Any]) -> pa.Array:
    return pa.array([each is None for each in values], pa.bool_())


def _quoted(text: str | None) -> str:
    return "NULL" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
