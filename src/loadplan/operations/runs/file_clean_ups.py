"""Shell and Python steps that move or remove the files which an earlier step has loaded."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from os.path import relpath
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from loadplan.compiler.lineage.declarations import is_among
from loadplan.compiler.lineage.file_patterns import is_pattern, overlap
from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.review import lines_to_steps, relative_order
from loadplan.compiler.lineage.string_literals import COMPUTED
from loadplan.model.tree import Step
from loadplan.operations.runs.process_words import Code, code_of
from loadplan.scenarios.program import Program

_REMOVAL = re.compile(r"\b(?:mv|rm|move|rename|unlink|remove|rmtree)\b")
_BY_AGE = re.compile(r"\s-[acm](?:time|min)\s+\+")
_COMMAND = re.compile(r"(?m)(?:^|[;|(`]|(?<!>)&)[ \t]*([^\s#;&|(`]+)")
_KEEPS_FILES = re.compile(r"\[|cat|cp|cut|du|echo|grep|head|ls|mkdir|printf|set|sort|tail|test|touch|wc|\w+sum")


class Leaf(NamedTuple):
    step: Step
    program: Program | None
    footprint: Footprint
    ignored: list[str]
    values: Mapping[str, str]  # those that are known before it runs


def removed_files(root: Step, leaves: Sequence[Leaf]) -> dict[str, dict[Key, str]]:
    """By step: the files as their loaders name them, each with the path that it clears. `leaves` are in run order."""
    readers: dict[Key, list[int]] = {}
    for at, (step, _, footprint, _, _) in enumerate(leaves):
        for file in (key for key in footprint.sources() if _is_local_file(key)):
            if footprint.roles() or (footprint.unseen and step.writes is None):
                readers.setdefault(file, []).append(at)
    lines = dict(lines_to_steps(root)) if readers else {}
    found: dict[str, dict[Key, str]] = {}
    for at, leaf in enumerate(leaves if readers else ()):
        step = leaf.step
        parts = leaf.program.walk() if leaf.program and step.readers != "after" else ()
        processes = [part for part in parts if part.language in ("shell", "python")]
        if not processes or any(_BY_AGE.search(part.text) for part in processes):
            continue
        unseen = [(code, each.root) for each in processes for code in _unseen_code(leaf, each)]
        texts = [*(part.text for part in processes), *(code.text for code, _ in unseen)]
        words = {_as_path(text, root) for code, root in unseen for text in code.words(leaf.values)}
        files = [file for file in readers if not is_among(file, leaf.ignored)]
        paths = dict(_paths(leaf, words, files))
        if any(readers[file][-1] > at for file in paths) and not any(map(_REMOVAL.search, texts)):
            continue  # it fetches a later loader's files
        for file, path in paths.items():
            earlier = (lines[leaves[each].step.name] for each in readers[file] if each < at)
            if any(relative_order(line, lines[step.name]) != "beside" for line in earlier):
                found.setdefault(step.name, {})[file] = path
    return found


def with_removals(footprint: Footprint, removed: Mapping[Key, str]) -> Footprint:
    """A header's `writes` does not say how, so lineage has taken those files for filled ones."""
    if not removed:
        return footprint
    verbs = dict(footprint.verbs)
    for key in filter(_is_local_file, footprint.declared_writes):
        if any(overlap(file.name, key.name) for file in removed):
            verbs[key] = [verb for verb in verbs.get(key, ()) if verb == "read"]
    for file, path in removed.items():
        takes_all = path == file.name or fnmatchcase(file.name, path) or fnmatchcase(file.name, f"{path}/*")
        verbs[file] = [*verbs.get(file, ()), "empty" if takes_all else "delete"]
    return replace(footprint, verbs=verbs)


def _is_local_file(key: Key) -> bool:
    return not key.database and "://" not in key.name


def _paths(leaf: Leaf, words: set[str], files: list[Key]) -> Iterator[tuple[Key, str]]:
    """Those of the files that it declares as written, or that its undeclared code names."""
    declared = [key.name for key in leaf.footprint.declared_writes if _is_local_file(key)]
    for file in files:
        paths = {path for path in declared if overlap(file.name, path)}
        for word in words:
            if _names(word.replace(COMPUTED, "*"), file.name):
                # A computed name is taken to be the one that the loader computes.
                paths.add(file.name if COMPUTED in word else word)
        if paths:
            yield file, paths.pop() if len(paths) == 1 else file.name


def _unseen_code(leaf: Leaf, process: Program) -> list[Code]:
    """That which may move new files, unless a header names them."""
    if leaf.step.writes is not None or process.declares:
        return []
    found = code_of(process, leaf.values)
    return [] if _keeps_files(found[0]) else [c for c in found if not (_keeps_files(c) or _BY_AGE.search(c.text))]


def _keeps_files(code: Code) -> bool:
    return code.is_shell and all(map(_KEEPS_FILES.fullmatch, _COMMAND.findall(code.text)))


def _as_path(text: str, folder: str) -> str:
    return relpath(text, folder) if text.startswith("/") else str(PurePosixPath(text.removeprefix(f"{COMPUTED}/")))


def _names(path: str, file: str) -> bool:
    """Whether the path is the file's folder, or may match the file."""
    ours, theirs = PurePosixPath(path).parts, PurePosixPath(file).parts
    folders = next((at for at, part in enumerate(theirs) if is_pattern(part)), len(theirs) - 1)
    if not ours or ours[0] == "*" or len(ours) < (folders or len(theirs)):
        return False
    return overlap(file, path) if "**" in theirs else all(map(overlap, theirs, ours))
