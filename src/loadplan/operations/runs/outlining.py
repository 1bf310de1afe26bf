"""Records an instance for the views that bear ODI's names, however it was started."""

from pathlib import Path

import msgspec
from msgspec import Struct

from loadplan.operations.runs.launch import Launch
from loadplan.operations.workspace import Workspace
from loadplan.repository.outlines import Aliases, Outlines


class _Topology(Struct):
    default_context: str = "GLOBAL"


class _Imported(Struct):
    """As much of odi.json as gives names. All of it is in odi/manifest.py."""

    names: dict[str, dict[str, str]] = {}
    topology: _Topology = msgspec.field(default_factory=_Topology)


def outline(workspace: Workspace, launch: Launch) -> None:
    outlines = Outlines(workspace.repository.store, workspace.project)
    outlines.record(launch.instance, launch.engine.tree, _aliases(workspace.files.folder))


def _aliases(folder: Path) -> Aliases:
    try:
        imported = msgspec.json.decode((folder / "odi.json").read_bytes(), type=_Imported)
    except (OSError, msgspec.DecodeError):  # no load fails for the sake of a name
        imported = _Imported()

    def theirs(kind: str) -> dict[str, str]:
        return {ours: name for name, ours in imported.names.get(kind, {}).items()}

    return Aliases(
        theirs("plan"),
        {ours: key.rpartition("#")[::2] for ours, key in theirs("scenario").items()},
        {None: imported.topology.default_context} | theirs("context"),
        theirs("variable"),
    )
