"""The constants that a script gives itself with psql's \\set, put in where psql would put them."""

import re

from loadplan.sql.tokens import SqlError, scan

MAX_LENGTH = 10_000
_USE = re.compile(r"(?<!:):(?P<quote>['\"]?)(?P<name>\w+)(?P=quote)")
_PART = re.compile(rf"\s+|'(?P<quoted>(?:[^'\\]|\\.|'')*+)'|{_USE.pattern}|\"[^\"]*\"|(?P<odd>[`\\'\"])|.")
_ESCAPE = re.compile(r"''|\\(?:(?P<octal>[0-7]{1,3})|x(?P<hex>[0-9a-fA-F]{1,2})|(?P<other>.))")
_CONTROLS = dict(zip("ntbrf", "\n\t\b\r\f", strict=True))
# These change what psql does with a statement.
_SWITCHES = ("AUTOCOMMIT", "ON_ERROR_ROLLBACK", "SINGLELINE", "SINGLESTEP")


class Constants(dict[str, str | None]):
    """None once it has been unset."""

    def set(self, argument: str) -> None:
        name, rest = [*argument.split(maxsplit=1), "", ""][:2]
        if name in _SWITCHES:
            raise SqlError(f"\\set {name} is not supported. Use BEGIN and COMMIT, or 'transaction: false'.")
        value = ""
        for part in _PART.finditer(rest):
            if part["odd"]:
                raise SqlError("\\set takes only constant text here. Declare a variable and write ${name}.")
            if part["quoted"] is not None:
                value += _ESCAPE.sub(_unescaped, part["quoted"])
            else:
                value += self._value(part) if part["name"] else part[0].strip()
            if len(value) > MAX_LENGTH:
                raise SqlError(f"the value of \\set is longer than {MAX_LENGTH:,} characters. Write it in its place.")
        self[name] = value

    def fill(self, text: str) -> str:
        """Outside strings and comments. A name that was never set stays, as in `array[1:n]`."""
        if not self or ":" not in text:
            return text
        hidden = bytearray(len(text))
        for token in scan(text, "postgresql", lenient=True):
            hidden[token.start : token.end] = b"\1" * len(token.text)
        return _USE.sub(lambda use: use[0] if hidden[use.start()] else self._value(use), text)

    def _value(self, use: re.Match[str]) -> str:
        quote, value = use["quote"], self.get(use["name"])
        if value is None:
            return use[0]
        return f"{quote}{value.replace(quote, quote * 2)}{quote}" if quote else value


def _unescaped(escape: re.Match[str]) -> str:
    if escape["octal"] or escape["hex"]:
        return chr(int(escape["octal"], 8) if escape["octal"] else int(escape["hex"], 16))
    return _CONTROLS.get(escape["other"], escape["other"] or "'")
