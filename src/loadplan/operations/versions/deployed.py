"""Finds a stored version, and gives it to the compiler as a project's files."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from loadplan.model.errors import InvalidError, RefusedError, some
from loadplan.model.project import PROJECT_FILE, ProjectFiles
from loadplan.model.version_cache import VersionCache
from loadplan.repository.store import RepositoryError
from loadplan.repository.versions import Version, Versions

if TYPE_CHECKING:
    from loadplan.operations.versions.bundles import Bundle
    from loadplan.operations.workspace import Workspace


def deployed_project(workspace: "Workspace") -> str | None:
    """The project that is meant where there is no checkout. None if the repository holds no version."""
    projects, name = Versions(workspace.repository.store).projects(), workspace.name
    if name and name not in projects:
        known = f", or one of: {some(projects, 20)}" if projects else ""
        raise InvalidError(
            f"there is no folder {name}, nor a deployed project of that name. "
            f"Name the folder that holds loadplan.yaml{known}."
        )
    if not name and len(projects) > 1:
        raise InvalidError(f"the repository has several projects: {some(projects, 20)}. Choose with --project NAME.")
    return name or next(iter(projects), None)


def find_version(workspace: "Workspace", number: int | None) -> Version:
    """That one, or the current."""
    versions = Versions(workspace.repository.store).of(workspace.project)
    for version in versions:
        if version.is_current if number is None else version.number == number:
            return version
    mend = f"Its latest is {versions[-1].number}." if versions else "Store one with 'loadplan deploy' or 'import'."
    raise InvalidError(f"{workspace.project} has no version{'' if number is None else f' {number}'}. {mend}")


def stored_bundle(workspace: "Workspace", version: Version) -> "Bundle":
    from loadplan.operations.versions.bundles import open_bundle

    return open_bundle(Versions(workspace.repository.store).bundle(version), f"version {version.number}")


def version_files(workspace: "Workspace", number: int | None) -> ProjectFiles:
    version = find_version(workspace, number)
    return _unpacked(workspace, version, stored_bundle(workspace, version))


def _unpacked(workspace: "Workspace", version: Version, bundle: "Bundle") -> ProjectFiles:
    folder, home = workspace.state_folder() / "versions" / version.digest[:24], workspace.folder
    in_checkout = (home / PROJECT_FILE).exists()
    cache = VersionCache(
        version.number, bundle.files, folder, home, stored_at=version.stored_at, in_checkout=in_checkout
    )
    try:
        if not folder.is_dir():
            _unpack(bundle, folder)
        cache.restore()
    except OSError as error:
        raise RepositoryError(f"cannot unpack the version into {folder}: {error.strerror}") from None
    files = ProjectFiles(folder, home, workspace.version_files)
    files.name, files.version, files.pins, files.cache = version.project, version.number, version.pins, cache
    return files


def _unpack(bundle: "Bundle", folder: Path) -> None:
    """The folder appears whole or not at all."""
    folder.parent.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        bundle.write_into(draft := Path(scratch, "draft"))
        with suppress(OSError):  # another process may be faster
            draft.rename(folder)


def current_if_unedited(workspace: "Workspace", *, for_agents: bool = False) -> ProjectFiles:
    """For a checkout whose own files cannot run. Edits are refused, since they would silently not run."""
    versions, checkout = Versions(workspace.repository.store), workspace.checkout
    is_overridden, mend = versions.overrides_checkout(workspace.project), "Type 'loadplan deploy'"
    if workspace.repository.is_execution():
        refusal = "this is an execution repository, which runs only imported versions"
        mend = "Use 'loadplan export', then 'import'"
    elif for_agents:
        refusal = "agents run only stored versions"
    else:
        refusal = "since a rollback or an import, only the current version runs"
    if not (stored := versions.of(workspace.project)):
        raise RefusedError(f"{refusal}, and {workspace.project} has none. {mend}.")
    version = find_version(workspace, None)
    bundle = stored_bundle(workspace, version)
    # The files of the version that a rollback has set aside are no edits.
    others = (stored_bundle(workspace, each) for each in reversed(stored) if is_overridden and each != version)
    if (edited := _edits(bundle, checkout)) and all(_edits(other, checkout) for other in others):
        raise RefusedError(
            f"{refusal}, and the files here differ from version {version.number}: {some(edited)}. "
            f"{mend}, or add --version {version.number} to run that."
        )
    return _unpacked(workspace, version, bundle)


def _edits(bundle: "Bundle", checkout: ProjectFiles) -> list[str]:
    added = {*checkout.plan_files.values(), *checkout.scenarios.files.values()} - bundle.files.keys()
    return sorted([*added, *(name for name, file in bundle.files.items() if not file.is_at(checkout.folder / name))])
