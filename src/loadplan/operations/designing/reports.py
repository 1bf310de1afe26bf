"""What designing takes and returns."""

from typing import Any, Literal

from msgspec import Struct

ScenarioType = Literal["sql", "shell", "python", "procedure", "package", "mapping", "yaml"]
Keys = list[str | int]  # the path to an element of a document, such as ["steps", 0, "timeout"]


class Edit(Struct, forbid_unknown_fields=True):
    """One change to a plan's document. Its paths are those of the document as the edits before it have left it.

    set: `value` at `path`. insert: `value` before the item at `path`; "-" for an index is the list's end.
    remove: what is at `path`. move: the item at `path`, to where an insert at `to` would go. rename: the key at `path`
    to `value`. Maps and lists that are missing on the way are made.
    """

    op: Literal["set", "insert", "remove", "move", "rename"]
    path: Keys
    value: Any = None
    to: Keys = []


class PlanEntry(Struct):
    name: str
    folder: str
    file: str
    description: str | None


class ScenarioEntry(Struct):
    name: str
    folder: str
    file: str
    type: ScenarioType  # "yaml" if the file does not say which of the three it is


class Designs(Struct):
    read_only: str | None  # why nothing can be changed here
    plans: list[PlanEntry]
    scenarios: list[ScenarioEntry]
    variables: list[str]  # those of the project, which every plan can use
    parallel_restart: str  # of parallel steps that state none


class Source(Struct):
    name: str
    file: str
    stamp: str  # of its content. A change is refused unless the file still has it.
    text: str
    document: Any  # of a plan: maps, lists, text and None. None if the text is not YAML.
    read_only: str | None


class PlanView(Struct):
    name: str
    file: str
    document: Any  # with secret values and alert URLs masked. None if the file cannot be read well enough for that.


class Merge(Struct):
    source: Source  # the file as it is now, whose stamp a save of the text needs
    diff: str  # what was done to the file meanwhile
    text: str  # with the changes of both
    conflicts: int  # places that both changed. The text has both versions there, between <<<<<<< and >>>>>>>.


class Finding(Struct, frozen=True):
    file: str
    line: int
    message: str
    path: tuple[str | int, ...] | None  # in the plan in hand: of the element, or of the step that uses that file


class Draft(Struct):
    text: str
    document: Any
    stamp: str | None  # of the file as it is, if there is one
    diff: str  # from that file
    mistakes: list[Finding]
    warnings: list[Finding]
    breaks: list[str]  # the plans that would no longer run. If there are any, a save is refused.


class Saved(Struct):
    source: Source
    diff: str


class Reference(Struct):
    plan: str
    how: Literal["includes it", "runs after it"]
    file: str
    line: int


class PlanUsage(Struct):
    references: list[Reference]
    instances: int
    live: list[int]  # its instances, and those of plans that include it
    unfinished: list[int]
    switches: list[str]  # the steps that an operator has switched on or off
