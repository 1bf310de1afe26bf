"""Puts generated files into a project, without ever losing what a person has written."""

import io
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from loadplan.model.errors import InvalidError
from loadplan.model.project import LANGUAGES, PROJECT_FILE
from loadplan.odi.importing.exports import Spool
from loadplan.odi.importing.rendering import Document, render, without_comments
from loadplan.odi.manifest import MANIFEST, Manifest

NEW = ".new"  # ends the name of what could not replace an edited file
PARKED = ".delegated"  # ends the name of a delegated scenario's translation
BY_HAND = [ending for ending in LANGUAGES if ending != ".yaml"]  # endings of a scenario that is no translation


class Changes(Struct):
    written: list[str] = []
    removed: list[str] = []
    kept: list[str] = []  # edited files; what would have replaced each is beside it


class Writer:
    """Nothing is written before `commit`, so a refusal leaves the project as it was."""

    def __init__(self, folder: Path, manifest: Manifest, spool: Spool) -> None:
        self.folder, self.manifest, self._spool = folder, manifest, spool
        self._staged: dict[str, int | None] = {}
        self._merged: str | None = None
        self._changes = Changes()

    def add(self, file: str, text: str | None) -> None:
        """None removes it, unless it was edited."""
        if not (self.folder / file).resolve().is_relative_to(self.folder):
            raise InvalidError(f"{file} would be written outside the project, through a link. Remove the link.")
        self._staged[file] = None if text is None else self._spool.put({"text": text})

    def was_deleted(self, file: str) -> bool:
        return file in self.manifest.files and not (self.folder / file).exists()

    def add_settings(self, document: Document) -> None:
        """Everyone edits loadplan.yaml, so it is merged key by key."""
        before, self.manifest.settings = self.manifest.settings, without_comments(document)
        if self._is_untouched(PROJECT_FILE):
            self.add(PROJECT_FILE, render(document))
        elif before != self.manifest.settings:
            self._merged, has_conflict = _merged(self.folder / PROJECT_FILE, before, self.manifest.settings)
            if has_conflict:
                self.add(PROJECT_FILE, render(document))

    def commit(self) -> Changes:
        try:
            for file, at in self._staged.items():
                self._remove(file) if at is None else self._write(file, self._spool.get(at)["text"])
            if self._merged is not None:
                _replace(self.folder / PROJECT_FILE, self._merged)
                self._changes.written.append(PROJECT_FILE)
            _replace(
                self.folder / MANIFEST,
                msgspec.json.format(msgspec.json.encode(self.manifest), indent=1).decode() + "\n",
            )
        except OSError as error:
            raise InvalidError(
                f"cannot write {error.filename}: {error.strerror}. Mend that, and import again."
            ) from None
        return self._changes

    def _is_untouched(self, file: str) -> bool:
        path = self.folder / file
        if file.startswith("scenarios/") and file.endswith(".yaml") and not path.exists():
            return not any(path.with_suffix(ending).exists() for ending in BY_HAND)
        if not path.exists() or not (text := _read(path)).strip():
            return True
        return _digest(text) == self.manifest.files.get(file.removesuffix(PARKED))

    def _write(self, file: str, text: str) -> None:
        path, key = self.folder / file, file.removesuffix(PARKED)
        if not path.exists() or _read(path) != text:
            if self._is_untouched(file):
                _replace(path, text)
                self._changes.written.append(file)
            elif _digest(text) != self.manifest.files.get(key):
                _replace(self.folder / f"{file}{NEW}", text)
                self._changes.kept.append(file)
        self.manifest.files[key] = _digest(text)

    def _remove(self, file: str) -> None:
        if (self.folder / file).exists() and file in self.manifest.files and self._is_untouched(file):
            (self.folder / file).unlink()
            self._changes.removed.append(file)
        self.manifest.files.pop(file, None)


def _read(path: Path) -> str:
    """Whatever line ends a checkout has given it."""
    return path.read_text("utf-8", "replace")


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:20]


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    draft.write_text(text, "utf-8")
    draft.replace(path)


def _merged(path: Path, before: Document, after: Document) -> tuple[str, bool]:
    """The file with what has changed from `before` to `after`, and whether an edit stood in the way of some."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    try:
        document = yaml.load(text := _read(path))
    except YAMLError:
        document = ""
    if not isinstance(document, dict | None):
        raise InvalidError(f"{PROJECT_FILE} cannot be read, so nothing can be added to it. See 'loadplan check'.")
    is_blank, document = document is None, document or {}
    has_conflict = _merge(document, before, after)
    yaml.dump(document, stream := io.StringIO())
    return f"{text.rstrip()}\n" * is_blank + stream.getvalue(), has_conflict


def _merge(own: dict[str, Any], before: Document, after: Document, depth: int = 0) -> bool:
    has_conflict = False
    for key in {**before, **after}:
        old, new, edited = before.get(key), after.get(key), own.get(key)
        if old == new or edited == new:
            continue
        if edited == old and new is None:
            del own[key]
        elif edited == old:
            own[key] = new
        elif isinstance(edited, list) and isinstance(new, list) and not depth:
            edited += [each for each in new if each not in edited]
        elif isinstance(edited, dict) and isinstance(new, dict) and "url" not in new and isinstance(old, dict | None):
            has_conflict |= _merge(edited, old or {}, new, depth + 1)
        else:
            has_conflict = True
    return has_conflict
