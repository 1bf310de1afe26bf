"""JSON Lines. Arrow's reader would take decimals through floats, so each line is parsed here."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from loadplan.model.files import FileOptions
from loadplan.scenarios.files.cells import Record, Stored, gathered
from loadplan.scenarios.files.columns import FileError, Source, column_nulls, normalised, shown
from loadplan.scenarios.files.headers import checked_names
from loadplan.scenarios.files.text import blocks


class _Names(dict[str, str]):
    """The column of each key that has been seen."""

    def __missing__(self, key: str) -> str:
        return self.setdefault(key, normalised(key))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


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
    seen = _Names()
    nulls = defaultdict(lambda: options.common_nulls, column_nulls(options))

    def records() -> Iterator[Record]:
        for start, block in blocks(path, name, options.encoding):
            for line, text in enumerate(block.splitlines(), start):
                if line > (options.skip or 0) and text.strip():
                    yield _record(line, text.decode(), nulls, seen)

    keys: dict[str, object] = {}
    bad = None
    for record in records():  # the last line may bring a new key
        keys.update(record.cells)
        bad = bad or (record if record.problem else None)
    if bad and not keys:
        raise FileError(f"{name}:{bad.line}: {bad.problem}. JSON Lines has one object on each line. Check format.")
    names = [each for each in checked_names(keys, name, "Rename the key.") if each]
    return Source(name, names, lambda: gathered(records(), names), is_json=True, titles=list(seen))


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
    if type(value) is Stored and value != "NaN":  # which Python writes for a missing number, so it may mean null
        return value
    if isinstance(value, str):
        return None if value in nulls else str(value)
    if value is None:
        return None
    return Stored(to_json(value))
