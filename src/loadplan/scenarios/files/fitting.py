"""Gives a column its type. A value that would have to be rounded or cut does not fit."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.bulk.base import is_binary, is_structured, sql_name
from loadplan.model.files import FileOptions
from loadplan.scenarios.files import dates, formulas, intervals, literals, numbers
from loadplan.scenarios.files.columns import (
    NULL,
    Chunk,
    FileError,
    Source,
    first,
    is_within,
    matching,
    null_words,
    present,
    shown,
    without,
)
from loadplan.scenarios.files.nested import NestedReader
from loadplan.scenarios.files.spelling import cells, date_spelling, number_spelling

_TRUE, _FALSE = ["true", "t", "yes", "y", "1"], ["false", "f", "no", "n", "0"]
_WORDS, _TRUTHS = pa.array(_TRUE + _FALSE), pa.array([True] * len(_TRUE) + [False] * len(_FALSE))
_CODE = r"^\s*(?:[-+(]?0\d|\+\d{7}|-?\d+[eE]\d)"  # 007, a phone number, 12E3
_IS_CODE = "may be a code, which a number would change. Make the column text, or cast the value under columns"
_NO_CENTURY = "has a two-digit year that could be in either century. Set earliest_year, such as 1930 or 2000"
_ROUNDED = "would be rounded to fit real. Make the column double, or cast the value under columns"
LOST = "may have lost its last digits"
_LOST_DIGITS = (
    f"{LOST} as a floating-point number. Have the source write it in full, "
    "or read it as double and cast it under columns"
)
_CUT = r"-?\d{15}0+"  # Excel turns the digits after the 15th into zeros
_DOUBLE_DIGITS = 15  # a double keeps any number of so many
_DECIMAL_DIGITS = 38  # and so many fit in 128 bits
_FRACTION = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def each_or_null(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow fails a whole array for one value, so the array is halved until that value is alone."""
    try:
        return values.cast(kind)
    except pa.ArrowInvalid:
        if len(values) == 1:
            return pa.nulls(1, kind)
    distinct = values.unique()  # one bad value may fill a column
    half = len(distinct) // 2 or 1
    parts = [each_or_null(part, kind) for part in (distinct[:half], distinct[half:])]
    return pa.concat_arrays(parts).take(pc.index_in(values, distinct))


def nested_reader(source: Source, column: str, lines: pa.Array, options: FileOptions) -> NestedReader:
    """Within a list or a struct, numbers are plain and dates are ISO, whatever the file's own columns have."""
    plain = FileOptions(decimal=".", date_format="YYYY-MM-DD", timezone=options.timezone)
    source = replace(source, chunks=partial(iter, ()))

    def fit_leaves(text: pa.Array, kind: pa.DataType, rows: Sequence[int]) -> pa.Array:
        own_lines, stored = lines.take(pa.array(rows, pa.int64())), pa.repeat(True, len(text))
        fitted = Fitter(source, column, kind, plain).fit(Chunk({column: text}, own_lines, stored={column: stored}))[0]
        return unless_rounded(fitted, pc.utf8_trim_whitespace(text)) if kind == pa.float32() else fitted

    return NestedReader(fit_leaves)


