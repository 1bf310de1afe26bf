"""Valid YAML that does not say what its writer meant. Left alone, each of these would run a different value."""

import re
from itertools import pairwise
from typing import Any

QUOTE_HINT = 'Put the value in quotes, or on its own lines after "|".'
NON_BREAKING = "the line holds a non-breaking space, which YAML reads as a letter. Type a plain one."
_SQL_KEYS = frozenset({"sql", "refresh", "on_connect"})
_CONDITIONS = {"equals", "not_equals", "less_than", "at_most", "greater_than", "at_least", "in"}
_DATA_KEYS = _SQL_KEYS | _CONDITIONS | {"default", "password", "set", "for_each", "variables"}
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "timestamp", "map", "seq")}
_QUOTED = re.compile(r"""(?<=\w)'(?=\w)|\\.|'[^']*'|"[^"]*\"""")  # and the apostrophe inside a word
_WRAP_COLUMN = 78  # tools that write YAML wrap long values from here on


def misread_tag(tag: str) -> str | None:
    return None if tag in _TAGS else f"YAML reads the '!' here as a tag, and drops the word. {QUOTE_HINT}"


def misread_scalar(event: Any, keys: tuple[str, str], lines: list[str]) -> str | None:
    """What went wrong with the parser's scalar `event`. `keys` are the two nearest above it, outer first."""
    value, start, end = event.value, event.start_mark, event.end_mark
    if event.style == '"' and "\0" in value:
        return "between double quotes YAML reads \\0 as a NUL character. Use single quotes."
    if keys[1] == "description":
        return None
    if not event.style:
        if len(value) > 1 and value[0] in "\u2018\u201c\u201e" and value[-1] in "\u2018\u2019\u201c\u201d":
            return "the typographic quotes would become part of the value. Type plain ones."
        if "\u00a0" in value and re.search(r"^\xa0|\xa0$|^(\w+:|-)\xa0", value):
            return NON_BREAKING
        is_data = keys[1] in _DATA_KEYS or keys[0] in ("set", "for_each")
        after = lines[end.line][end.column : end.column + 500].lstrip() if end.line < len(lines) else ""
        if after.startswith("#") and _is_cut(value, after, is_data):
            return f"YAML drops everything from ' #' on. {QUOTE_HINT} For a comment, put a space after the '#'."
    if start.line != end.line and event.style != "|":
        source = [lines[start.line][start.column :], *lines[start.line + 1 : end.line + 1]]
        if keys[1] in _SQL_KEYS and _comment_swallows(value, source):
            return "YAML joins these lines, so the '--' comment would hide the SQL after it. Start the value with '|'."
        if keys[1] == "shell" and not event.style and _commands_join(lines[start.line : end.line + 1]):
            return "YAML joins these lines into one command. Start the value with '|' to keep them, or '>' to join."
    return None


def _is_cut(value: str, comment: str, is_data: bool) -> bool:
    left_open = re.search("['\"]", _QUOTED.sub("", value))
    return bool((left_open and left_open[0] in comment) or (is_data and re.match(r"#[^\s#]", comment)))


def _comment_swallows(value: str, source: list[str]) -> bool:
    for line, following in pairwise(map(str.strip, source)):
        has_comment = "--" in re.sub(r"'[^']*'", "", line.lstrip("'")) and not following.startswith("--")
        if has_comment and following and f"{line[line.rindex('--') :]} {following[:3]}" in value:
            return True
    return False


def _commands_join(source: list[str]) -> bool:
    """A line that goes on with an option or a pipe, or was wrapped for its length, is meant to be joined."""
    for line, following in pairwise(source):
        word = re.match(r"\s*([\w./]\S*)", following)
        goes_on = not line.strip() or line.rstrip().endswith((";", "|", "&&"))
        if word and not goes_on and len(line) + len(word[1]) < _WRAP_COLUMN:
            return True
    return False
