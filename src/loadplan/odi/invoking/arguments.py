"""The arguments of ODI's scripts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from loadplan.model.errors import InvalidError, unknown
from loadplan.odi.invoking.messages import MAX_NAME, NOT_TEXT, Variable

_OF_ODI = ("INSTANCE", "NAME", "V")  # which of its agents runs it, and how much that prints


class Syntax(NamedTuple):
    required: tuple[str, ...]
    optional: str
    options: dict[str, str]  # each with what it takes
    takes_variables: bool = False

    def usage(self, script: str) -> str:
        options = (f"[-{name}={value}]" for name, value in ({"AGENT_URL": "URL"} | self.options).items())
        variables = ["[PROJECT.VARIABLE=VALUE]..."] * self.takes_variables
        return " ".join(["Usage:", script, *self.required, f"[{self.optional}]", *options, *variables])


class Arguments:
    """Errors quote no value, which may be a secret."""

    def __init__(self, script: str, syntax: Syntax, words: Sequence[str]) -> None:
        self.variables: list[Variable] = []
        self._given: dict[str, str] = {}
        options, positional = ["AGENT_URL", *syntax.options], []
        for number, word in enumerate(map(_unquoted, words), 1):
            if NOT_TEXT.search(word):
                raise InvalidError(f"argument {number} holds a control character, or is not in the locale's encoding.")
            name, equals, value = word.partition("=")
            option = name.lstrip("-").upper()
            if not equals and not re.match(r"-+[^\W\d]", word):
                positional.append(word)
            elif name.startswith("-") and option in (*options, *_OF_ODI):
                if not equals or self._given.setdefault(option, value) != value:
                    raise InvalidError(f"give -{option} once, as -{option}=VALUE.")
            elif option in ("ODI_USER", "ODI_PASS"):
                raise InvalidError(f"leave out -{option}. With -AGENT_URL, a token in LOADPLAN_TOKEN says who you are.")
            elif equals and syntax.takes_variables and ("." in name or not name.startswith("-")):
                self.variables.append(Variable(name=name.lstrip("-"), value=value))
            else:
                mistake = unknown("option", name, (f"-{each}" for each in options))
                raise InvalidError(f"{mistake}\n{syntax.usage(script)}")
        if len(positional) - len(syntax.required) not in (0, 1):
            few = len(positional) < len(syntax.required)
            mistake = f"{syntax.required[len(positional)]} is missing." if few else "quote an argument that has spaces."
            raise InvalidError(f"{mistake}\n{syntax.usage(script)}")
        self._given |= zip((*syntax.required, syntax.optional), positional, strict=False)
        if long := [name for name, value in self._given.items() if len(value) > MAX_NAME]:
            raise InvalidError(f"{long[0]} has up to {MAX_NAME} characters.")

    def __getitem__(self, name: str) -> str:
        return self._given[name]

    def get(self, name: str) -> str | None:
        return self._given.get(name)

    def number(self, name: str, default: int = 0) -> int:
        if not re.fullmatch(r"[0-9]{1,15}", text := self._given.get(name, str(default)).strip()):
            raise InvalidError(f"{name} must be a whole number.")
        return int(text)

    def is_yes(self, name: str) -> bool:
        if (text := self._given.get(name, "no").strip().lower()) not in ("yes", "y", "true", "no", "n", "false"):
            raise InvalidError(f"-{name} takes yes or no.")
        return text[0] in "yt"

    def log_level(self) -> int | None:
        if not (text := self._given.get("LOG_LEVEL", "").strip()):
            return None
        if not (level := re.fullmatch(r"(?:LEVEL)?([0-6])", text, re.IGNORECASE)):
            raise InvalidError("what follows the required arguments is a log level: 0 to 6, or LEVEL0 to LEVEL6.")
        return int(level[1])


def _unquoted(word: str) -> str:
    """Schedulers that start a command without a shell pass its quotes on."""
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == '"' else word
