"""A version's code lies in a cache, while its steps work in the folder that has the data. This joins the two."""

import os
import re

from loadplan.model.project import ProjectFiles

_PATH = re.compile(r"(>\s*[\"']?)?(?<![\w./${}~:@+-])([\w.][\w./+-]*)")


def shell_text(text: str, files: ProjectFiles) -> str:
    """Words that name a file of the version lead to it, so that `./export.sh` runs that version's script.

    The new path is relative too and has no special character, so it needs no quoting.
    """
    cache = os.path.relpath(files.folder, files.home)

    def moved(word: re.Match[str]) -> str:
        name = word[2].removeprefix("./")
        is_path = "." in word[2] or "/" in word[2]  # a bare word is a command or an argument
        is_ours = is_path and not word[1] and ".." not in name and os.path.isfile(files.folder / name)  # noqa: PTH113
        return f"./{cache}/{name}" if is_ours else word[0]

    return _PATH.sub(moved, text)
