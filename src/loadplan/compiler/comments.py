"""The orders that comments state in words, as in "Must run before load.sql". They only ever cause a question."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.selectors import Member

_ORDER_WORD = re.compile(r"(?i)\b(before|after)\b")
# Strings are matched only to pass over them.
_COMMENT = re.compile(r"(?ms)'[^'\n]*+'|((?:(?:--|^[ \t]*+#)[^\n]*+\s*+)++|/\*.*?(?:\*/|\Z))")
_MARKS = re.compile(r"(?m)^.*\bloadplan:.*|^[ \t]*+(?:--+|#+|/?\*+(?!/))|\*/")
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|\n\s*\n|\n(?=\s*[A-Z][a-z])")
_WORD = re.compile(r"\w(?:[\w/.'-]*\w)?")
_EXTENSION = re.compile(r"\.(?:sql|sh|py|ya?ml)$")
_ABOUT_STEPS = re.compile(r"(?i)\b(?:runs?|running|execut\w+|script|step)\b")
_ITSELF = frozenset({"this", "it", "me", "us", "that"})
_DENIALS = frozenset({"not", "never", "don't", "mustn't", "cannot", "can't"})


class Claim(NamedTuple):
    first: Member
    then: Member
    author: Member
    sentence: str


def claims(footprints: Mapping[Member, Footprint]) -> Iterator[Claim]:
    found = [
        (member, sentence)
        for member, footprint in footprints.items()
        for text in (*footprint.scripts, *footprint.process_code)
        for sentence in _sentences(text)
    ]
    by_name: dict[str, list[Member]] = {}
    for member in footprints if found else ():
        for parts in (label.lower().split("/") for label in member.labels):
            for at in range(len(parts)):
                by_name.setdefault("/".join(parts[at:]), []).append(member)
    tables = {key.name.lower() for footprint in footprints.values() for key in footprint.verbs} if found else set()
    for author, sentence in found:
        # "An hour before ventilation" is about the rows of that table, and not about its script.
        unclear = () if _ABOUT_STEPS.search(sentence) else tables
        words = _WORD.findall(sentence.lower())
        named = [_named(word, by_name, unclear, author) for word in words]
        yield from (Claim(*pair, author, sentence) for pair in _pairs(words, named, author) if pair[0] is not pair[1])


def _sentences(code: str) -> Iterator[str]:
    lowered = code.lower()
    for comment in _COMMENT.findall(code) if "before" in lowered or "after" in lowered else ():
        for sentence in filter(_ORDER_WORD.search, _SENTENCE_END.split(_MARKS.sub("", comment))):
            yield " ".join(sentence.split())


def _named(word: str, by_name: Mapping[str, list[Member]], unclear: Collection[str], author: Member) -> list[Member]:
    """A path may have more folders than the step's name. Of several steps with one name, a sibling is meant."""
    parts = _EXTENSION.sub("", word).split("/") if word not in unclear else []
    found = next(filter(None, (by_name.get("/".join(parts[at:])) for at in range(len(parts)))), [])
    folder = author.name.rpartition("/")[0]
    return [each for each in found if each.name.rpartition("/")[0] == folder] or found


def _pairs(words: list[str], named: list[list[Member]], author: Member) -> Iterator[tuple[Member, Member]]:
    places = [at for at, word in enumerate(words) if word in ("before", "after")]
    for previous, at, end in zip([-1, *places], places, [*places[1:], len(words)], strict=False):
        earlier, later = ([step for each in named[a:b] for step in each] for a, b in ((0, places[0]), (at + 1, end)))
        if at + 1 == len(words) or words[at + 1] in _ITSELF:  # "load runs after this", "after this, run load"
            subjects, objects = (earlier if previous < 0 else []) or later, [author]
        else:
            subjects, objects = [author, *earlier[-1:]], later
        is_first = (words[at] == "before") == _DENIALS.isdisjoint(words[previous + 1 : at])
        yield from product(subjects, objects) if is_first else product(objects, subjects)