class Fitter:
    """Converts one column of one file, chunk after chunk."""

    def __init__(self, source: Source, column: str, kind: pa.DataType, options: FileOptions) -> None:
        self.source, self.column, self.kind, self.options = source, column, kind, options
        self.is_date = pa.types.is_date(kind) or pa.types.is_timestamp(kind)
        self.is_number = numbers.is_number(kind)
        self.is_whole = numbers.is_whole(kind)
        self.spelling = (date_spelling if self.is_date else number_spelling)(source, column, options)
        self.null_words = () if kind in (pa.string(), literals.JSON) else null_words(options, column)
        self.is_clean = True  # until a chunk needs more than a cast
        self.is_plain = True  # until a chunk of decimals fails the cast that no pattern has prepared
        self.refusals: list[pa.Array] = []  # for the present chunk's values, reasons that say more than _complaint

    def fit(self, chunk: Chunk) -> tuple[pa.Array, pa.Array | None]:
        """The values, and the reasons for those that did not fit. Outside text, quotes do not protect a null word."""
        values = chunk.columns[self.column]
        if self.null_words and values.type == pa.string():
            is_word = pc.is_in(pc.utf8_trim_whitespace(values), pa.array(self.null_words, pa.string()))
            chunk = replace(chunk, columns={self.column: pc.if_else(is_word, NULL, values)})
        fitted, reasons = self._fit(chunk)
        return without(fitted, self.null_values()), reasons

    def null_values(self) -> list[object]:
        """The null words that are numbers, dates or times, in the file's spelling or else in their own."""
        words = [word for word in self.null_words if any(map(str.isdigit, word)) or word.lower() == "nan"]
        if not words or not (self.is_number or self.is_date or pa.types.is_time(self.kind)):
            return []
        own = msgspec.structs.replace(self.options, nulls=[], timezone=self.options.timezone or "UTC")
        plain = msgspec.structs.replace(own, decimal=".", date_format=None)
        found = []
        for word in (word for word in words if not (self.is_number and re.match(_CODE, word))):  # 0000 is not 0
            chunk = Chunk({self.column: pa.array([word])}, pa.array([0]))
            for options, settled in ((own, self.source.spellings), (own, {}), (plain, {})):
                source = replace(self.source, chunks=partial(iter, [chunk]), group=[], spellings=dict(settled))
                with suppress(FileError):
                    if (value := Fitter(source, self.column, self.kind, options).fit(chunk)[0][0]).is_valid:
                        found.append(value)
                        break
        return found

    def _fit(self, chunk: Chunk) -> tuple[pa.Array, pa.Array | None]:
        values = chunk.columns[self.column]
        if self.options.formulas == "escape" and values.type == pa.string():
            values = formulas.unescaped(values)
        if values.type == self.kind:
            return values, None
        if self.kind == literals.JSON and values.type == pa.string():
            return literals.json_cells(values, chunk.stored.get(self.column)), None
        self.refusals = []
        try:
            if self.kind == pa.string() and is_structured(values.type):
                return literals.as_text(values), None
            fitted = self._convert(chunk, values)
        except literals.UnwritableError as error:
            raise FileError(f"{self.source.name}:{chunk.lines[error.at or 0]}: {self.column}: {error}") from None
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError):
            problem = f"{sql_name(values.type)} cannot become {sql_name(self.kind)}"
            raise FileError(f"{self.source.name}: {self.column}: {problem}.") from None
        if self.is_whole and values.type == pa.string():
            self._refuse(find_codes(values), _IS_CODE)
            if self.column in self.source.marks.inexact and not self.source.is_json:
                self._refuse(pc.and_(chunk.stored[self.column], matching(values, _CUT).is_valid()), _LOST_DIGITS)
        for reasons in self.refusals:
            fitted = pc.if_else(reasons.is_null(), fitted, pa.scalar(None, self.kind))
        if fitted.null_count == values.null_count:
            return fitted, None
        has_cast = not (is_structured(values.type) or is_binary(values.type))
        text = values.cast(pa.string()) if has_cast else literals.as_text(values)
        bad = pc.and_(fitted.is_null(), pc.not_equal(pc.utf8_trim_whitespace(text), ""))
        if not bad.true_count:
            return fitted, None
        text = pc.utf8_slice_codeunits(pc.if_else(bad, text, NULL), 0, 200)
        if pa.types.is_timestamp(self.kind) or pa.types.is_time(self.kind):
            places = _FRACTION[self.kind.unit]
            too_fine = pc.match_substring_regex(text, rf":\d\d[.,]\d{{{places}}}0*[1-9]")
            self._refuse(too_fine, f"has more than {places} decimal places of a second. Read it as text, and cut it")
        complaint = pc.coalesce(*self.refusals, self._complaint())
        return fitted, pc.binary_join_element_wise(f"{self.column}: '", text, "' ", complaint, "")

    def _refuse(self, mask: pa.Array | None, reason: str) -> None:
        if mask is not None and mask.true_count:
            self.refusals.append(pc.if_else(mask, reason, NULL))

    def _convert(self, chunk: Chunk, values: pa.Array) -> pa.Array:
        kind = self.kind
        if pa.types.is_nested(kind):
            return self._nested(chunk, values)
        if is_binary(kind) and values.type == pa.string():
            return each_or_null(literals.read_binary(values), kind)
        if intervals.is_interval(kind) and (values.type == pa.string() or intervals.is_interval(values.type)):
            return intervals.read_intervals(pc.utf8_trim_whitespace(literals.as_text(values)), kind)
        if kind == pa.string() and pa.types.is_temporal(values.type) and self.column in self.source.types:
            return _without_trailing_zeros(values.cast(kind))  # whose length depends on the file's unit
        if not (self.is_number or self.is_date or pa.types.is_boolean(kind) or pa.types.is_time(kind)):
            return each_or_null(values, kind)
        if pa.types.is_integer(kind) and pa.types.is_integer(values.type):
            return each_or_null(values, kind)
        if pa.types.is_floating(values.type) and pa.types.is_floating(kind):
            fitted = values.cast(kind)
            if kind.bit_width < values.type.bit_width:
                self._refuse(pc.and_not(pc.not_equal(fitted.cast(values.type), values), pc.is_nan(values)), _ROUNDED)
            return fitted
        if self.is_clean and self.is_plain and self._has_short_decimals(values):
            try:
                return values.cast(kind)
            except pa.ArrowInvalid:
                self.is_plain = False
        if self.is_clean and values.type == pa.string() and self._needs_only_a_cast(values):
            try:
                return values.cast(kind)
            except pa.ArrowInvalid:
                self.is_clean = False
        text, stored = cells(chunk, self.column)
        if self.is_whole:
            self._refuse(pc.match_substring(text, "E+"), _LOST_DIGITS)  # as a spreadsheet shows a long number
        if self.is_date and self.options.date_format and not self.options.earliest_year:
            self._refuse(dates.lacks_century(text, self.options.date_format), _NO_CENTURY)
        if self.is_number or self.is_date:
            text = self.spelling.rewrite(text, chunk.lines)
        if stored is not None:
            text = pc.coalesce(text, matching(stored, dates.ISO) if self.is_date else stored)
        if pa.types.is_floating(kind) and numbers.is_number(values.type):
            return unless_rounded(self._numbers(text), text)
        if self.is_whole:
            self._refuse(self._beyond_exact_range(chunk, text), _LOST_DIGITS)
        if self.is_number:
            return self._numbers(text)
        if self.is_date:
            return self._moments(text, chunk)
        if pa.types.is_boolean(kind):
            return _TRUTHS.take(pc.index_in(pc.ascii_lower(text), _WORDS))
        return each_or_null(_timestamps(dates.read_times(text), pa.timestamp(kind.unit)), kind)

    def _beyond_exact_range(self, chunk: Chunk, text: pa.Array) -> pa.Array:
        """The numbers that have been floats, and are too large for a float to keep their last digits."""
        values = chunk.columns[self.column]
        if not pa.types.is_floating(values.type):
            values = each_or_null(matching(text, rf"-?[\d.]+{numbers.EXPONENT}"), pa.float64())
        size = pc.abs(values.cast(pa.float64()))
        return pc.and_(pc.is_finite(size), pc.greater_equal(size, float(numbers.exact_limit(values.type))))

    def _nested(self, chunk: Chunk, values: pa.Array) -> pa.Array:
        if pa.types.is_nested(values.type):
            with suppress(pa.ArrowException):  # Arrow's cast is fast, but drops fields and times of day
                if (fitted := values.cast(self.kind)).cast(values.type).equals(values):
                    return fitted
        reader = nested_reader(self.source, self.column, chunk.lines, self.options)
        return reader.values(literals.as_text(values), self.kind)

    def _has_short_decimals(self, values: pa.Array) -> bool:
        """Arrow's cast of those neither rounds nor wraps around: it fails instead."""
        if not (pa.types.is_decimal128(self.kind) and self.spelling.takes_points() and is_within(values, "-", "9")):
            return False
        return bool((pc.max(pc.binary_length(values)).as_py() or 0) + abs(self.kind.scale) <= _DECIMAL_DIGITS)

    def _needs_only_a_cast(self, values: pa.Array) -> bool:
        """Whether Arrow's cast either gives what the long way would, or fails."""
        if pa.types.is_integer(self.kind):
            digits = values if is_within(values, "0", "9") else pc.ascii_ltrim(values, "-")
            return not pc.ascii_is_decimal(digits).false_count
        if pa.types.is_decimal(self.kind) and self.spelling.takes_points():
            return present(matching(values, _shape(self.kind))) == present(values)
        return self.is_date and bool(self.spelling.neutral)

    def _numbers(self, text: pa.Array) -> pa.Array:
        kind = self.kind
        if pa.types.is_floating(kind):
            found = each_or_null(text, kind)
            # Too large a value becomes infinite, too small a one zero, and a long whole number loses its last digits.
            lost = pc.and_(pc.is_inf(found), pc.match_substring_regex(text, r"\d"))
            lost = pc.or_(lost, pc.and_(pc.equal(found, 0), pc.match_substring_regex(text, "^[-0.]*[1-9]")))
            if present(long := matching(text, r"-?\d{16,38}" if kind == pa.float64() else r"-?\d{8,38}")):
                pairs = zip(long.to_pylist(), found.to_pylist(), strict=True)
                lost = pc.or_(lost, pa.array([whole is not None and int(whole) != near for whole, near in pairs]))
            return pc.if_else(lost, pa.scalar(None, kind), found)
        shape = _shape(kind)
        if present(fitting := matching(text, shape)) < present(text):
            text = matching(numbers.without_exponents(text), r"-?(?:\d+\.?\d*|\.\d+)")
            text = pc.replace_substring_regex(text, r"^(-?)0*(\d*)(?:\.0*|(\.\d*[1-9])0*)?$", r"\10\2\3")
            fitting = matching(pc.replace_substring_regex(text, r"^(-?)0(\d)", r"\1\2"), shape)
        return each_or_null(fitting, kind)

    def _moments(self, text: pa.Array, chunk: Chunk) -> pa.Array:
        kind, zone = self.kind, self.options.timezone
        if pa.types.is_date(kind):
            if (pc.max(pc.binary_length(text)).as_py() or 0) > len("2024-01-31"):
                text = pc.utf8_slice_codeunits(matching(text, rf"{dates.DATE}(?:[T ][0:.]+)?"), 0, 10)
            return each_or_null(text, kind)
        local, absolute = pa.timestamp(kind.unit), pa.timestamp(kind.unit, zone or "UTC")
        zoned = pc.match_substring_regex(text, rf":[\d.]+{dates.ZONE}$")
        foreign = pc.invert(zoned) if kind.tz else zoned
        if not foreign.true_count:
            return _timestamps(text, kind)
        if not zone:
            at = first(foreign)
            clash = "has no zone, but the column has" if kind.tz else "has a zone, but the column has none"
            raise FileError(
                f"{self.source.name}:{chunk.lines[at]}: {self.column}: {shown(chunk.columns[self.column][at])} "
                f"{clash}. Set timezone to the zone of the times that state none, such as UTC."
            )
        others = _timestamps(pc.if_else(foreign, text, NULL), local if kind.tz else absolute)
        if kind.tz:
            try:
                others = pc.assume_timezone(others, zone).cast(kind)
            except pa.ArrowInvalid:
                self.refusals.append(dates.clock_change(others, zone))
                others = pc.assume_timezone(others, zone, ambiguous="earliest", nonexistent="earliest").cast(kind)
        else:
            others = pc.local_timestamp(others)
        return pc.coalesce(_timestamps(pc.if_else(foreign, NULL, text), kind), others)

    def _complaint(self) -> str:
        kind = self.kind
        if pa.types.is_decimal(kind):
            return f"is not a number that fits decimal({kind.precision},{kind.scale})"
        if pa.types.is_integer(kind):
            return f"is not a whole number that fits {sql_name(kind)}"
        if pa.types.is_nested(kind):
            return f"does not fit {sql_name(kind)}. Alter the column's type so that it holds every field and value"
        if intervals.is_interval(kind):
            return "is not an interval such as 1 month 2 days 03:00:00"
        if pa.types.is_floating(kind):
            return f"does not fit {'real' if kind == pa.float32() else 'double'}"
        if self.is_date:
            what = "date" if pa.types.is_date(kind) else "timestamp"
            return f"is not a {what} that fits (date_format: {self.options.date_format or 'not set'})"
        return "is not true or false" if pa.types.is_boolean(kind) else f"does not fit {sql_name(kind)}"


