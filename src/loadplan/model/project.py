"""A project's files: loadplan.yaml, plans and scenarios. Each is read once, when first needed."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from loadplan.model.decoding import S, decode, keys_of
from loadplan.model.documents import Node, read_text
from loadplan.model.errors import InvalidError, Mistakes, Place, closest
from loadplan.model.specs import PlanSpec, ProjectSpec, ScriptHeader
from loadplan.model.version_cache import VersionCache

if TYPE_CHECKING:
    from loadplan.model.mappings import MappingSpec

PROJECT_FILE = "loadplan.yaml"
STATE_FOLDER = ".loadplan"
PLAN_ENDINGS = (".yaml", ".yml")
Language = Literal["sql", "shell", "python", "yaml"]
LANGUAGES: dict[str, Language] = {".sql": "sql", ".sh": "shell", ".py": "python", ".yaml": "yaml", ".yml": "yaml"}

_SQL_COMMENTS = re.compile(r"(?:\s+|--.*|/\*(?s:.*?)\*/)*+")
_HASH_COMMENTS = re.compile(r"(?:\s+|#.*|\"\"\"(?s:.*?)\"\"\"|'''(?s:.*?)''')*+")
_HEADER = re.compile(
    r"^[ \t]*+(?P<mark>--+|#+|/?\*+|\"\"\")?[ \t]*+loadplan[ \t]*+(?::|(?=\{))(?P<text>.*?)(?:(?:\*/|\"\"\")[ \t]*)?$",
    re.IGNORECASE | re.MULTILINE,
)
_IS_SCENARIO = re.compile(r"^[^\w\n]*+(?:procedure|package|mapping)\W*:", re.MULTILINE)
NO_HEADER = ScriptHeader()


class Scenario(Struct, frozen=True):
    name: str
    language: Language
    file: str
    text: str
    header: ScriptHeader
    mapping: "MappingSpec | None" = None  # of a SQL script whose header makes its query a mapping's source


def find_project(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if (folder / PROJECT_FILE).is_file()), None)


class ProjectFiles:
    def __init__(
        self, folder: Path, home: Path | None = None, stored: "Callable[[int], ProjectFiles] | None" = None
    ) -> None:
        """`folder` has the code. Data and file databases are in `home`, which differs for a stored version."""
        self.folder, self.home, self._stored = folder, home or folder, stored
        self.version: int | None = None
        self.cache: VersionCache | None = None  # of a stored version
        self.pins: dict[int, int] | None = None  # from numbers as its plans state them to the repository's
        self.pinned: dict[int, ProjectFiles] = {}
        self.mistakes = Mistakes()
        path = folder / PROJECT_FILE
        if not path.exists() and (folder / "loadplan.yml").exists():
            raise InvalidError(f"loadplan.yml is not read. Rename it to {PROJECT_FILE}.")
        self.spec = self._read_yaml(path, ProjectSpec) if path.exists() else ProjectSpec()
        self.name = self.spec.name or folder.name
        self._plans: dict[str, PlanSpec] = {}

    def again(self) -> "ProjectFiles":
        """The same files, with mistakes of their own."""
        files = ProjectFiles(self.folder, self.home, self._stored)
        files.name, files.version, files.pins, files.cache = self.name, self.version, self.pins, self.cache
        if self.version:
            files.spec = self.spec
        return files

    def at_version(self, number: int) -> "ProjectFiles":
        """That version's plans and code, with this project's connections and variables. Raises InvalidError."""
        if number not in self.pinned:
            assert self._stored
            files = self.pinned[number] = self._stored(number)
            files.spec, files.mistakes = replace(self.spec, scenarios=files.spec.scenarios), self.mistakes
        return self.pinned[number]

    @cached_property
    def plan_files(self) -> dict[str, str]:
        return self.list_files([self.folder / "plans"], PLAN_ENDINGS)

    def plan(self, name: str) -> PlanSpec:
        if name not in self._plans:
            plan = self._plans[name] = self._read_yaml(self.folder / self.plan_files[name], PlanSpec)
            if not plan.node("steps") and not plan.flawed:  # an emptied file must not report success every night
                self.mistakes.add(plan.place(), "the plan has no steps. Add 'steps:' with a list below it.")
        return self._plans[name]

    def forget_plans(self) -> None:
        self._plans.clear()

    @cached_property
    def scenarios(self) -> "Catalog":
        folders = [self.folder / folder for folder in self.spec.scenarios]
        for index, folder in enumerate(folders):
            # A bundle holds no empty folder.
            if self.spec.node("scenarios") and self.folder == self.home and not folder.is_dir():
                self.mistakes.add(self.spec.place("scenarios", index), f"there is no folder {self.shown(folder)}.")
        return Catalog(self, folders)

    def shown(self, path: Path | str) -> str:
        """A path as messages show it: from the project's folder."""
        return os.path.relpath(path, self.folder)

    def list_files(self, folders: list[Path], endings: tuple[str, ...]) -> dict[str, str]:
        """Files by name, in alphabetical order. A name is the path inside its folder, without the ending."""
        found: dict[str, str] = {}
        for top in folders:
            seen = set()
            for folder, subfolders, files in os.walk(top, followlinks=True):
                real = os.path.realpath(folder)
                subfolders[:] = [] if real in seen else sorted(n for n in subfolders if not n.startswith((".", "__")))
                seen.add(real)
                inside, shown = os.path.relpath(folder, top), self.shown(folder)
                for file in sorted(files):
                    stem, dot, ending = file.rpartition(".")
                    if dot + ending.lower() not in endings or file.startswith((".", "__")):
                        continue
                    name, path = f"{inside}/{stem}".removeprefix("./"), f"{shown}/{file}".removeprefix("./")
                    if found.setdefault(name, path) != path:
                        self.mistakes.add(Place(path), f"'{name}' is also the name of {found[name]}. Rename one.")
        return dict(sorted(found.items()))

    def _read_yaml(self, path: Path, spec: type[S]) -> S:
        from loadplan.model.composing import parse_yaml

        file = self.shown(path)
        text = read_text(path, file, self.mistakes)
        node = None if text is None else parse_yaml(text, Place(file), self.mistakes)
        return decode(node, spec, file, self.mistakes)


