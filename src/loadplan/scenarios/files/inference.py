"""Chooses types for columns that have none, from every row of every file. Text is the answer to any doubt."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.model.files import FileOptions
from loadplan.scenarios.files import dates, numbers
from loadplan.scenarios.files.columns import (
    NULL,
    Chunk,
    Source,
    column_nulls,
    first,
    matching,
    null_words,
    present,
    shown,
    without,
)
from loadplan.scenarios.files.shapes import NULL_WORDS
from loadplan.scenarios.files.spelling import AmbiguityError, Spelling, cells, date_spelling, number_spelling

# A sheet that is saved as CSV has its error cells as text.
_NULL_WORDS = pa.array([*NULL_WORDS, "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"])
# Codes that a number would bend: 007, +4930123, 12E3, 555 123 456 and 10.100.200.250.
_CODE = r"^-?0\d|^\+\d+$|^-?\d+[eE]\d|^\d+(?: \d+)+$|^\d{1,3}(?:\.\d{3}){3}$"
_LEVELS = r"\d+(?:\.\d{3}){2,}"  # an account such as 1.100.200, or millions
_FRACTION = r"-?\d+[.,]0*[1-9]\d*"
_BEYOND_DOUBLE = r"^-?[0.]*[1-9]\.?(?:\d\.?){16,}[1-9]"  # more than 17 significant digits
_LIKELY_DATE = r"(?:(?:19|20)\d\d-|\d{4}-12-31|0001-01-01).*"  # or an open end. 40001010 is an id.
_LONG_WHOLE = r"\d{12,}"  # from this length, a spreadsheet shows a number with an exponent


def infer_types(
    sources: Sequence[Source], names: Sequence[str], options: FileOptions, may_be_codes: Collection[str]
) -> dict[str, pa.DataType]:
    """Null for a column without a value. `may_be_codes` are those in which 1.1 and 1.10 may be two things."""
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
            guesses[name] = _Guess(name, options, name in may_be_codes)
    for source in sources:
        _see(source, guesses.values())
    types |= {name: guess.result(sources) for name, guess in guesses.items()}
    typed = [guess for name, guess in guesses.items() if types[name] != pa.string()]
    for guess in typed:
        if doubt := guess.doubt():
            if doubt == guess.doubts.get("null"):
                doubt += f" If so, set {_nulls_setting(typed, sources, options)}."
            raise AmbiguityError(f"{doubt} To keep the column as it is, list it under text.")
    return types


def _see(source: Source, guesses: Iterable["_Guess"]) -> list["_Guess"]:
    """Returns those of the file's columns that are not text."""
    live = [guess for guess in guesses if guess.column in source.columns and not guess.is_text]
    for guess in live:
        guess.start(source)
    for chunk in source.chunks() if live else ():
        for guess in live:
            guess.see(chunk)
        if not (live := [guess for guess in live if not guess.is_text]):
            break
    return live


def refuse_opposite_spellings(sources: Sequence[Source], names: Collection[str]) -> None:
    """For columns that are joined as they are spelled. It costs a pass over the files."""
    seen: dict[tuple[str, str, str], tuple[str, str]] = {}
    for source in sources:
        for guess in _see(replace(source, group=[], spellings={}), [_Guess(n, FileOptions(), False) for n in names]):
            for each in (guess.number_spelling, guess.date_spelling, *guess.date_spelling.by_separator):
                if not each.chosen or ("number" if each.option == "decimal" else "date") not in guess.kinds:
                    continue
                file, choice = seen.setdefault((guess.column, each.option, each.separator), (source.name, each.chosen))
                if choice != each.chosen:
                    raise AmbiguityError(
                        f"{source.name}: {guess.column} needs {each.option} {each.chosen!r}, but {file} has "
                        f"{choice!r}. One file would hold both. Give each sender's files their own pattern. "
                        f"To join the values as they are, set text: [{_in_yaml(guess.column)}]."
                    )


def _nulls_setting(guesses: Sequence["_Guess"], sources: Sequence[Source], options: FileOptions) -> str:
    """Covers every column that needs it, and keeps the words that are set already."""
    nulls = {name: options.common_nulls for source in sources for name in source.columns} | column_nulls(options)
    for guess in guesses:
        nulls[guess.column] = list(dict.fromkeys([*nulls.get(guess.column, ()), *sorted(guess.null_words)]))
    entries = (f"{_in_yaml(name)}: [{', '.join(map(_in_yaml, words))}]" for name, words in nulls.items() if words)
    return f"nulls: {{{', '.join(entries)}}}"


