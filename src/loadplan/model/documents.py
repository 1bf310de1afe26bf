"""Users' files as text, and the nodes that YAML is read into. Scalars stay text until a field gives them a type."""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

from msgspec import Struct

from loadplan.model.errors import Mistakes, Place

MAX_FILE_BYTES = 256 * 2**20
# While a draft is checked, this gives its text to every reader of its file.
DRAFT: ContextVar[Callable[[Path], str | None] | None] = ContextVar("draft", default=None)


class Node(Struct, gc=False):
    """A scalar, a list or a map. A value in a map has the line of its key."""

    line: int
    value: "str | list[Node] | dict[str, Node]"
    style: str = ""  # YAML's mark for quoted and block scalars; "" if plain
    flawed: bool = False  # its mistake is already noted

    @property
    def is_blank(self) -> bool:
        return not self.style and self.value == ""

    @property
    def is_null(self) -> bool:
        return not self.style and self.value in ("", "~", "null", "Null", "NULL")


def read_text(path: Path, file: str, mistakes: Mistakes) -> str | None:
    """The text of `path`, which the user knows as `file`."""
    if (draft := DRAFT.get()) and (text := draft(path)) is not None:
        return text
    try:
        if path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_text("utf-8-sig")
        mistakes.add(Place(file), f"the file is over the limit of {MAX_FILE_BYTES >> 20} MB. Split it.")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        mistakes.add(Place(file, line), "the file is not UTF-8 text. Save it with the UTF-8 encoding.")
    except OSError as error:
        mistakes.add(Place(file), f"cannot read the file: {error.strerror}.")
    return None
