"""New projects, from the examples that ship with the package."""

from pathlib import Path

import msgspec

from loadplan.model.errors import InvalidError, RefusedError, some, unknown
from loadplan.model.schema import json_schema
from loadplan.operations.workspace import Workspace

EXAMPLES = Path(__file__).parents[1] / "examples"


def examples() -> list[str]:
    return sorted(path.parent.name for path in EXAMPLES.glob("*/loadplan.yaml"))


def init(folder: Path, example: str) -> list[str]:
    """Returns the files written. It overwrites none."""
    if example not in examples():
        raise InvalidError(unknown("example", example, examples()))
    source = EXAMPLES / example
    files = {
        str(path.relative_to(source)): path.read_bytes()
        for path in sorted(source.rglob("*"))
        if path.is_file() and path.suffix != ".pyc"
    }
    if example == "demo":
        from loadplan.examples import vault

        files |= {file: text.encode() for file, text in vault.files()}
    if taken := [file for file in files if (folder / file).exists()]:
        raise RefusedError(f"{folder} already has {some(taken)}. Nothing was written; choose an empty folder.")
    try:
        for file, content in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(content)
    except OSError as error:
        raise InvalidError(f"cannot write {error.filename}: {error.strerror}. Choose another folder.") from None
    write_schemas(Workspace(folder))
    return list(files)


def write_schemas(workspace: Workspace) -> None:
    """Where the first line of each example's YAML files points editors."""
    for kind in ("plan", "project", "scenario"):
        path = workspace.state_folder() / f"{kind}.schema.json"
        path.write_bytes(msgspec.json.format(msgspec.json.encode(json_schema(kind))))
