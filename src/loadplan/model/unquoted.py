"""Text with its quoting taken away, so that all spellings of a value compare equal."""

import re
from functools import cached_property, lru_cache
from itertools import compress, count

FILLER = "\0"  # pads a decoded character to the length of its escape
QUOTING = f"{FILLER}\\'\"`+ \t\r\n"  # what quoting and line wrapping add, drop or exchange
_KEPT = bytes(chr(code) not in QUOTING for code in range(256))
_BYTE = r"(?:%(?:25)*|\\x)"
_ESCAPE = re.compile(
    r"(?=[%\\&\x1b])(?:"
    rf"{_BYTE}(?:[c-fC-F][\da-fA-F](?:\\?{_BYTE}[89abAB][\da-fA-F]){{1,3}}|[\da-fA-F]{{2}})"
    r"|\\(?:3[0-7]{2}(?:\\\\?2[0-7]{2}){1,3}|[0-3][0-7]{2})"
    r"|\\\0*(?:u[dD][89abAB][\da-fA-F]{2}\\\0*\\?u[\da-fA-F]{4}|u[\da-fA-F]{4}|U000[\da-fA-F]{5}|[nrt])"
    r"|&#?\w{2,8};|\x1b\[[\d;]*m)",
    re.ASCII,
)


class Unquoted:
    def __init__(self, text: str) -> None:
        self.text = self.core = text
        for character in QUOTING:
            self.core = self.core.replace(character, "")

    @cached_property
    def _offsets(self) -> list[int]:
        return list(compress(count(), self.text.encode("ascii", "replace").translate(_KEPT)))

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where that part of `core` stands in `text`."""
        last = self._offsets[end - 1] + 1
        while self.text.startswith(FILLER, last):
            last += 1
        return self._offsets[start], last


def readings(text: str) -> list[Unquoted]:
    """As it stands, and with its escapes decoded: nothing tells whether `%41` or `\\n` is meant as one."""
    if not any(sign in text for sign in "%\\&\x1b"):
        return [Unquoted(text)]
    once = _decode_all(text)
    twice = _decode_all(once) if f"\\{FILLER}" in once else once  # such as JSON in a URL
    return [Unquoted(each) for each in dict.fromkeys((text, once, twice))]


def _decode_all(text: str) -> str:
    return _ESCAPE.sub(lambda found: _decoded(found[0].replace(FILLER, "")).ljust(len(found[0]), FILLER), text)


@lru_cache(1024)
def _decoded(escape: str) -> str:
    if escape[0] == "&":
        from html import unescape

        found = unescape(escape)
    elif escape[0] == "\x1b":  # a colour
        found = ""
    elif escape[1] in "nrt":
        found = "\n"
    elif escape[1] in "uU":
        units = "".join(chr(int(digits, 16)) for digits in re.findall(r"[\da-fA-F]+", escape))
        found = units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    else:
        is_octal = escape[0] == "\\" and escape[1] != "x"
        parts = re.split(r"[%\\]+", escape)[1:]
        data = bytes(int(part, 8) if is_octal else int(part[-2:], 16) for part in parts)
        found = data.decode("latin-1" if len(data) == 1 else "utf-8", "replace")
    return found