class Catalog:
    """The scenarios in some folders."""

    def __init__(self, project: ProjectFiles, folders: list[Path], *, only_scenarios: bool = True) -> None:
        """A folder that is not the project's own may also hold YAML that is none of our business."""
        self.folders = folders
        self.files = project.list_files(folders, tuple(LANGUAGES))
        for name, file in list(self.files.items()) if not only_scenarios else ():
            is_yaml = file.lower().endswith((".yaml", ".yml"))
            if is_yaml and not _IS_SCENARIO.search(read_text(project.folder / file, file, Mistakes()) or ""):
                del self.files[name]
        self._project = project
        self._read: dict[str, Scenario] = {}

    def __getitem__(self, name: str) -> Scenario:
        if name not in self._read:
            file, mistakes = self.files[name], self._project.mistakes
            language = LANGUAGES[file[file.rindex(".") :].lower()]
            text = read_text(self._project.folder / file, file, mistakes) or ""
            self._read[name] = Scenario(name, language, file, text, *_read_header(text, language, file, mistakes))
        return self._read[name]


def _read_scenario(text: str, file: str, mistakes: Mistakes) -> ScriptHeader:
    from loadplan.model.composing import parse_yaml
    from loadplan.model.scenarios import ScenarioSpec

    if comment := re.search(r"(?m)^#\s*loadplan\s*:", text):
        place = Place(file, text.count("\n", 0, comment.start()) + 1)
        mistakes.add(place, "a .yaml scenario has no header comment. Write its properties as keys of the file.")
    return decode(parse_yaml(text, Place(file), mistakes), ScenarioSpec, file, mistakes)


def mapping_in_header(sql: str, file: str) -> "MappingSpec | None":
    """For SQL that is not read as a scenario."""
    return _read_header(sql, "sql", file, Mistakes())[1]


def _read_header(
    text: str, language: Language, file: str, mistakes: Mistakes
) -> "tuple[ScriptHeader, MappingSpec | None]":
    if language == "yaml":
        return _read_scenario(text, file, mistakes), None
    entries = _header_entries(text, language, file, mistakes)
    mapping = _take_mapping(entries, file, mistakes) if language == "sql" else None
    return decode(Node(1, entries), ScriptHeader, file, mistakes) if entries else NO_HEADER, mapping


def _take_mapping(entries: dict[str, Node], file: str, mistakes: Mistakes) -> "MappingSpec | None":
    """Removes a mapping's keys from the entries, also misspelled ones, so that the error suggests the right key."""
    header_keys = keys_of(ScriptHeader)
    if not (others := [key for key in entries if key not in header_keys]):
        return None
    from loadplan.model.mappings import MappingSpec

    mapping_keys = keys_of(MappingSpec)
    taken = {key: entries.pop(key) for key in others if closest(key, [*header_keys, *mapping_keys]) in mapping_keys}
    if not taken:
        return None
    return decode(Node(min(node.line for node in taken.values()), taken), MappingSpec, file, mistakes)


def _header_entries(text: str, language: Language, file: str, mistakes: Mistakes) -> dict[str, Node]:
    """Several header lines add up."""
    if "loadplan" not in text.lower():
        return {}
    from loadplan.model.composing import parse_yaml

    comments = (_SQL_COMMENTS if language == "sql" else _HASH_COMMENTS).match(text)
    entries: dict[str, Node] = {}
    line, counted = 1, 0
    for match in _HEADER.finditer(text):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        place, stated = Place(file, line), match["text"].strip()
        is_late = comments is not None and match.start("text") > comments.end()
        if (is_late or not match["mark"]) and not re.match(r"\{|\w+: ", stated):
            continue  # prose
        if is_late:
            if match["mark"]:
                mark = "--" if language == "sql" else "#"
                mistakes.add(place, f"a header is a '{mark} loadplan:' comment above the first statement. Move it up.")
        elif not stated or (stated[0] == "{" and "}" not in stated):
            mistakes.add(place, "a header is one line, as 'loadplan: {connection: crm}'. Several such lines add up.")
        elif (node := parse_yaml(stated, place, mistakes)) and isinstance(node.value, dict):
            for key in entries.keys() & node.value.keys():
                mistakes.add(place, f"'{key}' is repeated in the header. Keep one.")
            entries |= node.value
        else:
            decode(node, ScriptHeader, file, mistakes)  # which says what is wrong with it
    return entries
