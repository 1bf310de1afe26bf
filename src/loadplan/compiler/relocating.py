"""A version's code lies in a cache, while its steps work in the folder that has the data. This joins the two."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from loadplan.model.errors import Place
from loadplan.model.project import ProjectFiles

# Quoted text is passed over, unless it is one path. So is the file that a redirection or tee writes.
_WORD = re.compile(
    r"""(?:>\s*|\btee\s+(?:-\S+\s+)*)\S+"""
    r"""|(?<![^\s;|&(<=`])(?P<quote>["']?)(?P<path>[\w.][\w./+-]*)(?P=quote)(?![^\s;|&)<>`])"""
    r"""|(?<!\\)"(?:[^"\\$`]|\\.|\$(?!\())*"|'[^']*'"""
)


def shell_text(text: str, place: Place, files: ProjectFiles) -> str:
    """Words that name a file of the version lead to it, so that `./export.sh` runs that version's script.

    The new path is relative too and has no special character, so it needs no quoting.
    """
    cache = os.path.relpath(files.folder, files.home)

    def moved(word: re.Match[str]) -> str:
        path = word["path"] or ""
        is_path = "." in path or "/" in path  # a bare word is a command or an argument
        is_ours = is_path and ".." not in path and (files.folder / path).is_file()
        return f"./{cache}/{path.removeprefix('./')}" if is_ours else word[0]

    text = _WORD.sub(moved, text)
    rest = re.sub(rf"(?:{re.escape(cache)}|LOADPLAN_CODE)\S*", "", text)
    for name in _other_copies(files, set(re.findall(r"[\w.+-]+", rest))):
        cause = f"this step may reach {name}, whose copy in the working folder is not version {files.version}'s."
        files.mistakes.add(place, f'{cause} Write "$LOADPLAN_CODE"/{name}, or run it in a folder with no checkout.')
    return text


def _other_copies(files: ProjectFiles, words: set[str]) -> Iterator[Path]:
    """Scripts that differ between the version and the working folder, among the files and folders with those names."""
    for entry in (entry for entry in files.folder.iterdir() if entry.name in words):
        for path in entry.rglob("*") if entry.is_dir() else [entry]:
            copy = files.home / (name := path.relative_to(files.folder))
            is_script = path.is_file() and (path.suffix in (".sh", ".py", ".sql") or path.stat().st_mode & 0o100)
            if is_script and copy.is_file() and copy.read_bytes() != path.read_bytes():
                yield name