class _Guess:
    def __init__(self, column: str, options: FileOptions, may_be_code: bool) -> None:
        self.column, self.options, self.may_be_code = column, options, may_be_code
        self.kinds = {"boolean": self._booleans, "number": self._numbers, "date": self._dates}  # still possible
        self.doubts: dict[str, str] = {}  # raised only if the column turns out to be of that kind
        self.null_words: set[str] = set()
        self.seen = self.timed = self.zoned = self.too_long = self.is_quantity = self.has_quoted_null = False
        self.digits = self.scale = 0
        self.places: set[int] = set()  # the fewest and the most decimal places of each chunk
        self.has_padding = self.has_exponent = self.has_large_exponent = self.has_long_whole = self.is_too_precise = (
            False
        )

    @property
    def is_text(self) -> bool:
        return not self.kinds

    def start(self, source: Source) -> None:
        self.source = source
        self.number_spelling = number_spelling(source, self.column, self.options)
        self.date_spelling = date_spelling(source, self.column, self.options)

    def see(self, chunk: Chunk) -> None:
        values = chunk.columns[self.column]
        if self.column in self.source.marks.columns:
            self.seen, self.kinds = True, {}
            return
        if self._is_plain_whole(values):
            self.digits = max(self.digits, pc.max(pc.binary_length(values)).as_py() or 0)
            self.has_long_whole |= self.digits > 11
            return
        text, stored = cells(chunk, self.column)
        if chunk.problems is not None:
            text = pc.if_else(chunk.problems.is_null(), text, NULL)
        self.has_quoted_null |= present(text) > present(text := without(text, null_words(self.options, self.column)))
        if (words := pc.is_in(text, _NULL_WORDS)).true_count:
            self.null_words.update(text.filter(words).unique().to_pylist())
            self._doubt("null", words, text, chunk.lines, "may mean null.")
            text = pc.if_else(words, NULL, text)
        if self.source.is_json and present(text):
            self.kinds = {kind: fits for kind, fits in self.kinds.items() if kind == "date"}
        if present(text) or (stored is not None and present(stored)):
            self.seen = True
            self.kinds = {kind: fits for kind, fits in self.kinds.items() if fits(text, stored, chunk.lines)}

    def _doubt(self, kind: str, mask: pa.Array, values: pa.Array, lines: pa.Array, why: str) -> None:
        if mask.true_count:
            at = first(mask)
            self.doubts.setdefault(kind, f"{self.source.name}:{lines[at]}: {self.column}: {shown(values[at])} {why}")

    def _is_plain_whole(self, values: pa.Array) -> bool:
        """A short cut for the commonest case."""
        if list(self.kinds) != ["number"] or values.type != pa.string() or self.source.is_json:
            return False
        return present(matching(values, r"0|-?[1-9]\d{0,17}")) == present(values)

    @property
    def _kind(self) -> str:
        return "date" if "date" in self.kinds else next(iter(self.kinds))

    def doubt(self) -> str | None:
        """For a column that is not text."""
        levels = None if self.is_quantity else self.doubts.get("levels")
        return self.doubts.get(self._kind) or self.doubts.get("null") or levels

    def result(self, sources: Sequence[Source]) -> pa.DataType:
        if not self.seen:
            return pa.string() if self.doubts or self.has_quoted_null else pa.null()
        is_wide = self.digits + self.scale > 38 or (self.too_long and not self.scale)
        is_float = (self.has_large_exponent or (is_wide and self.has_exponent)) and not self.is_too_precise
        if self.is_text or (is_wide and not is_float) or self._would_merge(sources):
            return pa.string()
        if self._kind == "boolean":
            return pa.bool_()
        if self._kind == "date":
            return pa.timestamp("us", "UTC" if self.zoned else None) if self.timed else pa.date32()
        if is_float:
            return pa.float64()
        if not self.scale and not self.has_large_exponent:
            return pa.int64()
        return pa.decimal128(18 if self.digits + self.scale <= 14 else 38, self.scale)  # with room for later files

    def _would_merge(self, sources: Sequence[Source]) -> bool:
        """Whether values that differ would become one number."""
        if self.has_large_exponent and self.has_long_whole:  # identifiers, some of which a spreadsheet has cut
            return True
        if not (self.may_be_code and self.has_padding and len(self.places) > 1):
            return False
        parts = [
            matching(cells(chunk, self.column)[0], _FRACTION).drop_null().unique()
            for source in sources
            if self.column in source.columns
            for chunk in source.chunks()
        ]
        spelled = pa.chunked_array(parts, pa.string()).unique()
        return len(pc.ascii_rtrim(spelled, "0").unique()) < len(spelled)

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
        if present(found) < present(text) or self._may_be_list(text):
            return False
        self._note_fractions(found)
        self._note_levels(text, lines)
        if stored is not None and self.column not in self.source.types:
            is_date = matching(stored, dates.ISO).is_valid()
            why = "is a date cell among numbers, as when Excel takes 1.5 for 1 May. Correct the cell."
            self._doubt("number", is_date, stored, lines, why)
            stored = pc.if_else(is_date, "0", stored)
        found = found if stored is None else pc.coalesce(found, stored)
        if (pc.max(pc.binary_length(found)).as_py() or 0) > 17 and not self.is_too_precise:
            self.is_too_precise = bool(pc.match_substring_regex(found, _BEYOND_DOUBLE).true_count)
        if present(matching(found, r"-?(?:0|[1-9]\d*)(?:\.\d+)?")) < present(found):
            self.has_exponent |= bool(pc.match_substring_regex(found, r"[\d.][eE]").true_count)
            self.has_large_exponent |= bool(pc.match_substring_regex(text, r"[\d.][eE]\+?\d").true_count)
            found = numbers.without_exponents(found)
            if present(matching(found, r"-?(?:0|[1-9]\d*)?(?:\.\d+)?")) < present(found):
                return False
        length, point = pc.binary_length(found), pc.find_substring(found, ".")
        whole = pc.if_else(pc.less(point, 0), length, point)
        self.digits = max(self.digits, digits := pc.max(whole).as_py())
        self.scale = max(self.scale, pc.max(pc.subtract(length, whole)).as_py() - 1)
        if digits > 11 and not self.has_long_whole:
            self.has_long_whole = bool(present(matching(text, _LONG_WHOLE)))
        if digits > 18 and not self.scale and not self.too_long:
            try:
                found.cast(pa.int64())
            except pa.ArrowInvalid:
                self.too_long = True
        return True

    def _may_be_list(self, text: pa.Array) -> bool:
        """A file that separates its fields with commas is unlikely to use them as decimal marks."""
        if not self.may_be_code or self.source.delimiter != "," or self.options.decimal:
            return False
        return self.number_spelling.chosen == "," and bool(present(matching(text, r"\d+,\d+")))

    def _note_levels(self, text: pa.Array, lines: pa.Array) -> None:
        """Only a decimal comma or a sign shows that points separate thousands, and not the levels of a code."""
        if self.may_be_code and self.number_spelling.chosen == "," and not self.is_quantity:
            self.is_quantity = bool(pc.match_substring_regex(text, r"[^\d.]").true_count)
            why = "may be a code. If it is a number, set decimal to ','."
            self._doubt("levels", matching(text, _LEVELS).is_valid(), text, lines, why)

    def _note_fractions(self, found: pa.Array) -> None:
        if not self.may_be_code or (self.has_padding and len(self.places) > 1):
            return
        if present(fractions := matching(found, _FRACTION)):
            places = pc.subtract(pc.binary_length(fractions), pc.find_substring(fractions, "."))
            self.places.update(pc.min_max(places).as_py().values())
            self.has_padding |= bool(pc.ends_with(fractions, "0").true_count)

    def _dates(self, text: pa.Array, stored: pa.Array | None, lines: pa.Array) -> bool:
        if not self.options.date_format and pc.ascii_is_decimal(text).true_count:  # 20240131 may be any number
            return False
        head = text.drop_null()[:5]  # most columns are ruled out at once
        if present(_any_reading(self.date_spelling, head)) < len(head):
            return False
        found = self._rewrite("date", self.date_spelling, text, lines)
        if present(found) < present(text):
            return False
        if pc.and_(pc.ascii_is_decimal(text), matching(found, _LIKELY_DATE).is_null()).true_count:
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


def _in_yaml(text: str) -> str:
    is_plain = re.fullmatch(r"(?i)(?!(?:null|true|false|yes|no|on|off)$)[^\W\d][\w/]*", text)
    return text if is_plain else "'" + text.replace("'", "''") + "'"


def _any_reading(spelling: Spelling, text: pa.Array) -> pa.Array:
    readings = [spelling.read(text, choice) for choice in spelling.choices]
    if spelling.unreadable:
        readings.append(pc.if_else(matching(text, spelling.unreadable).is_valid(), "2000-01-01", NULL))
    return pc.coalesce(*readings)
