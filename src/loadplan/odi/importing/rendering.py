"""Writes YAML as a person would: short maps on one line, code as blocks, and comments."""

import json
import re
from collections.abc import Iterator
from typing import Any

WIDTH = 118
Document = dict[str, Any]  # text under a key that starts with "#" is a comment
_PLAIN = re.compile(
    r"\d+[smhd]|(?!(?i:null|true|false|yes|no|on|off|[yn])$)(?:[^\W\d]|/)(?:[\w./()$@+=-]|[:#](?=\w|/)| (?=\w|\())*"
)
_NOT_IN_A_BLOCK = re.compile("[^\t\n -~\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd\U00010000-\U0010ffff]")


class Code(str):
    """Text that is written as a block."""


def stated(**keys: Any) -> Document:
    """Those that have a value. A final _ lets a key be a word of Python's."""
    return {key.removesuffix("_"): value for key, value in keys.items() if value is not None}


def render(document: Document) -> str:
    return "".join(f"{line}\n" for line in _map(document, 0))


def without_comments(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_comments(each) for key, each in value.items() if not _is_comment(key, each)}
    return [without_comments(each) for each in value] if isinstance(value, list) else value


def _is_comment(key: str, value: object) -> bool:
    return key.startswith("#") and isinstance(value, str)  # an exception step may have such a name too


def _scalar(value: object) -> str:
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return _NOT_IN_A_BLOCK.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def _inline(value: Any) -> str | None:
    """None if it needs lines of its own."""
    if isinstance(value, dict):
        items = [
            None if _is_comment(key, each) or (each and isinstance(each, dict) and key != "set") else _inline(each)
            for key, each in value.items()
        ]
        pairs = (f"{_scalar(key)}: {item}" for key, item in zip(value, items, strict=True))
        return None if None in items else f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return None if any(isinstance(each, dict) for each in value) else f"[{', '.join(map(_scalar, value))}]"
    return None if isinstance(value, Code) else _scalar(value)


def _map(document: Document, indent: int) -> Iterator[str]:
    margin = " " * indent
    for key, value in document.items():
        if _is_comment(key, value):
            yield from (f"{margin}# {_NOT_IN_A_BLOCK.sub('?', line)}".rstrip() for line in value.splitlines())
            continue
        head, short = f"{margin}{_scalar(key)}:", _inline(value)
        is_section = not indent and isinstance(value, dict) and value
        if isinstance(value, Code) and not _NOT_IN_A_BLOCK.search(value) and value[:1].strip():
            yield f"{head} |"
            yield from (f"{margin}  {line}" if line else "" for line in value.split("\n"))
        elif not isinstance(value, dict | list):
            yield f"{head} {_scalar(value)}"
        elif short and not is_section and (len(head) + len(short) < WIDTH or not value or isinstance(value, list)):
            yield f"{head} {short}"
        else:
            yield head
            yield from _map(value, indent + 2) if isinstance(value, dict) else _list(value, indent + 2)


def _list(items: list[Document], indent: int) -> Iterator[str]:
    margin = " " * indent
    for item in items:
        if (short := _inline(item)) and indent + len(short) < WIDTH:
            yield f"{margin}- {short}"
            continue
        has_begun = False
        for line in _map(item, indent + 2):
            if has_begun:
                yield line
            else:
                has_begun = not line.lstrip().startswith("#")
                yield f"{margin}{'- ' * has_begun}{line.lstrip()}"
