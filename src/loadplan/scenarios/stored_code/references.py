"""Which of a version's files a shell step may use by a relative path. Too many cost only a copy each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePosixPath
from posixpath import dirname, normpath

from loadplan.model.project import PROJECT_FILE
from loadplan.model.version_cache import VersionCache

_NO_REFERENCE = re.compile(r"(?m)^\s*#.*|LOADPLAN_CODE\S*")
_WORD = re.compile(r"(?P<variable>\$\w+)?(?P<path>[\w.+*?/-]*)")
_OVERWRITTEN = re.compile(r"""(?<!>)>\s*["']?([\w.+/-]+)""")
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")


def is_script(cache: VersionCache, name: str) -> bool:
    return name.endswith((".sh", ".py", ".sql")) or cache.files[name].executable


def referenced(cache: VersionCache, text: str) -> list[str]:
    """Those that the text names, and those that the scripts among them name in turn."""
    index = _index(cache)
    stack = list(found := index.named_by(text, None))
    while stack:
        if is_script(cache, name := stack.pop()):
            new = index.named_by(cache.files[name].content.decode(errors="replace"), dirname(name)) - found
            found |= new
            stack += new
    return sorted(found)


class _Index:
    def __init__(self, cache: VersionCache) -> None:
        self._cache = cache
        # With these in it, the working folder would be taken for a checkout.
        self._names = {name for name in cache.files if name != PROJECT_FILE and not name.startswith("plans/")}
        self._below: defaultdict[str, list[str]] = defaultdict(list)
        for name in self._names:
            for folder in PurePosixPath(name).parents[:-1]:
                self._below[str(folder)].append(name)

    def named_by(self, text: str, own_folder: str | None) -> set[str]:
        """`own_folder` is that of a script that the step calls, which may also find files beside itself."""
        text, found = _NO_REFERENCE.sub("", text), set[str]()
        words = {*_WORD.findall(text), *(("", quoted) for quoted in _QUOTED.findall(text))}
        for variable, word in words:
            if word and not variable and not word.startswith("/"):
                found.update(self._meant_by(word, normpath(word)))
            if word and own_folder is not None:
                found.update(self._meant_by(word, normpath(f"./{own_folder}/{word}")))
        return found - set(map(normpath, _OVERWRITTEN.findall(text)))

    def _meant_by(self, word: str, path: str) -> Iterator[str]:
        is_path = "/" in word or "." in word
        if path in self._names:
            yield path
        elif is_path and ("*" in word or "?" in word):
            candidates = self._below.get(dirname(path), self._names)
            yield from (name for name in candidates if name.count("/") == path.count("/") and fnmatchcase(name, path))
        elif path in self._below:
            yield from (name for name in self._below[path] if is_path or is_script(self._cache, name))
        elif (module := f"{path.replace('.', '/').replace('//', '/')}.py") in self._names:
            packages = (f"{package}/__init__.py" for package in PurePosixPath(module).parents[:-1])
            yield from (module, *filter(self._names.__contains__, packages))


_index = lru_cache(maxsize=8)(_Index)
