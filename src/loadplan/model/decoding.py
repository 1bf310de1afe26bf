"""Turns YAML nodes into the structs of `specs`, by their fields' types, noting every mistake with its line."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from msgspec import Meta, Struct
from msgspec.structs import replace

from loadplan.model.documents import Node
from loadplan.model.errors import Mistakes, Place, closest, unknown
from loadplan.model.misreads import NON_BREAKING, QUOTE_HINT
from loadplan.model.values import parse_boolean, parse_duration


class Duration(float):
    """Seconds, written as 90, 90s, 5m, 2h or 7d."""


class Scalar(str):
    """Text that editors must also accept when it looks like a number or a boolean."""


class Statement(str):
    """SQL, whose commas do not separate the items of a list."""


class _AlreadyNotedError(ValueError):
    """The value is unusable, and the user has been told why."""


_WHOLE = "*"
# Any other key without a value is unfinished, or its lines have lost their indentation.
_MAY_BE_BLANK = {"default", "description", "variables", "connections", "schemas", "agents", "contexts", "exceptions"}


def doc(description: str) -> Meta:
    return Meta(description=description)


class Spec(Struct, kw_only=True, forbid_unknown_fields=True):
    """A map in a user's file."""

    origin: Any = None  # the file's name and the map's node; not a key that users write
    flaws: tuple[str, ...] = ()  # keys whose mistake is already noted, so what it lacks is not worth another
    under: Any = None  # the spec that filled in what this one does not state

    shape: ClassVar[str] = "Write 'key: value', with a space after the colon."  # {} is what was written instead

    @property
    def flawed(self) -> bool:
        return bool(self.flaws)

    def lost(self, *keys: str) -> bool:
        """Whether any of these keys may be written but could not be read."""
        return any(key in self.flaws for key in (_WHOLE, *keys))

    def over(self, under: "Spec", keys: Iterable[str]) -> Self:
        """This spec, with the values of `under` for those of `keys` that it does not state."""
        return replace(self, under=under, **{key: getattr(under, key) for key in keys if getattr(self, key) is None})

    @classmethod
    def at(cls, place: Place, **fields: Any) -> Self:
        """One that the user did not write, but implied at `place`."""
        return cls(origin=(place.file, Node(place.line, {})), **fields)

    def place(self, *keys: str | int) -> Place:
        """Where this map, or the value under `keys`, is written."""
        if keys and self.under and keys[0] not in self.written() and keys[0] in self.under.written():
            return cast(Spec, self.under).place(*keys)
        file, node = self.origin or ("loadplan.yaml", Node(1, {}))
        for key in keys:
            with suppress(LookupError, TypeError):  # the nearest place that exists will do
                node = node if isinstance(node.value, str) else node.value[key]  # type: ignore[index]
        return Place(file, node.line)

    def node(self, key: str) -> Node | None:
        """The value that the user wrote under `key`, if any."""
        return self.written().get(key)

    def written(self) -> dict[str, Node]:
        return self.origin[1].value if self.origin else {}


S = TypeVar("S", bound=Spec)
Decoder = Callable[[Node, str, Mistakes], Any]
INTERNAL_FIELDS = frozenset(Spec.__struct_fields__)


def decode(node: Node | None, spec: type[S], file: str, mistakes: Mistakes) -> S:
    """A value with a mistake is left at its default, so that the rest can still be checked."""
    return cast(S, _decoder(spec)(node or Node(1, {}, flawed=True), file, mistakes))


def _note(error: ValueError, place: Place, mistakes: Mistakes, key: str = "") -> None:
    if not isinstance(error, _AlreadyNotedError):
        mistakes.add(place, f"{key}: {error}" if key else str(error))


@cache
def _decoder(hint: Any) -> Decoder:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _bounded(_decoder(arguments[0]), arguments[1])
    if origin in (Union, UnionType):
        return _union(arguments)
    if origin is list:
        return _list(_decoder(arguments[0]), commas_separate=arguments[0] in (str, Scalar))
    if origin is dict:
        return _map(_decoder(arguments[1]))
    if origin is Literal:
        return _scalar(lambda text: _choice(text, arguments))
    if issubclass(hint, Spec):
        return _struct(hint)
    return _scalar({bool: parse_boolean, int: _integer, Duration: parse_duration}.get(hint, str))


def _scalar(convert: Callable[[str], Any]) -> Decoder:
    def scalar(node: Node, file: str, mistakes: Mistakes) -> Any:
        if node.flawed:
            raise _AlreadyNotedError
        if node.is_blank:
            raise ValueError("the value is missing. Give one, or remove the line.")
        if not isinstance(node.value, str):
            found = "list" if isinstance(node.value, list) else "map"
            raise ValueError(f"one value belongs here, but YAML reads this as a {found}. {QUOTE_HINT}")
        return convert(node.value)

    return scalar


def _integer(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,9}", text):
        raise ValueError(f"'{text}' is not a whole number of at most nine digits.")
    return int(text)


def _choice(text: str, choices: tuple[str, ...]) -> str:
    if (spelled := re.sub("[- ]", "_", text.lower())) not in choices:
        raise ValueError(unknown("value", text, choices))
    return spelled


