"""JSON Lines. Arrow's reader would take decimals through floats, so each line is parsed here."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from loadplan.model.files import FileOptions
from loadplan.scenarios.files.cells import Record, Stored, gathered
from loadplan.scenarios.files.columns import FileError, Marks, Source, column_nulls, normalised, shown
from loadplan.scenarios.files.headers import checked_names
from loadplan.scenarios.files.text import blocks


class _Names(dict[str, str]):
    """The column of each key that has been seen."""

    def __missing__(self, key: str) -> str:
        return self.setdefault(key, normalised(key))


class _Family(NamedTuple):
    """Records that share keys, directly or through other records."""

    first: Record
    keys: set[str]
    common: set[str]  # the keys that all of them have


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


class _NaN(str):
    """Python writes it for a missing number, so it may mean null."""


_DECODER = json.JSONDecoder(parse_float=Stored, parse_int=Stored, parse_constant=Stored, object_pairs_hook=_object)
_ENCODER = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(number.encode()))


def from_json(text: str) -> Any:
    """Numbers keep their spelling. Raises ValueError or RecursionError."""
    found = _DECODER.decode(text)
    if "\\u" in text:
        _ENCODER.encode(found)  # fails on half of a surrogate pair
    return found


def to_json(value: Any) -> str:
    return _ENCODER.encode(value).decode()


def open_jsonl(path: Path, name: str, options: FileOptions, known: Collection[str]) -> Source:
    seen, marks = _Names(), Marks()
    nulls = defaultdict(lambda: options.common_nulls, column_nulls(options))

    def records() -> Iterator[Record]:
        for start, block in blocks(path, name, options.encoding):
            for line, text in enumerate(block.splitlines(), start):
                if line > (options.skip or 0) and text.strip():
                    record = _record(line, text.decode(), nulls, seen)
                    for key, cell in record.cells.items() if b"NaN" in text else ():
                        if isinstance(cell, _NaN):
                            marks.inexact.setdefault(key, set()).add(line)
                    yield record

    def first_without(wanted: Collection[str]) -> tuple[int, str] | None:
        if options.all_data or all(not each.common.isdisjoint(wanted) for each in families):
            return None
        found = (each for each in records() if each.cells and each.cells.keys().isdisjoint(wanted))
        return next(((each.line, shown(to_json(each.cells))) for each in found), None)

    keys: dict[str, object] = {}
    families: list[_Family] = []
    bad, last = None, None
    for record in records():  # the last line may bring a new key
        if record.problem:
            bad = bad or record
        elif record.cells and record.cells.keys() != last:  # some programs write {} for a row of nulls
            keys.update(record.cells)
            last = record.cells.keys()
            _add(record, families)
    if bad and not keys:
        raise FileError(f"{name}:{bad.line}: {bad.problem}. JSON Lines has one object on each line. Check format.")
    if not options.all_data:
        _refuse_unrelated(families, name, known)
    names = [each for each in checked_names(keys, name, "Rename the key.") if each]
    source = Source(name, names, lambda: gathered(records(), names), is_json=True, titles=list(seen), marks=marks)
    return replace(source, first_without=first_without)


def _add(record: Record, families: list[_Family]) -> None:
    keys = record.cells.keys()
    related = [each for each in families if not keys.isdisjoint(each.keys)]
    if not related:
        families.append(_Family(record, set(keys), set(keys)))
        return
    family, *others = related
    for other in others:
        families.remove(other)
    family.keys.update(keys, *(each.keys for each in others))
    family.common.intersection_update(keys, *(each.common for each in others))


def _refuse_unrelated(families: Sequence[_Family], name: str, known: Collection[str]) -> None:
    """A record such as an API's error would load as nulls. Where any key may be absent, nothing sets it apart."""

    def is_known(family: _Family) -> bool:
        return not family.keys.isdisjoint(known)

    data = max(families, key=lambda each: (is_known(each), len(each.keys)), default=None)
    for family in families:
        if data and data.common and family is not data and (len(data.keys) > 1 or is_known(data) > is_known(family)):
            raise FileError(
                f"{name}:{family.first.line}: this record shares no key with the data, as in line {data.first.line}: "
                f"{shown(to_json(family.first.cells))}. If it is an error, fetch the file again, or set all_data: true "
                "and reject the row with a check. If it is data, set all_data: true."
            )


def _record(line: int, text: str, nulls: Mapping[str, Collection[str]], names: _Names) -> Record:
    try:
        found = from_json(text)
        if not isinstance(found, dict):
            raise ValueError("it is another kind of value")
        cells = {names[key]: _cell(value, nulls[names[key]]) for key, value in found.items()}
        if len(cells) < len(found) or "" in cells:
            raise ValueError("a key is empty or repeated")
    except (ValueError, RecursionError) as error:
        return Record(line, {}, f"the line is not a valid JSON object ({getattr(error, 'msg', error)}): {shown(text)}")
    return Record(line, cells)


def _cell(value: Any, nulls: Collection[str]) -> str | None:
    if type(value) is Stored and value != "NaN":
        return value
    if isinstance(value, str):
        return None if value in nulls else _NaN(value) if type(value) is Stored else str(value)
    if value is None:
        return None
    return Stored(to_json(value))
