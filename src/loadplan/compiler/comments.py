"""The orders that comments state in words, as in "Depends on load.sql" or "Step 2". They only cause questions."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from loadplan.compiler.lineage.footprints import FILLING_ROLES, Footprint
from loadplan.compiler.selectors import Member
from loadplan.sql.lineage.uses import READS

# Each pattern, and the words that stand for it. To deny a dependency states no order.
_SYNONYMS = {
    r"(?:\bnot?|n't|\bnever)\s+(?:depend|require|need)\w*": "",
    r"\b(?:prior to|ahead of|precedes?|(?:required|needed|followed) by|prerequisite (?:for|of))\b": "before",
    r"\b(?:depend\w+(?: on)?|requires?|needs(?! to)|follows?|preceded by|prerequisites?|waits? for)\b": "after",
}
_END = re.compile(r"\b(?:(?:run|execute|go)\w*(?: \S+){0,2}? (first|last)\b(?! \w)|^(first),? (?:run|execute)\b)")
_STEP_NUMBER = re.compile(r"\bstep #?(\d{1,4})\b(?: ?(?:of|/) ?(\d+))?")
_ABOUT_ORDER = re.compile("|".join([r"(?i)\b(?:before|after|then|first|last|step)\b", *_SYNONYMS]))
# Strings are matched only to pass over them.
_COMMENT = re.compile(r"(?ms)'[^'\n]*+'|((?:(?:--|^[ \t]*+#)[^\n]*+\s*+)++|/\*.*?(?:\*/|\Z))")
_MARKS = re.compile(r"(?m)^.*\bloadplan:.*|^[ \t]*+(?:--+|#+|/?\*+(?!/))|\*/")
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|\n\s*\n|\n(?=\s*[A-Z][a-z])")
_WORD = re.compile(r"\w(?:[\w/.'-]*\w)?")
_EXTENSION = re.compile(r"\.(?:sql|sh|py|ya?ml)$")
_ABOUT_STEPS = re.compile(r"(?i)\b(?:runs?|running|execut\w+|script|step)\b")
_BEFORE_REFILL = re.compile(r"(?<!not )\bbefore (?:\S+ ){0,4}?(overwrit|(?:re-?)?load|refresh|replac)(?!.* into ).*")
_SAVES = re.compile(r"\b(?:sav|keep|cop[iy]|back|snapshot|remember|record|count|captur|preserv|overwrit)")
_ITSELF = frozenset({"this", "it", "me", "us", "that"})
_DENIALS = frozenset({"not", "never", "don't", "mustn't", "cannot", "can't"})


class Claim(NamedTuple):
    first: Member
    then: Member
    author: Member
    cause: str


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
    numbered: dict[Member, dict[tuple[int, str], str]] = {}
    for author, sentence in found:
        text, cause = sentence.lower(), f'a comment in {author.name} says "{sentence[:200]}"'
        for number, total in _STEP_NUMBER.findall(text):
            numbered.setdefault(author, {})[int(number), total] = cause
        # "An hour before ventilation" is about the rows of that table, and not about its script.
        unclear = () if _ABOUT_STEPS.search(sentence) else tables
        for pattern, word in _SYNONYMS.items():
            text = re.sub(pattern, word, text)
        words = _WORD.findall(text)
        named = [_named(word, by_name, unclear, author) for word in words]
        pairs = list(_pairs(words, named, author))
        if not pairs and (refill := _BEFORE_REFILL.search(text)):  # rows may also be "loaded" into another table
            reads, saves = footprints[author].reads(), _SAVES.search(text)
            keys = [key for key in reads if key.name.lower() in re.findall(r"\w+", text if saves else refill[0])]
            keys = keys or (reads if saves and refill[1] != "load" else [])
            pairs = [(author, s) for k in keys for s, own in footprints.items() if own.roles().get(k) in FILLING_ROLES]
        if not pairs and (end := _END.search(text)):  # "run load.sql first", or only "run this first"
            others = [step for each in named for step in each if step is not author and "this" not in words]
            sharers = (each for each in footprints if share_a_table(footprints[author], footprints[each]))
            pairs = list(product(others, [author]) if others else product([author], sharers))
            pairs = [(then, first) for first, then in pairs] if end[1] == "last" else pairs
        yield from (Claim(*pair, author, cause) for pair in pairs if pair[0] is not pair[1])
    # A script with several numbers counts its own statements. Numbers that repeat count within each folder.
    steps = {member: next(iter(own)) for member, own in numbered.items() if len(own) == 1}
    repeats = len({*steps.values()}) < len(steps)
    for (first, low), (then, high) in product(steps.items(), repeat=2):
        if low[0] < high[0] and not (repeats and first.name.rpartition("/")[0] != then.name.rpartition("/")[0]):
            yield Claim(first, then, first, numbered[first][low])


def share_a_table(one: Footprint, other: Footprint) -> bool:
    """One that either of them changes."""
    return any(not READS.issuperset(one.verbs[key] + other.verbs[key]) for key in one.verbs.keys() & other.verbs)


def _sentences(code: str) -> Iterator[str]:
    for comment in filter(None, _COMMENT.findall(code)) if "--" in code or "#" in code or "/*" in code else ():
        for sentence in filter(_ABOUT_ORDER.search, _SENTENCE_END.split(_MARKS.sub("", comment))):
            yield " ".join(sentence.split())


def _named(word: str, by_name: Mapping[str, list[Member]], unclear: Collection[str], author: Member) -> list[Member]:
    """A path may have more folders than the step's name. Of several steps with one name, a sibling is meant."""
    parts = _EXTENSION.sub("", word).split("/") if word not in unclear else []
    found = next(filter(None, (by_name.get("/".join(parts[at:])) for at in range(len(parts)))), [])
    folder = author.name.rpartition("/")[0]
    return [each for each in found if each.name.rpartition("/")[0] == folder] or found


def _pairs(words: list[str], named: list[list[Member]], author: Member) -> Iterator[tuple[Member, Member]]:
    places = [at for at, word in enumerate(words) if word in ("before", "after", "then")]
    for previous, at, end in zip([-1, *places], places, [*places[1:], len(words)], strict=False):
        earlier, later = ([step for each in named[a:b] for step in each] for a, b in ((0, places[0]), (at + 1, end)))
        if words[at] == "then":  # "keep, then load", "run this and then load"
            subjects = [step for each in named[previous + 1 : at] for step in each] or [author]
            objects = later or ([author] if "this" in words[at:end] else [])
        elif at + 1 == len(words) or words[at + 1] in _ITSELF:  # "load runs after this", "after this, run load"
            subjects, objects = (earlier if previous < 0 else []) or later, [author]
        else:
            subjects, objects = [author, *earlier[-1:]], later
        is_first = (words[at] != "after") == _DENIALS.isdisjoint(words[previous + 1 : at])
        yield from product(subjects, objects) if is_first else product(objects, subjects)
