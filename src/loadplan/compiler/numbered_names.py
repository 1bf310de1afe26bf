"""What the numbers and single letters in the names of sibling files and folders say about their order."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

Sign = Literal[
    "step",  # decides what the tables leave open, and an inferred order against it is an error
    "date",  # only decides what the tables leave open
    "hint",  # only makes an inferred order against it an error
]

# 3pl, b2b and the v of v3 are words. A leading zero shows a number, as in 01load.
_TOKEN = re.compile(
    r"(?P<word>(?<![^\W_])[^\W\d_]\d[^\W\d_](?![^\W_])|(?<!\d)[1-9]\d{0,19}+[^\W\d_]{2,}|[^\W\d_]{2,}"
    r"|(?<!\d)[^\W\d_](?=\d))"
    r"|(?P<number>\d{1,20})|(?P<suffix>(?<=\d)[^\W\d_])|(?P<letter>[^\W\d_])"
)
_CAPITAL = re.compile(r"(?:(?<=[a-z])|(?<=\d)(?=[A-Z][a-z]))(?=[A-Z])")
_DATE = re.compile(r"(?:19|20)\d\d(?:[01]\d\d*)?")


class Token(NamedTuple):
    kind: str  # a group of _TOKEN; a suffix is the letter of 01a
    value: int
    text: str  # empty for a number


class Name(NamedTuple):
    """Of a file or folder. Names sort in their order."""

    tokens: tuple[Token, ...]
    text: str
    written: tuple[str, ...]  # each token
    joined: tuple[bool, ...]  # whether each token follows a letter directly
    first_number: int | None  # its place among the tokens


Path = tuple[Name, ...]


class _Folder:
    def __init__(self, names: Iterable[Name]) -> None:
        self._after: dict[tuple[tuple[Token, ...], str], set[str]] = {}  # the tokens of each kind after each prefix
        self._first_numbers: set[int | None] = set()
        for name in names:
            for at, token in enumerate(name.tokens):
                self._after.setdefault((name.tokens[:at], token.kind), set()).add(name.written[at])
            self._first_numbers.add(None if name.first_number is None else name.tokens[name.first_number].value)
        self._sign_after = cache(self._find_sign_after)

    def sign(self, first: Name, then: Name) -> Sign | None:
        pairs = enumerate(zip(first.tokens, then.tokens, strict=False))
        if (at := next((at for at, (own, other) in pairs if own != other), None)) is None:
            return None
        own, other, prefix = first.tokens[at], then.tokens[at], first.tokens[:at]
        if own.kind != other.kind or own.kind == "word":
            return "hint" if self._counts_across_prefixes(first, then) else None
        siblings = self._after[prefix, own.kind]
        if own.kind == "letter" and not ({"a", "b"} <= siblings and len(first.tokens) > 1 < len(then.tokens)):
            return "hint" if self._counts_across_prefixes(first, then) else None  # d_ and f_ name kinds of table
        if own > other:
            return None
        if own.kind != "number":  # a letter without a number may also name a kind of table
            return "step" if any(token.kind == "number" for token in prefix) else "hint"
        sign = self._sign_after(prefix, first.joined[at] and then.joined[at])
        low, high = first.written[at], then.written[at]
        # `ls` lists 015 before 02, and it may be meant so. Not where the names count up through 10 or 100.
        is_counted = _is_version(prefix) or (high[0] != "0" and "1".ljust(len(high), "0") in siblings)
        if f"{low}_" < f"{high}_" or is_counted:
            return sign
        return "hint" if sign == "step" and prefix and prefix[-1].kind == "word" else None

    def _find_sign_after(self, prefix: tuple[Token, ...], is_joined: bool) -> Sign | None:
        numbers = self._after[prefix, "number"]
        if all(map(_DATE.fullmatch, numbers)):  # migrations start with a whole date
            is_migration = (not prefix or _is_version(prefix)) and all(self._has_month(prefix, n) for n in numbers)
            return "step" if is_migration else "date"
        if any(_DATE.fullmatch(str(token.value)) for token in prefix[-2:]) and prefix[-1].kind == "number":
            return "step" if prefix[0].kind == "number" or _is_version(prefix[:1]) else "date"
        if not is_joined or _is_version(prefix) or prefix[-1].text.endswith("step"):
            return "step"
        # A number that ends a word may be part of it, as in icd9 and icd10.
        counts_in_tens = len({len(each) for each in numbers}) == 1 and all(each[-1] == "0" for each in numbers)
        is_counted = len(numbers) > 3 or any(each[0] == "0" or each == "1" for each in numbers)
        return "step" if is_counted or counts_in_tens else None

    def _has_month(self, prefix: tuple[Token, ...], date: str) -> bool:
        return len(date) > 4 or ((*prefix, Token("number", int(date), "")), "number") in self._after

    def _counts_across_prefixes(self, first: Name, then: Name) -> bool:
        """As keep_01 and reload_02 do. Prefixes that share a number, as dim_01 and fact_01 do, count separately."""
        low, high = first.first_number, then.first_number
        if low is None or high is None or first.tokens[low] >= then.tokens[high]:
            return False
        if not (self._is_step_number(first, low) and self._is_step_number(then, high)):
            return False
        return self._after[first.tokens[:low], "number"].isdisjoint(self._after[then.tokens[:high], "number"])

    def _is_step_number(self, name: Name, at: int) -> bool:
        digits = name.written[at]
        signs = (not name.joined[at], 1 in self._first_numbers, None not in self._first_numbers)
        return len(digits) < 4 and (digits[0] == "0" or sum(signs) > 1)


class NumberedNames:
    """Two paths are compared where they part, by the first word or number in which the two names differ."""

    def __init__(self, paths: Iterable[Path]) -> None:
        names: dict[Path, set[Name]] = {}
        for path in paths:
            for at, name in enumerate(path):
                names.setdefault(path[:at], set()).add(name)
        self._folder = cache(lambda path: _Folder(names[path]))
        self._leading = cache(lambda path: {_leading_number(name) for name in names[path]} - {None})

    def sign(self, first: Path, then: Path) -> Sign | None:
        """What puts the first before the other, if anything does."""
        for at, (own, other) in enumerate(zip(first, then, strict=False)):
            if own.text != other.text:
                sign = self._folder(first[:at]).sign
                is_hint = self._counts_across_folders(first, then) and not sign(other, own)
                return sign(own, other) or ("hint" if is_hint else None)
        return None

    def _counts_across_folders(self, first: Path, then: Path) -> bool:
        """As stage/01_keep and dw/02_load do. Folders that share a number count separately."""
        low, high = _leading_number(first[-1]), _leading_number(then[-1])
        is_lower = low is not None and high is not None and low < high
        return is_lower and self._leading(first[:-1]).isdisjoint(self._leading(then[:-1]))


def _leading_number(name: Name) -> int | None:
    return name.tokens[0].value if name.first_number == 0 and not _DATE.fullmatch(name.written[0]) else None


def split_name(name: str) -> Name:
    text = _CAPITAL.sub("_", name).lower()
    found = list(_TOKEN.finditer(text))
    tokens = tuple(
        Token("number", int(each[0]), "") if each["number"] else Token(each.lastgroup or "", 0, each[0])
        for each in found
    )
    joined = tuple(text[: each.start()][-1:].isalpha() for each in found)
    first_number = next((at for at, token in enumerate(tokens) if token.kind == "number"), None)
    return Name(tokens, name, tuple(each[0] for each in found), joined, first_number)


def may_be_numbered(path: Path) -> bool:
    return any(
        token.kind != "word" for name in path if len(name.tokens) > 1 or name.text.isdigit() for token in name.tokens
    )


def _is_version(prefix: tuple[Token, ...]) -> bool:
    return bool(prefix) and prefix[-1].text == "v"
