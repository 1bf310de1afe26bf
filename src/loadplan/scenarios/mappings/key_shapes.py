"""The shapes of a column's text, which show a change of spelling without keeping any value."""

import re
from collections.abc import Mapping
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

Shapes = dict[str, set[str]]  # each outline with all its widths

_WORDS = "words"  # marks the outline of text that is no code
INVISIBLE = r"\p{Cf}\x00-\x08\x0e-\x1f\x7f-\x9f\x{34f}\x{fe00}-\x{fe0f}"
UNUSUAL = "unusual"  # marks text with those, or with what Unicode normalisation composes or replaces
_UNUSUAL = (
    rf"[{INVISIBLE}\xa0\x{{300}}-\x{{36f}}\x{{1160}}-\x{{11ff}}\x{{2000}}-\x{{200a}}\x{{202f}}\x{{2126}}-\x{{212b}}"
    r"\x{3000}\x{3099}\x{309a}\x{f900}-\x{fb06}\x{ff01}-\x{ff9f}]"
)
_MOST_REGULAR = 3  # outlines of a column that is not free text
_MOST_STORED = 100
_FEWEST_ROWS = 5  # from which free text is expected to have a known outline
# To a regular expression, only digits are then parts of words.
_MASK = bytes.maketrans(
    f"123456789_{ascii_uppercase}{ascii_lowercase}".encode(), b"9" * 9 + b"\3" + b"\1" * 26 + b"\2" * 26
)
_UNMASK = str.maketrans("\1\2\3", "Aa_")
_YEAR = re.compile(
    r"(?<!\d)\d{4}(?=([-/.])\d\d?\1\d\d?(?!\d))"
    r"|(?:(?<=\d[-/.]\d[-/.])|(?<=\d[-/.]\d\d[-/.])|(?<=\d[-/ ][Aa]{3}[-/ ]))\d{4}(?!\d)"
)


class Shape(NamedTuple):
    outline: str  # A-9 for AB-007, and Y-9-9 for a date
    widths: frozenset[str]  # of its runs of digits, as "PLACE WIDTH IS_PADDED"

    def is_unseen(self, known: Shapes) -> bool:
        """Other widths count only beside a rival, since numbers grow."""
        return self.outline not in known or (not self.widths <= known[self.outline] and bool(self.rivals(known)))

    def rivals(self, known: Mapping[str, set[str]]) -> list[str]:
        """The known outlines in which a value of this shape may have another spelling."""
        own = _skeleton(self.outline)
        found = [each for each in known if each != self.outline and own and _skeleton(each) == own]
        pairs = ((a.split(), b.split()) for a in self.widths for b in known.get(self.outline, ()))
        is_padded = any(
            a[0] == b[0] and a[1] != b[1] and max(a, b, key=lambda w: int(w[1]))[2] == "1" for a, b in pairs
        )
        return found + [self.outline] * is_padded

    def involves_a_date(self, known: Shapes) -> bool:
        if "Y" in self.outline:
            return any("Y" in each for each in known) or bool(self.rivals(known))
        return any("Y" in each for each in self.rivals(known))


def _skeleton(outline: str) -> str:
    """What no change of case, separators or decimal places alters. Empty for words."""
    bare = re.sub(r"[\W_]", "", re.sub(r"(?<=9)A(?=9:)|(?<=:9)(\.9)?A$", "", outline)).replace("Y", "9")
    return "" if _WORDS in outline else re.sub(r"(.)\1+", r"\1", bare.lower())


def _shape(mask: str) -> Shape:
    if _WORDS in mask:
        return Shape(mask, frozenset())
    text = re.sub(r"[^\W\d_]", lambda letter: "A" if letter[0].isupper() else "a", mask.translate(_UNMASK))
    text, widths = _YEAR.sub("Y", text.removeprefix("-")), set()
    for place, run in enumerate(re.finditer(r"\d+", text)):
        is_fraction = text.count(".") == 1 and text[: run.start()].endswith(".")
        widths.add(f"{place} {len(run[0])} {int(run[0][-is_fraction] == '0')}")
    return Shape(re.sub(r"([Aa\s])\1+", r"\1", re.sub(r"\d+", "9", text)), frozenset(widths))


def _of_words(values: pa.Array) -> pa.Array:
    """Only the classes of characters count. Beside digits, as in a uuid, the kinds of separators do too."""
    traits = {"upper": r"\p{Lu}", "lower": r"\p{Ll}", "spaces": r"^[\s\pZ]|[\s\pZ]$|\s\s", UNUSUAL: _UNUSUAL}
    traits |= {"punctuation": r"[^\pL\pN\s]", "beyond_ascii": r"[^[:ascii:]]", "several": r"\S\s+\S"}
    traits |= {mark: rf"\d[{mark}]|[{mark}]\d" for mark in "-/"}
    found = (pc.if_else(pc.match_substring_regex(values, each), f" {name}", "") for name, each in traits.items())
    return pc.binary_join_element_wise(_WORDS, *found, "")


def shapes_of(values: pa.Array) -> dict[Shape, int]:
    """Each with the place of a value that has it. A code has digits, and at most one run of letters."""
    is_code = pc.match_substring_regex(values, r"^\PL*(\d\PL*\pL*|\pL+\PL*\d)\PL*Z?$")
    is_code = pc.and_(is_code, pc.or_(pc.less(pc.binary_length(values), 32), pc.match_substring(values, ":")))
    is_code = pc.and_not(is_code, pc.match_substring_regex(values, _UNUSUAL))
    found: dict[Shape, int] = {}
    for is_words, places in enumerate(map(pc.indices_nonzero, (is_code, pc.invert(is_code)))):
        if not len(own := values.take(places)):
            continue
        if is_words:
            masks = _of_words(own)
        else:  # much quicker than a regular expression on each value
            *head, data = own.buffers()
            masks = pa.Array.from_buffers(own.type, len(own), [*head, pa.py_buffer(bytes(data).translate(_MASK))])
        distinct = pc.unique(masks)
        firsts = places.take(pc.index_in(distinct, masks))
        distinct = pc.replace_substring_regex(distinct, r"\B0\B", "9")
        fewer = pc.unique(distinct)
        for mask, at in zip(fewer.to_pylist(), firsts.take(pc.index_in(fewer, distinct)).to_pylist(), strict=True):
            found.setdefault(_shape(mask), at)
    return found


def respelled_dates(shapes: list[Shape], rows: int, known: Shapes) -> list[Shape]:
    """Those of one file's shapes that look like another spelling of known dates."""
    if not known:  # within a file, only dates are taken to have one spelling
        dates = [shape for shape in shapes if "Y" in shape.outline]
        return [each for each in dates if len({s.outline.replace(":9.9", ":9") for s in (each, dates[0])}) > 1]
    is_free = len(known) > _MOST_REGULAR
    shares_none = all(shape.outline not in known for shape in shapes) and (rows >= _FEWEST_ROWS or not is_free)
    new = (shape for shape in shapes if shape.is_unseen(known) and shape.involves_a_date(known))
    return [shape for shape in new if shares_none or (not is_free and shape.rivals(known))]


def learn(known: Shapes, shapes: list[Shape]) -> None:
    for shape in shapes:
        if shape.outline in known or _WORDS in shape.outline or len(known) < _MOST_STORED:
            known.setdefault(shape.outline, set()).update(shape.widths)
