"""The strings with which a shell or Python step may name files: in its code, its variables and the scripts it runs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loadplan.compiler.lineage.string_literals import COMPUTED, python_strings, shell_strings
from loadplan.scenarios.program import Program

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-?=][^{}]*)?\})")
_INTERPRETER = re.compile(r"#!.*\b(?:(python)[\d.]*|(?:ba|da|k|z)?sh)\b")
_PATH = re.compile(r"[\w./-]{1,200}")


class Code(NamedTuple):
    text: str
    is_shell: bool
    function: str | None  # of Python code; None if the whole module runs
    folder: Path

    def words(self, values: Mapping[str, str]) -> set[str]:
        """Both with and without the known values, since a loader's path may have the same variables."""
        if self.is_shell:
            filled = _VARIABLE.sub(lambda match: values.get(match[1] or match[2], match[0]), self.text)
            found = {*shell_strings(self.text), *shell_strings(filled)}
        else:
            named = values.keys() & re.findall(r"\w+", self.text)
            found = {*python_strings(self.text, self.function), *(values[name] for name in named)}
        return {text for text in found if text and "\n" not in text}


def code_of(process: Program, values: Mapping[str, str]) -> list[Code]:
    """Its own, and then that of the project's scripts which it names, directly or through another."""
    root, function = Path(process.root), (process.function or "main").rpartition(":")[2]
    folder = (root / process.path).parent if process.path else root
    found = [Code(process.text, process.language == "shell", function, folder)]
    for code in found:
        names = {word.removeprefix(COMPUTED).lstrip("/") for text in code.words(values) for word in text.split()[:2]}
        for name in sorted(filter(_PATH.fullmatch, names)):
            found += (each for each in _scripts(name, root, code.folder) if each not in found)
    return found


def _scripts(name: str, root: Path, folder: Path) -> Iterator[Code]:
    for path in (base / name for base in dict.fromkeys((root, folder))):
        with suppress(OSError):
            if path.suffix not in ("", ".sh", ".bash", ".py") or not path.is_file():
                continue
            with path.open(encoding="utf-8", errors="replace") as file:
                first = file.readline(200)
                if (match := _INTERPRETER.match(first)) or path.suffix:
                    is_python = path.suffix == ".py" or bool(match and match[1])
                    yield Code(first + file.read(), not is_python, None, path.parent.resolve())
