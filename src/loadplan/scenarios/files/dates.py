"""Dates and times as people spell them, rewritten as ISO text. Whether a day exists is left to the cast."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.scenarios.files.columns import NULL, present

DATE = r"\d{4}-\d\d-\d\d"
ZONE = r"(?:Z|[-+]\d\d(?::?\d\d)?)"
ISO = rf"{DATE}(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?{ZONE}?)?"
_D, _M = r"(?:3[01]|[12]\d|0?[1-9])", r"(?:1[0-2]|0?[1-9]|[A-Za-z]{3})"
# Only what is a date in some order, unlike the version 0.9.12 or the sort code 40-47-84.
SHORT_YEAR = (
    rf"(?:(?:{_D}[-/.]{_M}|(?:1[0-2]|0?[1-9])[-/.]{_D})[-/.]\d\d"
    rf"|\d\d[-/.]{_M}[-/.](?:3[01]|[12]\d|0[1-9]))(?: \d\d?:\d\d.*)?"
)
ORDERS = ("DD/MM/YYYY", "MM/DD/YYYY")
# Without earliest_year, 69 to 99 are in the past, and 00 to 39 are near. The rest could be births or due dates.
_EARLIEST_YEAR, _LAST_CERTAIN_YEAR = 1969, 2039

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_NAMES = pa.array([*_MONTHS, *(month[:3] for month in _MONTHS), "sept"])
_NUMBERS = pa.array([f"{month:02}" for month in (*range(1, 13), *range(1, 13), 9)])
_YEAR, _MONTH, _DAY = r"(?P<Y>\d{4})", r"(?P<m>1[0-2]|0?[1-9])", r"(?P<d>3[01]|[12]\d|0?[1-9])"
_NAME = r"(?P<b>[A-Za-z]{3,9})\.?"
_CLOCK = (
    r"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?"
    rf"[ \x{{202f}}]?(?P<p>[AaPp][Mm])? ?(?P<z>{ZONE}|UTC|GMT)?"
)
_TIME = rf"(?:(?:T|,? +){_CLOCK})?"
_CERTAIN = [
    rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}{_TIME}",
    rf"{_DAY}[-/ ]?{_NAME}[-/, ]*{_YEAR}{_TIME}",
    rf"{_NAME} {_DAY},? {_YEAR}{_TIME}",
    rf"(?P<Y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d){_TIME}",
]
_BY_ORDER = {
    ORDERS[0]: rf"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}{_TIME}",
    ORDERS[1]: rf"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}{_TIME}",
}
_CODES = {
    "Y": _YEAR,
    "y": r"(?P<y>\d\d)",
    "m": _MONTH,
    "d": _DAY,
    "b": _NAME,
    "B": _NAME,
    "H": r"(?P<H>\d\d?)",
    "I": r"(?P<H>\d\d?)",
    "M": r"(?P<M>\d\d)",
    "S": r"(?P<S>\d\d)",
    "f": r"(?P<f>\d+)",
    "p": r"(?P<p>[AaPp][Mm])",
    "z": rf"(?P<z>{ZONE})",
}
_WORDS = {"YYYY": "%Y", "YY": "%y", "MONTH": "%B", "MON": "%b", "MMM": "%b", "MM": "%m", "DD": "%d"}


def percent_codes(date_format: str) -> str:
    if "%" in date_format:
        return date_format
    return re.sub("|".join(_WORDS), lambda word: _WORDS[word[0]], date_format.upper())


def swapped_format(date_format: str) -> str | None:
    """With day and month exchanged. None if no sender would write that: with a month's name, or as year, day, month."""
    codes = percent_codes(date_format)
    if "%m" not in codes or re.search("%[Yy].*%m.*%d", codes):
        return None
    return re.sub("%[dm]", lambda code: "%m" if code[0] == "%d" else "%d", codes)


def format_pattern(date_format: str) -> str:
    """Arrow's strptime would turn 30 February into 1 March, so a format becomes a pattern."""
    parts = re.split("%(.)", percent_codes(date_format))
    codes = "".join(parts[1::2])
    fields = codes.translate(str.maketrans("ybBI", "YmmH"))
    if not set("Ymd") <= set(fields) <= set(_CODES) or len(set(fields)) < len(fields):
        raise ValueError(
            f"date_format '{date_format}' must have one year, month and day, like DD/MM/YYYY (a time may follow "
            "in the file) or %d/%m/%Y %H:%M."
        )
    # Where nothing separates the fields, only their full width tells them apart.
    widths = {code: _CODES[code].replace("0?", "0").replace("d?", "d") for code in "mdH"} if "" in parts[2:-1:2] else {}
    pattern = "".join((_CODES | widths)[part] if at % 2 else _literal(part) for at, part in enumerate(parts))
    return pattern if "H" in fields else pattern + _TIME


def _literal(text: str) -> str:
    """A format settles the order of the fields; one file may still separate them with / and another with dots."""
    return "[-/.]" if text in ("-", "/", ".") else re.escape(text)


