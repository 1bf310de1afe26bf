"""Makes each edit twice, to the document and to its text, and gives the text out only if it reads as that document."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import yaml

from loadplan.model.errors import InvalidError, Mistakes
from loadplan.operations.designing.documents import read_document
from loadplan.operations.designing.layout import Key
from loadplan.operations.designing.reports import Edit
from loadplan.operations.designing.splicing import SharedError, Splicer

MAX_EDITS, MAX_DEPTH, MAX_VALUES = 1000, 200, 100_000
_ABSENT: Any = object()


def edited(text: str, edits: Sequence[Edit], file: str) -> str:
    if len(edits) > MAX_EDITS:
        raise InvalidError(f"one call takes up to {MAX_EDITS:,} edits. Send the draft's text instead.")
    mistakes = Mistakes()
    document = read_document(text, file, mistakes) if edits else {}
    if not isinstance(document, dict):
        mistakes.raise_any()
        raise InvalidError(f"{file}:1: a plan starts with 'steps:'. Mend it as text first.")
    for edit in edits:
        text, document = _apply(text, document, edit, file)
    return text


def _apply(text: str, document: Any, edit: Edit, file: str) -> tuple[str, Any]:
    for cautious in (False, True):
        editor = _Editor(text if text.endswith("\n") or not text else f"{text}\n", document, cautious)
        with suppress(SharedError, yaml.YAMLError):
            editor.apply(edit)
            if editor.document == document:
                return text, document
            candidates = [editor.text] if text.endswith("\n") or not text else [editor.text[:-1], editor.text]
            for candidate in candidates:
                if read_document(candidate) == editor.document:
                    return candidate, editor.document
            if editor.mend_line_ends():
                return editor.text, editor.document
    raise InvalidError(
        f"{file}: {_shown(edit.path)} cannot be changed without changing something else, "
        "as where an anchor (&) shares it or a key is repeated. Make this change in the text."
    )


class _Editor(Splicer):
    """The document is copied along the path of each change, so the one that it was given stays as it is."""

    def __init__(self, text: str, document: Any, cautious: bool) -> None:
        super().__init__(text, cautious)
        self.document = document

    def apply(self, edit: Edit) -> None:
        path, value = edit.path, _as_text(edit.value, len(edit.path), [MAX_VALUES])
        _as_text([path, edit.to], len(edit.to), [MAX_VALUES])
        if not path:
            raise InvalidError("an edit needs a path, such as ['steps', 0, 'timeout'].")
        if edit.op in ("set", "remove") and isinstance(path[-1], str):
            self._unshare(path[:-1])
        if edit.op == "set":
            self._set(path, value)
        elif edit.op == "insert":
            self._insert(path[:-1], self._index(path), value)
        elif self._get(path) is _ABSENT:
            if edit.op != "remove" or isinstance(path[-1], int):  # to unset what is not set is no mistake
                raise _missing(path)
        elif edit.op == "remove":
            self._remove(path)
        elif edit.op == "rename":
            self._rename(path, value)
        else:
            self._move(path, edit.to)

    def _unshare(self, path: Sequence[Key]) -> None:
        """A map that is only named here, by an alias or a merge key, becomes a copy that can change alone."""
        trail = self.layout.trail(path)
        span, index = trail[-1] if trail else (None, 0)
        is_alias = span is not None and span.entries[index].value.kind == "alias"
        shared = path[: len(trail) + (not is_alias)]
        if (is_alias or len(trail) < len(path)) and isinstance(value := self._get(shared), dict | list):
            self.put(shared, value)

    def _get(self, path: Sequence[Key]) -> Any:
        found = self.document
        for key in path:
            if found is None or found is _ABSENT:
                return _ABSENT
            if isinstance(found, dict) and isinstance(key, str):
                found = found.get(key, _ABSENT)
            elif isinstance(found, list) and isinstance(key, int) and 0 <= key < len(found):
                found = found[key]
            elif isinstance(found, str):
                raise InvalidError(f"{_shown(path)} cannot be set: a plain value stands above it. Mend the text first.")
            else:
                raise _missing(path)
        return found

    def _store(self, path: Sequence[Key], value: Any) -> None:
        for depth in reversed(range(len(path))):
            outer = self._get(path[:depth]).copy()
            if value is _ABSENT:
                del outer[path[depth]]
            else:
                outer[path[depth]] = value
            value = outer
        self.document = value

    def _set(self, path: Sequence[Key], value: Any) -> None:
        """Only what differs is written, so a form may send back a whole step."""
        old = self._get(path)
        if old == value:
            return
        if self._get(path[:-1]) in (None, _ABSENT):
            if not isinstance(path[-1], str):
                raise _missing(path)
            self._set(path[:-1], {path[-1]: value})
        elif value and type(old) is type(value) is dict:
            for key, each in value.items():
                self._set([*path, key], each)
            for key in [key for key in old if key not in value]:
                self._remove([*path, key])
        elif value and type(old) is type(value) is list:
            self._set_items(path, old, value)
        else:
            self.put(path, value)
            self._store(path, value)

    def _set_items(self, path: Sequence[Key], old: list[Any], new: list[Any]) -> None:
        changes = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new))).get_opcodes()
        for _, start, end, new_start, new_end in reversed(changes):
            for index, value in enumerate(new[new_start:new_end], start):
                self._set([*path, index], value) if index < end else self._insert(path, index, value)
            for index in reversed(range(start + new_end - new_start, end)):
                self._remove([*path, index])

    def _index(self, path: Sequence[Key]) -> int:
        """The place that `path` names in a list, which is made if need be. One value by itself is a list of one."""
        items = self._get(path[:-1])
        if isinstance(items, dict):
            raise InvalidError(f"{_shown(path)} is no place in a list. End the path with an index, or with '-'.")
        if not isinstance(items, list):
            self._set(path[:-1], items := [items] if isinstance(items, str) else [])
        index = len(items) if path[-1] == "-" else path[-1]
        if not isinstance(index, int) or not 0 <= index <= len(items):
            raise _missing(path)
        return index

    def _insert(self, path: Sequence[Key], index: int, value: Any, cutting: Any = None) -> None:
        self.insert(path, index, value, cutting)
        items = self._get(path)
        self._store(path, [*items[:index], value, *items[index:]])

    def _remove(self, path: Sequence[Key]) -> None:
        self.remove(path)
        self._store(path, _ABSENT)

    def _rename(self, path: Sequence[Key], key: Any) -> None:
        entries = self._get(path[:-1])
        if not isinstance(entries, dict) or not isinstance(key, str) or (key in entries and key != path[-1]):
            raise InvalidError(f"{_shown(path)} cannot be renamed so. Name a key, and give one that is not in use.")
        self.rename(path, key)
        self._store(path[:-1], {key if old == path[-1] else old: each for old, each in entries.items()})

    def _move(self, path: Sequence[Key], to: Sequence[Key]) -> None:
        depth, origin = len(path) - 1, path[-1]
        if not isinstance(origin, int) or not to:
            raise InvalidError("a move takes an item of a list as its path, and a place in a list as `to`.")
        if len(to) > len(path) and to[: len(path)] == path:
            raise InvalidError(f"{_shown(path)} cannot be moved into itself.")
        value, target = self._get(path), [*to[:-1], self._index(to)]
        if len(target) > depth and target[:depth] == path[:depth] and int(target[depth]) > origin:
            target[depth] = int(target[depth]) - 1
        if target != path:
            cutting = self.copy(path, value)
            self._remove(path)
            self._insert(target[:-1], int(target[-1]), value, cutting)

    def mend_line_ends(self) -> bool:
        """Text after '|' may gain or lose line feeds at its end when the lines below it change."""
        for path, read, meant in list(_differences(read_document(self.text), self.document, [])):
            if not (isinstance(read, str) and isinstance(meant, str) and read.rstrip("\n") == meant.rstrip("\n")):
                return False
            self.put(path, meant)
        return bool(read_document(self.text) == self.document)


def _differences(one: Any, other: Any, path: list[Key]) -> Iterator[tuple[list[Key], Any, Any]]:
    if type(one) is type(other) is dict and one.keys() == other.keys():
        for key in one:
            yield from _differences(one[key], other[key], [*path, key])
    elif type(one) is type(other) is list and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from _differences(*pair, [*path, index])
    elif one != other:
        yield path, one, other


def _as_text(value: Any, depth: int, allowance: list[int]) -> Any:
    """Numbers, dates and booleans as they are written."""
    allowance[0] -= 1
    if depth > MAX_DEPTH or allowance[0] < 0:
        raise InvalidError(f"an edit has up to {MAX_VALUES:,} values, nested up to {MAX_DEPTH} deep.")
    if isinstance(value, dict):
        return {storable(str(key)): _as_text(each, depth + 1, allowance) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(each, depth + 1, allowance) for each in value]
    return None if value is None else str(value).lower() if isinstance(value, bool) else storable(str(value))


def storable(text: str) -> str:
    """With plain line feeds, whatever the browser has made of them."""
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise InvalidError("the text holds a character that cannot be saved as UTF-8 text. Remove it.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _shown(path: Sequence[Key]) -> str:
    return "/".join(map(str, path))


def _missing(path: Sequence[Key]) -> InvalidError:
    return InvalidError(f"the plan has no {_shown(path)}. Read it again, and take the path from its document.")
