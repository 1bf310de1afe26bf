"""Joins two texts that grew out of one, line by line."""

from difflib import SequenceMatcher

_MARKS = "<<<<<<< your draft\n", "=======\n", ">>>>>>> the file\n"


def merged(base: str, ours: str, theirs: str) -> tuple[str, int]:
    """The text, and how many places both changed differently. Those hold both versions, between marks."""
    old, mine, other = ([f"{line}\n" for line in text.removesuffix("\n").split("\n")] for text in (base, ours, theirs))
    in_mine, in_other = _kept(old, mine), _kept(old, other)
    anchors = [(at, in_mine[at], in_other[at]) for at in in_mine if at in in_other]
    lines, conflicts, starts = list[str](), 0, [0, 0, 0]
    for ends in [*anchors, (len(old), len(mine), len(other))]:
        was, left, right = (text[start:end] for text, start, end in zip((old, mine, other), starts, ends, strict=True))
        if left in (was, right):
            lines += right
        elif right == was:
            lines += left
        else:
            lines += [_MARKS[0], *left, _MARKS[1], *right, _MARKS[2]]
            conflicts += 1
        lines += old[ends[0] : ends[0] + 1]
        starts = [end + 1 for end in ends]
    return "".join(lines), conflicts


def _kept(old: list[str], new: list[str]) -> dict[int, int]:
    """Where each line that stayed is now."""
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    return {start + step: new_start + step for start, new_start, size in blocks for step in range(size)}