def _bounded(inner: Decoder, meta: Any) -> Decoder:
    if meta.ge is None:
        return inner

    def bounded(node: Node, file: str, mistakes: Mistakes) -> Any:
        value = inner(node, file, mistakes)
        if value < meta.ge or (meta.le is not None and value > meta.le):
            bounds = f"at least {meta.ge}" if meta.le is None else f"from {meta.ge} to {meta.le}"
            raise ValueError(f"{value} is out of range. It must be {bounds}.")
        return value

    return bounded


def _union(options: tuple[Any, ...]) -> Decoder:
    """Our unions hold at most one struct, which takes the maps; scalars try the other options in turn."""
    structs = [_decoder(option) for option in options if isinstance(option, type) and issubclass(option, Spec)]
    others = [d for option in options if option is not NoneType and (d := _decoder(option)) not in structs]

    def union(node: Node, file: str, mistakes: Mistakes) -> Any:
        if NoneType in options and node.is_null and not node.flawed:
            return None
        errors = []
        for option in structs if structs and (isinstance(node.value, dict) or not others) else others:
            try:
                return option(node, file, mistakes)
            except ValueError as error:
                errors.append(error)
        raise errors[0]

    return union


def _list(item: Decoder, commas_separate: bool) -> Decoder:
    """One value by itself is a list of one."""

    def items(node: Node, file: str, mistakes: Mistakes) -> list[Any]:
        if node.flawed:
            raise _AlreadyNotedError
        if isinstance(node.value, dict):
            raise ValueError("a list belongs here, not a map. Start each item with '- '.")
        if node.is_null:
            raise ValueError("the list is missing. Indent its items below, or write [] for none.")
        if isinstance(node.value, str) and commas_separate and not node.style and "," in node.value:
            raise ValueError(f"YAML reads this as one item. Write [{node.value[:80]}], or quote it if it is one.")
        decoded = []
        for each in node.value if isinstance(node.value, list) else [node]:
            try:
                decoded.append(item(each, file, mistakes))
            except ValueError as error:
                _note(error, Place(file, each.line), mistakes)
        return decoded

    return items


def _entries(node: Node, shape: str = Spec.shape) -> dict[str, Node]:
    if node.flawed:
        raise _AlreadyNotedError
    if isinstance(node.value, dict):
        return node.value
    if node.is_null:
        return {}
    if isinstance(node.value, list):
        raise ValueError("a map belongs here, not a list. Write 'key: value' lines, without '- ' or [ ].")
    shape = Spec.shape if re.match(r"\w+[:=]\S", node.value) else shape
    raise ValueError(f"a map belongs here, not one value. {shape.replace('{}', node.value[:60])}")


def _map(value: Decoder) -> Decoder:
    def entries(node: Node, file: str, mistakes: Mistakes) -> dict[str, Any]:
        decoded, written = {}, _entries(node)
        for key, each in written.items():
            try:
                decoded[key] = value(each, file, mistakes)
            except ValueError as error:
                _note(error, Place(file, each.line), mistakes, key)
        if len(decoded) < len(written):
            raise _AlreadyNotedError  # or whatever uses the missing name would be blamed as well
        return decoded

    return entries


@cache
def keys_of(spec: type[Spec]) -> dict[str, str]:
    """Those that users may write, each with the name of its field."""
    fields = zip(spec.__struct_encode_fields__, spec.__struct_fields__, strict=True)
    return {key: name for key, name in fields if name not in INTERNAL_FIELDS}


def _struct(spec: type[Spec]) -> Decoder:
    fields = keys_of(spec)

    @cache  # on first use, because steps hold steps
    def hints() -> dict[str, Any]:
        return get_type_hints(spec, include_extras=True)

    @cache
    def decoder(key: str) -> Decoder:
        return _decoder(hints()[fields[key]])

    def struct(node: Node, file: str, mistakes: Mistakes) -> Spec:
        try:
            entries = _entries(node, spec.shape)
        except ValueError as error:
            _note(error, Place(file, node.line), mistakes)
            return spec(origin=(file, Node(node.line, {})), flaws=(_WHOLE,))
        decoded, flaws = {}, []
        for key, each in entries.items():
            if key not in fields:
                flaws.append(_unknown_key(key, fields, Place(file, each.line), mistakes))
                continue
            try:
                if each.is_blank and not each.flawed and key not in _MAY_BE_BLANK:
                    raise ValueError("the value is missing. Give one, indent its lines, or write [] for an empty list.")
                decoded[fields[key]] = decoder(key)(each, file, mistakes)
            except ValueError as error:
                _note(error, Place(file, each.line), mistakes, key)
                flaws.append(key)
        return spec(origin=(file, node if entries else Node(node.line, {})), flaws=tuple(flaws), **decoded)

    return struct


def _unknown_key(key: str, known: dict[str, str], place: Place, mistakes: Mistakes) -> str:
    """Returns the key that was probably meant."""
    if "\u00a0" in key:
        mistakes.add(place, NON_BREAKING)
    else:
        mistakes.add_unknown(place, "key", key, known)
    return (mistakes.may_suggest(len(known)) and closest(key, known)) or key
