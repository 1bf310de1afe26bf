"""Tells a column's constant default from one that each row computes anew, such as now()."""

import re

_TEXT = re.compile(r"(?:\b_\w+|\b[exb])?'(?:[^']|'')*'", re.IGNORECASE)
_CAST = re.compile(r'\bcast\b|(?:::|\bas\b)[\w ."]+(?:\([\d, ]+\)[\w ]*)?', re.IGNORECASE)
_NAME = re.compile(r"\b(?!(?:true|false|null|array|list_value|main)\b)[a-z_]", re.IGNORECASE)


def is_computed(default: str | None) -> bool:
    """`default` is SQL, as a catalog spells it. It is computed if it names anything but types."""
    return bool(_NAME.search(_CAST.sub("", _TEXT.sub("", default or ""))))
