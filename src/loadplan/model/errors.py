"""What can go wrong before a run starts, and how it is put to the user."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct

SUGGESTION_BUDGET = 200_000  # comparisons of one spelling with another: about a second


class Place(Struct, frozen=True, array_like=True, order=True, gc=False):
    """A line of a user's file. With line 0, `file` is a command-line option."""

    file: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def down(self, lines: int) -> "Place":
        return Place(self.file, self.line + lines)


class Mistake(Struct, frozen=True, order=True):
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{Place(self.file, self.line)}: {self.message}"


class LoadplanError(Exception):
    """An error whose message is meant for the user."""


class InvalidError(LoadplanError):
    """A wrong call or an invalid project. Nothing has run."""

    def __init__(self, message: str, mistakes: Iterable[Mistake] = ()) -> None:
        super().__init__(message)
        self.mistakes = list(mistakes)


class RefusedError(LoadplanError):
    """A valid call that the state of the loads does not allow. Nothing has run."""


@contextmanager
def collecting(reasons: list[RefusedError] | None) -> Iterator[None]:
    """Around a check that --force or --fresh passes over. With a list, its refusal is added to that, and not raised."""
    try:
        yield
    except RefusedError as refusal:
        if reasons is None:
            raise
        reasons.append(refusal)


class Mistakes:
    """Collects mistakes, so that the user sees all of them at once."""

    def __init__(self) -> None:
        self.found: set[Mistake] = set()
        self._topics: set[Hashable] = set()
        self._budget = [SUGGESTION_BUDGET]

    def add(self, place: Place, message: str) -> None:
        self.found.add(Mistake(place.file, place.line, message))

    def aside(self) -> "Mistakes":
        """For mistakes that may turn out not to matter."""
        other = Mistakes()
        other._budget = self._budget
        return other

    def is_new(self, *topic: Hashable) -> bool:
        """True once for each topic, so that one cause makes one message."""
        new = topic not in self._topics
        self._topics.add(topic)
        return new

    def may_suggest(self, options: int) -> bool:
        """Thousands of mistakes among thousands of names would take minutes, so only the first get suggestions."""
        allowed = self._budget[0] > 0
        self._budget[0] -= options + 50
        return allowed

    def add_unknown(self, place: Place, what: str, word: str, options: Collection[str], mend: str = "") -> None:
        if self.is_new(place, what, word):
            self.add(place, unknown(what, word, options if self.may_suggest(len(options)) else (), mend))

    def raise_any(self) -> None:
        if self.found:
            mistakes = sorted(self.found)
            raise InvalidError("\n".join(map(str, mistakes)), mistakes)


def closest(word: str, options: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_spelling = {option.rpartition("/")[2].lower(): option for option in options if "/" in option}
    by_spelling |= {option.lower(): option for option in options}
    matches = get_close_matches(word[:200].lower(), by_spelling, 1, cutoff)
    return by_spelling[matches[0]] if matches else None


def unknown(what: str, word: str, options: Iterable[str], mend: str = "") -> str:
    """Say that `word` is not one of `options`, and point at the one that was probably meant."""
    known = list(options)
    if match := closest(word, known):
        mend = f"Did you mean '{match}'?"
    elif not mend and known:
        mend = f"Choose from: {some(known, 40)}."
    return f"unknown {what} '{word}'. {mend}".rstrip()


def some(names: Iterable[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
