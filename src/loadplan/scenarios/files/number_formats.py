"""Excel's number formats. One that spells a code, such as a postcode, is part of the value; others only decorate it."""

import re
import unicodedata
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import pairwise
from operator import eq, ge, gt, le, lt, ne
from typing import NamedTuple

from loadplan.scenarios.files.cells import Code, Stored
from loadplan.scenarios.files.intervals import clock_text

DIGITS = 15  # all that Excel keeps or shows; any more are the noise of binary arithmetic
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|(?i:general|e[-+])|.', re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {"<=": le, ">=": ge, "<>": ne, "<": lt, ">": gt, "=": eq}
_PLACEHOLDERS = ("0", "#", "?")
_OF_QUANTITIES = {",", "%", "e+", "e-", "general", "@"}
_NOISE_PLACES = 6  # zeros or nines that follow the shown places before noise begins
_GENERAL_PLACES, _ZERO_NOISE = 4, 1e-10
_TYPED_DIGITS = 12  # a number with fewer is taken to be meant
_FEWEST_PADDED = 3  # 000.00 spells a code such as 008.45, while 00.00 lines up amounts


class Unusable(str):
    """Why a cell has no value."""


class _Mask(NamedTuple):
    literals: list[str]  # before, between and after the placeholders
    placeholders: list[str]
    scale: int  # how many of them follow the decimal point


def without_noise(value: float, number_format: str, is_formula: bool) -> float:
    """A difference has the error of its operands, so 100.1-100 is 0.0999999999999943 even in 15 digits."""
    section = _section(value, number_format)
    if "0" in section and not _has_exponent(number_format):
        fraction = section[section.index(".") :] if "." in section else ()
        places = sum(token in _PLACEHOLDERS for token in fraction) + 2 * ("%" in section)
    elif is_formula:
        places = _GENERAL_PLACES
    else:
        return value
    shown, digits = round(value, places), f"{value:.{DIGITS - 1}e}".partition("e")[0].strip("-0")
    is_near = abs(value - shown) < (10.0 ** -(places + _NOISE_PLACES) if shown else _ZERO_NOISE * is_formula)
    return shown if is_near and len(digits) > _TYPED_DIGITS else value


def number_text(value: int | float, number_format: str) -> str:
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**53):
        text = f"{value:.{DIGITS}g}"
    else:
        text = str(int(value))
    if number_format == "General" or not (mask := _mask(_section(value, number_format))):
        number = Stored(text)
        if abs(value) >= 10**DIGITS or "e" in text or (value and _has_exponent(number_format)):
            number.is_inexact = True
        if value and (unit := _unit(number_format, value < 0)):
            number.unit = unit
        return number
    only_pads = "".join(mask.literals) == "." * bool(mask.scale)
    whole, _, fraction = text.partition(".")
    if len(whole) > DIGITS or "e" in text:
        return Unusable(f"{text}, a code with more digits than Excel keeps. Enter it as text")
    if len(fraction) > mask.scale or (value < 0 and not only_pads):
        return Unusable(f"{text}, which its format {number_format} shows as another value. Change the format")
    code = _filled(mask, whole.removeprefix("-").lstrip("0") + fraction.ljust(mask.scale, "0"))
    code = f"-{code}" if value < 0 else code
    return Stored(code) if mask.scale else Code(code)  # its point is a point under any setting of decimal