def read_dates(
    values: pa.Array, order: str, date_format: str | None = None, earliest_year: int | None = None
) -> pa.Array:
    """Each value as it reads in `date_format`, or else with day and month in this order; null if it does not."""
    patterns = [format_pattern(date_format), rf"(?P<Y>\d{{4}})-(?P<m>\d\d)-(?P<d>\d\d){_TIME}"] if date_format else []
    found = pa.nulls(len(values), pa.string())
    for pattern in patterns or [_BY_ORDER[order], *_CERTAIN]:
        if present(found) < present(values) and present(parts := pc.extract_regex(values, f"^{pattern}$")):
            found = pc.coalesce(found, _iso(parts, earliest_year or _EARLIEST_YEAR))
    return found


def short_year_formats(values: pa.Array) -> list[str]:
    """The formats that read the most of these dates with a year of two digits."""
    mark = re.findall("[-/.]", values[0].as_py())[0]
    orders = ("DD MM YY", "MM DD YY", "YY MM DD", "DD MON YY", "YY MON DD")
    formats = [order.replace(" ", mark) for order in orders]
    counts = {each: present(read_dates(values, ORDERS[0], each)) for each in formats}
    return [each for each in formats if counts[each] == max(counts.values())]


def lacks_century(values: pa.Array, date_format: str) -> pa.Array | None:
    """The values whose two-digit year only earliest_year can settle. None if the format has no such year."""
    if "%y" not in percent_codes(date_format):
        return None
    digits = pc.struct_field(pc.extract_regex(values, f"^{format_pattern(date_format)}$"), "y")
    return pc.greater(_full_years(digits, _EARLIEST_YEAR), str(_LAST_CERTAIN_YEAR)).fill_null(False)


def _full_years(digits: pa.Array, earliest_year: int) -> pa.Array:
    century, start = divmod(earliest_year, 100)
    centuries = pc.if_else(pc.less(digits, f"{start:02}"), str(century + 1), str(century))
    return pc.binary_join_element_wise(centuries, digits, "")


def clock_change(local: pa.Array, zone: str) -> pa.Array:
    """Why each local time names no single moment in the zone; null where it does."""

    def moments(ambiguous: str, nonexistent: str) -> pa.Array:
        return pc.assume_timezone(local, zone, ambiguous=ambiguous, nonexistent=nonexistent)

    earliest = moments("earliest", "earliest")
    is_repeated = pc.not_equal(earliest, moments("latest", "earliest"))
    is_skipped = pc.not_equal(earliest, moments("earliest", "latest"))
    before, after = (pc.strftime(each, "%Ez") for each in (earliest, moments("latest", "latest")))
    twice = f"occurs twice in {zone}, as the clocks go back. Add its offset in the file: "
    repeated = pc.binary_join_element_wise(twice, before, " or ", after, "")
    skipped = f"does not exist in {zone}, as the clocks go forward. Correct it, or set timezone to the file's true zone"
    return pc.if_else(is_repeated, repeated, pc.if_else(is_skipped, skipped, NULL))


def read_times(values: pa.Array) -> pa.Array:
    """Times of day, as timestamps on the first day of 1970."""
    return read_dates(pc.binary_join_element_wise("1970-01-01 ", values, ""), ORDERS[0], "%Y-%m-%d")


def _iso(found: pa.StructArray, earliest_year: int) -> pa.Array:
    parts = dict(zip(found.type.names, found.flatten(), strict=True))
    blank = pa.repeat("", len(found))

    def join(*pieces: pa.Array | str) -> pa.Array:
        return pc.binary_join_element_wise(*pieces, "")

    def two(code: str) -> pa.Array:
        return pc.ascii_lpad(parts.get(code, blank), 2, "0")

    year = parts["Y"] if "Y" in parts else _full_years(parts["y"], earliest_year)
    month = two("m") if "m" in parts else _NUMBERS.take(pc.index_in(pc.ascii_lower(parts["b"]), _NAMES))
    date = join(year, "-", month, "-", two("d"))
    timed = pc.not_equal(parts["H"], "")
    if not timed.true_count:
        return date
    hour, half = two("H"), pc.ascii_lower(parts.get("p", blank))
    if (twelve := pc.not_equal(half, "")).true_count:
        number = hour.cast(pa.int32())
        shifted = pc.add(pc.if_else(pc.equal(number, 12), 0, number), pc.if_else(pc.equal(half, "pm"), 12, 0))
        shifted = pc.if_else(pc.greater(number, 12), NULL, pc.ascii_lpad(shifted.cast(pa.string()), 2, "0"))
        hour = pc.if_else(twelve, shifted, hour)
    fraction = parts.get("f", blank)
    fraction = pc.if_else(pc.equal(fraction, ""), "", join(".", fraction))
    zone = pc.replace_substring_regex(parts.get("z", blank), "UTC|GMT", "Z")
    return pc.if_else(timed, join(date, " ", hour, ":", two("M"), ":", two("S"), fraction, zone), date)
