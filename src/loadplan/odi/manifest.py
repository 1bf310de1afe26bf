"""odi.json: what the imports so far have learnt, so that a later one can add to the project."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from loadplan.model.errors import InvalidError
from loadplan.model.values import TypeName

MANIFEST = "odi.json"
LATEST = "-1"
PARENT = "odi_parent"  # the variable that names a session to its children
Row = dict[str, str]  # an object of an export, without its null fields
Kind = Literal["plan", "scenario", "variable", "context", "agent", "connection", "schema", "path", "own"]


class Record(Struct, omit_defaults=True):
    pass


class Variable(Record):
    type: TypeName = "text"
    default: str | None = None
    keep: Literal["latest", "history"] | None = None
    secret: bool = False


class Query(Record):
    """A variable's refresh query, as ODI wrote it."""

    sql: str
    schema: str


class Scenario(Record):
    """One that is only named, by a plan or another scenario, is not `imported`."""

    name: str
    version: str
    imported: bool = False
    tasks: int = 0  # that have code
    variables: list[str] = []
    reads: list[str] = []  # variables that it may use before it has given them a value
    writes: list[str] = []
    calls: list[str] = []  # keys of scenarios
    starts: list[str] = []  # keys of those that it does not wait for
    plans: list[str] = []  # load plans that it starts and waits for
    notes: list[str] = []

    @property
    def key(self) -> str:
        return scenario_key(self.name, self.version)

    def __str__(self) -> str:
        return f"{self.name}, " + ("latest version" if self.version == LATEST else f"version {self.version}")


class Plan(Record):
    """As exported. Plans are written anew by each import, since they depend on the scenarios that are known."""

    row: Row
    steps: list[Row] = []
    variables: list[Row] = []
    step_variables: list[Row] = []
    queries: dict[str, Query] = {}
    description: str | None = None


class Schedule(Record):
    row: Row
    variables: dict[str, str | None] = {}


class Server(Record):
    """`url` is ours, or None if the JDBC URL has no counterpart."""

    dialect: str | None = None  # None if it is no database: files, XML, queues
    url: str | None = None
    jdbc: str = ""  # without its password
    has_password: bool = False
    on_connect: str | None = None
    encoding: str | None = None  # of files
    notes: list[str] = []


class Topology(Record):
    """Links are by name, or by CLASS.ID where an export gives no name."""

    contexts: dict[str, str] = {}  # codes, by name
    default_context: str = "GLOBAL"
    servers: dict[str, Server] = {}
    physical: dict[str, Row] = {}
    links: list[tuple[str, str, str]] = []  # context, logical schema, physical schema
    ids: dict[str, str] = {}


class Manifest(Record):
    names: dict[Kind, dict[str, str]] = {}  # ours, by ODI's
    plans: dict[str, Plan] = {}
    scenarios: dict[str, Scenario] = {}
    schedules: dict[str, list[Schedule]] = {}  # by a plan's name or a scenario's key
    variables: dict[str, Variable] = {}
    queries: dict[str, Query] = {}
    topology: Topology = msgspec.field(default_factory=Topology)
    agent: dict[str, str] = {}  # how delegated scenarios reach ODI
    notes: dict[str, list[str]] = {}  # by file, on plans and settings
    files: dict[str, str] = {}  # the digest of each, as it was last generated
    settings: dict[str, Any] = {}  # loadplan.yaml, as it was last generated

    def versions(self, name: str) -> list[str]:
        """Those imported, oldest first. ODI counts 001, 002, but any text can be a version."""
        found = (each.version for each in self.scenarios.values() if each.imported and each.name == name)
        return sorted(found, key=lambda version: (version.zfill(40) if version.isdecimal() else version, version))

    def version_meant(self, name: str, version: str) -> str:
        """LATEST is the newest that was imported, and stays as it is while none was."""
        return [version, *self.versions(name)][-1] if version == LATEST else version


def scenario_key(name: str, version: str) -> str:
    return f"{name}#{version}"


def read_manifest(folder: Path) -> Manifest:
    """An empty one if nothing was imported."""
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except FileNotFoundError:
        return Manifest()
    except (OSError, msgspec.DecodeError) as error:
        raise InvalidError(f"{MANIFEST} cannot be read: {error}. Restore it from version control.") from None
    _follow_renames(folder, manifest)
    return manifest


def plan_title(name: str) -> str:
    """The comment that heads a plan's file, and by which it is found under another name."""
    return f"Imported from ODI: {name}."


def _follow_renames(folder: Path, manifest: Manifest) -> None:
    plans = manifest.names.get("plan", {})
    lost = {f"# {plan_title(key)}": key for key, ours in plans.items() if not (folder / f"plans/{ours}.yaml").exists()}
    found: dict[str, list[str]] = {}
    for path in folder.glob("plans/**/*.yaml") if lost else ():
        with suppress(OSError):
            for line in lost.keys() & path.read_text("utf-8-sig", "replace").splitlines():
                found.setdefault(lost[line], []).append(path.relative_to(folder / "plans").with_suffix("").as_posix())
    for key, [name, *copies] in found.items():
        if not copies and name not in plans.values():
            old, new, plans[key] = f"plans/{plans[key]}.yaml", f"plans/{name}.yaml", name
            manifest.files[new], manifest.notes[new] = manifest.files.pop(old, ""), manifest.notes.pop(old, [])
