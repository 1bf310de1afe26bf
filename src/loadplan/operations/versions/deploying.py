"""Export, import, deploy, compare and roll back. Each change is audited."""

from datetime import UTC, datetime
from difflib import unified_diff
from pathlib import Path

from loadplan.model.errors import InvalidError, RefusedError
from loadplan.model.version_cache import File
from loadplan.operations.reports import BundleReport, Deployment, FileChange, RepositoryKind, VersionReport
from loadplan.operations.versions.bundles import Bundle, open_bundle, read_bundle, write_bundle
from loadplan.operations.versions.deployed import find_version, stored_bundle
from loadplan.operations.workspace import Workspace
from loadplan.repository.versions import Versions


def export(workspace: Workspace, file: Path, version: int | None) -> BundleReport:
    if version is None and workspace.is_checkout:
        bundle = _from_checkout(workspace)
    else:
        bundle = stored_bundle(workspace, find_version(workspace, version))
    if file.resolve() in {workspace.folder / name for name in bundle.files}:
        raise InvalidError(f"{file} is one of the project's own files. Choose another name, such as release.zip.")
    write_bundle(file, bundle.pack())
    return _described(bundle, file)


def deploy(workspace: Workspace) -> Deployment:
    _refuse_if_execution(workspace)
    return _store(workspace, _from_checkout(workspace), "deploy")


def import_bundle(workspace: Workspace, file: Path) -> Deployment:
    from loadplan.operations.versions.bundling import verify

    bundle = open_bundle(read_bundle(file), str(file))
    meant = workspace.name or (workspace.checkout.spec.name if workspace.is_checkout else None)
    if meant not in (None, bundle.project):
        raise InvalidError(
            f"{file} holds the project '{bundle.project}', not '{meant}'. Import it from another folder."
        )
    workspace.project = bundle.project
    verify(workspace, bundle, _pins_here(workspace, bundle))
    return _store(workspace, bundle, "import")


def _from_checkout(workspace: Workspace) -> Bundle:
    from loadplan.operations.versions.bundling import gather, verify

    # Read back, so that what is made here is held to the rules that `import` has.
    bundle = open_bundle(gather(workspace).pack(), "this project")
    verify(workspace, bundle, {number: number for number in bundle.pins})
    return bundle


def _pins_here(workspace: Workspace, bundle: Bundle) -> dict[int, int]:
    numbers = {each.digest: each.number for each in Versions(workspace.repository.store).of(bundle.project)}
    for number, digest in bundle.pins.items():
        if digest not in numbers:
            raise RefusedError(
                f"a step pins version {number} of the repository that the bundle came from, and this one lacks it. "
                f"There, type 'loadplan export FILE --version {number}', and import that first."
            )
    return {number: numbers[digest] for number, digest in bundle.pins.items()}


def _refuse_if_execution(workspace: Workspace) -> None:
    if workspace.repository.is_execution():
        raise RefusedError("this is an execution repository, which takes versions only by 'loadplan import FILE'.")


def _store(workspace: Workspace, bundle: Bundle, action: str) -> Deployment:
    repository, digest, packed = workspace.writable_repository(), bundle.digest(), bundle.pack()
    versions = Versions(repository.store)
    with repository.transaction():
        if action == "deploy":
            _refuse_if_execution(workspace)
        stored = versions.of(bundle.project)
        previous = next((each.number for each in stored if each.is_current), None)
        same = next((each.number for each in stored if each.digest == digest), None)
        number = same or versions.add(bundle.project, digest, _pins_here(workspace, bundle), packed, workspace.actor)
        # An import into a checkout would otherwise change nothing that runs there.
        overrides = action == "import" and (workspace.is_checkout or versions.overrides_checkout(bundle.project))
        _make_current(workspace, number, previous, action, overrides)
    return Deployment(bundle.project, number, digest, same is None, previous)


def rollback(workspace: Workspace, number: int) -> Deployment:
    version = find_version(workspace, number)
    with workspace.repository.transaction():
        previous = find_version(workspace, None).number
        _make_current(workspace, number, previous, "rollback", overrides_checkout=True)
    return Deployment(version.project, number, version.digest, False, previous)


def _make_current(
    workspace: Workspace, number: int, previous: int | None, action: str, overrides_checkout: bool
) -> None:
    versions, project = Versions(workspace.repository.store), workspace.project
    if (number, overrides_checkout) != (previous, versions.overrides_checkout(project)):
        versions.make_current(project, number, overrides_checkout)
        workspace.repository.audit(workspace.actor, action, project, None, None, version=number)


def listing(workspace: Workspace) -> list[VersionReport]:
    runs_versions = workspace.runs_only_versions
    return [
        VersionReport(
            v.project,
            v.number,
            v.is_current,
            v.digest,
            v.stored_by,
            datetime.fromtimestamp(v.stored_at, UTC),
            runs_here=v.is_current and runs_versions,
        )
        for v in Versions(workspace.repository.store).of(workspace.project)
    ]


def compare(workspace: Workspace, first: int, second: int) -> list[FileChange]:
    old, new = (stored_bundle(workspace, find_version(workspace, number)).files for number in (first, second))
    return [
        FileChange(
            name,
            "added" if name not in old else "removed" if name not in new else "changed",
            _diff(old.get(name), new.get(name), f"{first}/{name}", f"{second}/{name}"),
        )
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def _diff(old: File | None, new: File | None, old_name: str, new_name: str) -> str:
    lines = []
    if old and new and old.executable != new.executable:
        lines.append("now executable" if new.executable else "no longer executable")
    try:
        before, after = (file.content.decode().splitlines() if file else [] for file in (old, new))
        lines += unified_diff(before, after, old_name, new_name, lineterm="")
    except UnicodeDecodeError:
        lines.append("it is not text")
    return "\n".join(lines)


def unpack(workspace: Workspace, source: int | Path, folder: Path) -> BundleReport:
    if isinstance(source, int):
        bundle = stored_bundle(workspace, find_version(workspace, source))
    else:
        bundle = open_bundle(read_bundle(source), str(source))
    try:
        if folder.exists() and any(folder.iterdir()):
            raise RefusedError(f"{folder} is not empty. Nothing was written; choose an empty or a new folder.")
        bundle.write_into(folder)
    except OSError as error:
        raise InvalidError(f"cannot write {error.filename}: {error.strerror}. Choose another folder.") from None
    return _described(bundle, folder)


def _described(bundle: Bundle, path: Path) -> BundleReport:
    return BundleReport(bundle.project, str(path), bundle.digest(), sorted(bundle.files))


def repository_kind(workspace: Workspace, kind: RepositoryKind | None) -> RepositoryKind:
    if kind not in (None, "development", "execution"):
        raise InvalidError(f"a repository is for development or execution, not '{kind}'.")
    if kind:
        repository = workspace.writable_repository()
        with repository.transaction():
            if repository.is_execution() != (kind == "execution"):
                repository.set_kind(kind)
                repository.audit(workspace.actor, f"repository {kind}", None, None, None)
    return "execution" if workspace.repository.is_execution() else "development"
