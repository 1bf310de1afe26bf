"""Text with pasted values, for a shell. The values come from the environment."""

import re

from loadplan.model.variables import ROW
from loadplan.odi.importing.texts import PASTED, Texts


def from_shell(texts: Texts, name: str) -> str:
    name = texts.use(name)
    return f"${{row_{name.removeprefix(ROW).lower()}}}" if name.startswith(ROW) else f"${{{name}}}"


def shell_word(texts: Texts, text: str) -> str:
    if re.fullmatch(r"[\w./=@:,+-]+", text):
        return text
    quoted = re.sub(r'[\\"$`]', r"\\\g<0>", text)
    return f'"{PASTED.sub(lambda match: from_shell(texts, match[1]), quoted)}"'