def moment_text(value: datetime | time | timedelta | date, number_format: str) -> str:
    if isinstance(value, timedelta):
        return clock_text(value // timedelta(microseconds=1) * 1000)
    if not isinstance(value, datetime | time):
        return Stored(value)
    shows_day, shows_time = _shown_parts(number_format)
    if isinstance(value, time):
        if shows_day and not shows_time:
            return Unusable("a date before Excel's first day. Enter it as text, or clear the cell")
        return Stored(value)
    if shows_time and not shows_day and value.year <= 1904:  # a workbook counts its days from 1900 or 1904
        return Unusable(f"a duration that its format {number_format} shows without whole days. Format it as [h]:mm")
    # Excel counts a 29 February 1900, which openpyxl gives as the day before.
    if value.year < 1900 or value.date() == date(1900, 2, 28):
        return Unusable("a date that spreadsheets count in different ways. Enter it as text")
    return Stored(value if shows_time or value.time() != time() else value.date())


@lru_cache(1024)
def _has_exponent(number_format: str) -> bool:
    return any(token.lower() in ("e+", "e-") for token in _sections(number_format)[0])


@lru_cache(1024)
def _shown_parts(number_format: str) -> tuple[bool, bool]:
    codes = {token.lower() for token in _sections(number_format)[0]}
    return bool(codes & {"d", "y"}), bool(codes & {"h", "s"})


@lru_cache(1024)
def _sections(number_format: str) -> list[tuple[str, ...]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return [tuple(section) for section in sections]


def _section(value: int | float, number_format: str) -> tuple[str, ...]:
    """The part of the format that applies to the value."""
    sections = _sections(number_format)[:3]  # a fourth is for text
    if "[" in number_format and _CONDITION.search(number_format):
        for section in sections:
            condition = next(filter(None, map(_CONDITION.fullmatch, section)), None)
            if not condition or _COMPARISONS[condition[1]](value, float(condition[2])):
                return section
        return ()
    at = 0 if value > 0 else 1 if value < 0 else 2
    return sections[at if at < len(sections) else 0]


@lru_cache(1024)
def _unit(number_format: str, is_negative: bool) -> str:
    """The letters and currency signs that are shown beside a number. Those of a scale, such as K, do not count."""
    section = _section(-1 if is_negative else 1, number_format)
    if any(one == "," and other not in _PLACEHOLDERS for one, other in pairwise((*section, ""))):
        return ""
    texts = (re.sub(r"^\[\$([^-\]]*).*|^[\[_*].*|^(?i:general|e[-+])$", r"\1", token) for token in section)
    return "".join(each for each in "".join(texts) if each.isalpha() or unicodedata.category(each) == "Sc")


@lru_cache(1024)
def _mask(section: tuple[str, ...]) -> _Mask | None:
    """None if the section shows a quantity."""
    literals, placeholders, point = [""], [], None
    for token in section:
        if token.lower() in _OF_QUANTITIES or re.match(r"\[\$[^-\]]", token):  # [$EUR] is a currency, [$-409] a locale
            return None
        if token in _PLACEHOLDERS:
            placeholders.append(token)
            literals.append("")
        elif token[0] not in "[_*":  # colours, conditions and padding
            literals[-1] += token[1:-1] if token[0] == '"' else token[-1]
            point = len(placeholders) if token == "." and point is None else point
    whole = "".join(placeholders[:point])
    inner, text = "".join(literals[1 : len(whole)]), "".join(literals)
    is_fraction = "/" in section and whole.count("0") < _FEWEST_PADDED
    is_grouped = whole.endswith("##0") and not inner.strip(" ',.\u00a0\u202f\u2019")
    if not whole or is_fraction or is_grouped or any(unicodedata.category(each) == "Sc" for each in text):
        return None
    if point is not None:
        is_code = text == "." and set(placeholders) == {"0"} and _FEWEST_PADDED <= point < len(placeholders)
        return _Mask(literals, placeholders, len(placeholders) - point) if is_code else None
    has_digits = any(each.isdigit() for each in literals[0])
    has_prefix = re.search(r"\w[-/#]$", literals[0])  # as in INV-7, unlike a sign or a unit
    return _Mask(literals, placeholders, 0) if inner or has_digits or has_prefix or whole.count("0") > 1 else None


def _filled(mask: _Mask, digits: str) -> str:
    """Digits fill the placeholders from the right, and the first placeholder takes all that remain."""
    spare = len(digits) - len(mask.placeholders)
    if spare >= 0:
        cells = [digits[: spare + 1], *digits[spare + 1 :]]
    else:
        cells = [*("0" if each == "0" else "" for each in mask.placeholders[:-spare]), *digits]
    return "".join(literal + cell for literal, cell in zip(mask.literals, [*cells, ""], strict=True)).strip()