def unless_rounded(floats: pa.Array, text: pa.Array) -> pa.Array:
    """Null where a float is neither the number in `text` nor spelled as that number, as 0.1 is."""
    spelled = floats.cast(pa.string())
    if floats.type == pa.float32():
        wanted = each_or_null(text, pa.float64())
        changed = pc.and_(*(pc.not_equal(each.cast(pa.float64()), wanted) for each in (floats, spelled)))
        changed = pc.and_(changed, pc.is_finite(floats))
    else:
        is_long = pc.greater(pc.utf8_length(pc.utf8_trim(text, "-0.")), _DOUBLE_DIGITS)
        suspects = pc.and_(is_long, floats.is_valid()).fill_null(False)
        rows = zip(*(each.filter(suspects).to_pylist() for each in (text, floats, spelled)), strict=True)
        differs = [Decimal(number) not in (Decimal(near), Decimal(shortest)) for number, near, shortest in rows]
        changed = pc.replace_with_mask(suspects, suspects, pa.array(differs, pa.bool_()))
    return pc.if_else(changed.fill_null(False), pa.scalar(None, floats.type), floats)


def find_codes(values: pa.Array) -> pa.Array | None:
    """Codes such as 007, which a number would make equal to 7. None if a quicker test rules them out."""
    has_only_digits = is_within(values, "0", "9")
    digits = values if has_only_digits else pc.ascii_ltrim(values, "-")
    is_padded = pc.and_(pc.starts_with(digits, "0"), pc.greater(pc.binary_length(digits), 1))
    if not is_padded.true_count and (has_only_digits or not pc.ascii_is_decimal(digits).false_count):
        return None
    return pc.match_substring_regex(values, _CODE)


def _without_trailing_zeros(times: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(times, r"(?:\.0+|(\.\d*[1-9])0*)($|[-+Z])", r"\1\2")


def _timestamps(text: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        text = _without_trailing_zeros(text)
    too_fine = pc.match_substring_regex(text, rf"\.\d{{{_FRACTION[kind.unit] + 1}}}")
    return each_or_null(pc.if_else(too_fine, NULL, text), kind)


def _shape(kind: pa.DataType) -> str:
    """The numbers that fit. Their digits are counted, because Arrow's cast wraps around on very long ones."""
    digits, scale = (kind.precision - kind.scale, kind.scale) if pa.types.is_decimal(kind) else (20, 0)
    return rf"-?(?:0|\d{{0,{digits}}})" + (rf"(?:\.\d{{1,{scale}}})?" if scale > 0 else "")
