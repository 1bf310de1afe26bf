"""Chooses types for columns that have none, from every row of every file. Text is the answer to any doubt."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.model.files import FileOptions
from loadplan.scenarios.files import dates, numbers
from loadplan.scenarios.files.columns import NULL, Chunk, Source, first, matching, present, shown
from loadplan.scenarios.files.spelling import AmbiguityError, Spelling, cells, date_spelling, number_spelling

_NULL_WORDS = pa.array(["NULL", "null", "Null", "N/A", "n/a", "NA", "#N/A", "None", "NaN", "nan", "\\N", "-"])
# Codes that a number would bend: 007, +4930123, 12E3, 555 123 456 and 10.100.200.250.
_CODE = r"^-?0\d|^\+\d+$|\d[eE]\+?\d|^\d+(?: \d+)+$|^\d{1,3}(?:\.\d{3}){3}$"


def infer_types(sources: Sequence[Source], names: Sequence[str], options: FileOptions) -> dict[str, pa.DataType]:
    types, guesses = {}, {}
    for name in names:
        declared = {source.types.get(name) for source in sources if name in source.columns} - {pa.null()}
        if len(declared) == 1 and None not in declared:
            types[name] = declared.pop()
        elif pa.string() in declared or any(kind and kind.num_fields for kind in declared):
            types[name] = pa.string()
        elif declared and all(kind and pa.types.is_floating(kind) for kind in declared):
            types[name] = pa.float64()
        else:
            guesses[name] = _Guess(name, options)
    for source in sources:
        live = [guess for name, guess in guesses.items() if name in source.columns and not guess.is_text]
        for guess in live:
            guess.start(source)
        for chunk in source.chunks() if live else ():
            for guess in live:
                guess.see(chunk)
            if not (live := [guess for guess in live if not guess.is_text]):
                break
    return types | {name: guess.result() for name, guess in guesses.items()}


class _Guess:
    def __init__(self, column: str, options: FileOptions) -> None:
        self.column, self.options = column, options
        self.kinds = {"boolean": self._booleans, "number": self._numbers, "date": self._dates}  # still possible
        self.doubts: dict[str, str] = {}  # raised only if the column turns out to be of that kind
        self.seen = self.timed = self.zoned = self.too_long = False
        self.digits = self.scale = 0

    @property
    def is_text(self) -> bool:
        return not self.kinds

    def start(self, source: Source) -> None:
        self.source = source
        self.number_spelling = number_spelling(source, self.column, self.options)
        self.date_spelling = date_spelling(source, self.column, self.options)

    def see(self, chunk: Chunk) -> None:
        values = chunk.columns[self.column]
        if self._is_plain_whole(values):
            self.digits = max(self.digits, pc.max(pc.binary_length(values)).as_py() or 0)
            return
        text, stored = cells(chunk, self.column)
        if chunk.problems is not None:
            text = pc.if_else(chunk.problems.is_null(), text, NULL)
        if (words := pc.is_in(text, _NULL_WORDS)).true_count:
            word = text[at := first(words)]
            doubt = f"{self.source.name}:{chunk.lines[at]}: {self.column}: {shown(word)} may mean null."
            self.doubts.setdefault("null", f"{doubt} List it under nulls, without quotes in the file.")
            text = pc.if_else(words, NULL, text)
        if self.source.is_json and present(text):
            self.kinds = {kind: fits for kind, fits in self.kinds.items() if kind == "date"}
        if present(text) or (stored is not None and present(stored)):
            self.seen = True
            self.kinds = {kind: fits for kind, fits in self.kinds.items() if fits(text, stored, chunk.lines)}

    def _is_plain_whole(self, values: pa.Array) -> bool:
        """A short cut for the commonest case."""
        if list(self.kinds) != ["number"] or values.type != pa.string() or self.source.is_json:
            return False
        return present(matching(values, r"0|-?[1-9]\d{0,17}")) == present(values)

    def result(self) -> pa.DataType:
        if not self.seen or self.is_text or (self.digits + self.scale > 38) or (self.too_long and not self.scale):
            return pa.string()
        kind = "date" if "date" in self.kinds else next(iter(self.kinds))
        if doubt := self.doubts.get(kind) or self.doubts.get("null"):
            raise AmbiguityError(f"{doubt} To keep the column as it is, list it under text.")
        if kind == "boolean":
            return pa.bool_()
        if kind == "date":
            return pa.timestamp("us", "UTC" if self.zoned else None) if self.timed else pa.date32()
        if not self.scale:
            return pa.int64()
        return pa.decimal128(18 if self.digits + self.scale <= 14 else 38, self.scale)  # with room for later files

    def _rewrite(self, kind: str, spelling: Spelling, text: pa.Array, lines: pa.Array) -> pa.Array:
        if kind not in self.doubts:
            try:
                return spelling.rewrite(text, lines)
            except AmbiguityError as error:
                self.doubts[kind] = str(error)
        return _any_reading(spelling, text)

    def _booleans(self, text: pa.Array, stored: pa.Array | None, lines: pa.Array) -> bool:
        text = text if stored is None else pc.coalesce(text, stored)
        return present(matching(text, "(?i:true|false)")) == present(text)

    def _numbers(self, text: pa.Array, stored: pa.Array | None, lines: pa.Array) -> bool:
        if pc.match_substring_regex(text, _CODE).true_count:
            return False
        found = self._rewrite("number", self.number_spelling, text, lines)
        if present(found) < present(text):
            return False
        found = found if stored is None else pc.coalesce(found, stored)
        if present(matching(found, r"-?(?:0|[1-9]\d*)(?:\.\d+)?")) < present(found):
            found = numbers.without_exponents(found)
            if present(matching(found, r"-?(?:0|[1-9]\d*)?(?:\.\d+)?")) < present(found):
                return False
        length, point = pc.binary_length(found), pc.find_substring(found, ".")
        whole = pc.if_else(pc.less(point, 0), length, point)
        self.digits = max(self.digits, digits := pc.max(whole).as_py())
        self.scale = max(self.scale, pc.max(pc.subtract(length, whole)).as_py() - 1)
        if digits > 18 and not self.scale and not self.too_long:
            try:
                found.cast(pa.int64())
            except pa.ArrowInvalid:
                self.too_long = True
        return True

    def _dates(self, text: pa.Array, stored: pa.Array | None, lines: pa.Array) -> bool:
        if not self.options.date_format and pc.ascii_is_decimal(text).true_count:  # 20240131 may be any number
            return False
        head = text.drop_null()[:5]  # most columns are ruled out at once
        if present(_any_reading(self.date_spelling, head)) < len(head):
            return False
        found = self._rewrite("date", self.date_spelling, text, lines)
        if present(found) < present(text):
            return False
        if stored is not None:
            if present(matching(stored, dates.ISO)) < present(stored):
                return False
            found = pc.coalesce(found, stored)
        if pc.max(pc.binary_length(found)).as_py() > len("2024-01-31"):
            self.timed = True
            self.zoned = self.zoned or bool(pc.match_substring_regex(found, rf":[\d.]+{dates.ZONE}$").true_count)
            return not pc.match_substring_regex(found, r"\.\d{6}0*[1-9]").true_count
        return True


def _any_reading(spelling: Spelling, text: pa.Array) -> pa.Array:
    readings = [spelling.read(text, choice) for choice in spelling.choices]
    if spelling.unreadable:
        readings.append(pc.if_else(matching(text, spelling.unreadable).is_valid(), "2000-01-01", NULL))
    return pc.coalesce(*readings)
