"""What one operation works with: the project's files as they are now, and its repository."""

import os
import pwd
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from loadplan.model.errors import InvalidError, LoadplanError, Mistakes, Place, unknown
from loadplan.model.project import PROJECT_FILE, STATE_FOLDER, ProjectFiles
from loadplan.model.secrets import Secrets
from loadplan.model.specs import ConnectionSpec
from loadplan.model.topology import Connection, expand_env, parse_connection
from loadplan.operations.recovery import recover
from loadplan.repository.backfills import interrupt_dead
from loadplan.repository.records import Instance, Run
from loadplan.repository.renaming import follow_project_rename
from loadplan.repository.repository import Repository
from loadplan.repository.sqlite import SqliteStore
from loadplan.repository.store import RepositoryError, Store
from loadplan.repository.versions import Versions

if TYPE_CHECKING:
    from loadplan.compiler.lineage.scans import Scans
    from loadplan.compiler.lineage.survey import Survey
    from loadplan.databases.base import Watcher
    from loadplan.databases.pool import Pool
    from loadplan.operations.reuse import Reuse

LEASE_SECONDS = 60
InstanceRef = int | str | None  # a number, a plan's name for its latest instance, or None for the project's latest
Whereabouts = tuple[Path, str | None, str | None, str | None]  # the arguments of a Workspace


class MissingError(InvalidError):
    """The call names something that does not exist."""


class Workspace:
    def __init__(
        self,
        folder: Path,
        context: str | None = None,
        name: str | None = None,
        actor: str | None = None,
        reuse: "Reuse | None" = None,
        *,
        recovers: bool = True,
    ) -> None:
        """Unless `recovers`, opening the repository leaves dead runs as they are."""
        self._recovers = recovers
        self.folder, self._actor, self._reuse = folder, actor, reuse
        self._lent_as: Hashable = None
        self.name = name  # of a deployed project, to use in place of the folder's files
        self.context = context  # if set, only its instances are looked at
        self.checkout = ProjectFiles(folder, folder, self.version_files)
        self.is_checkout = not name and ((folder / PROJECT_FILE).exists() or (folder / "plans").is_dir())
        self.own_lease: float | None = None  # an agent's, in place of the project's
        self._project: str | None = None
        self._repository: Repository | None = None
        self._is_real = self.is_shared = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if "pool" in vars(self):
            self.pool.close()
        if self._repository and self._reuse and self._lent_as:
            self._reuse.take_back(self._lent_as, self._repository.store)
        elif self._repository:
            self._repository.store.close()
        if "_scans" in vars(self) and self._scans.is_changed and not error:
            with suppress(OSError, RepositoryError):  # a read-only checkout just has no cache
                self.state_folder()
                self._scans.save()

    @property
    def _deployed(self) -> str | None:
        if not self._project and not self.is_checkout:
            from loadplan.operations.versions.deployed import deployed_project

            self._project = deployed_project(self)
        return None if self.is_checkout else self._project

    @property
    def project(self) -> str:
        if self._reuse and not self._repository:
            self._location()  # which may know the name better than a broken file does
        return self._project or self._deployed or self.checkout.name

    @project.setter
    def project(self, name: str) -> None:
        self._project = name

    def need_project(self) -> None:
        if not self.is_checkout and not self._deployed:
            raise InvalidError(
                f"there is no {PROJECT_FILE} here or above, and no deployed version. "
                "Go to a project, pass --project, or type 'loadplan init' or 'loadplan import FILE'."
            )

    @cached_property
    def files(self) -> ProjectFiles:
        """The checkout's, or where there is none the current version's."""
        return self.version_files(None) if self._deployed else self.checkout

    def version_files(self, number: int | None) -> ProjectFiles:
        from loadplan.operations.versions.deployed import find_version, version_files

        if not self._reuse:
            return version_files(self, number)
        version = find_version(self, number)
        files = self._reuse.versions.get(version.digest)
        if not files or files.version != version.number or not files.folder.is_dir():
            files = self._reuse.versions[version.digest] = version_files(self, version.number)
        fresh = ProjectFiles(files.folder, self.folder, self.version_files)
        fresh.name, fresh.version, fresh.pins, fresh.cache = files.name, files.version, files.pins, files.cache
        return fresh

    def use_version(self, number: int | None) -> None:
        if number is not None:
            self.files = self.version_files(number)

    @property
    def runs_only_versions(self) -> bool:
        """Whether runs from this folder take the current version, whatever files it has."""
        if self._deployed or self.repository.is_execution():
            return True
        return Versions(self.repository.store).overrides_checkout(self.project)

    def choose_code(self, number: int | None, *, current: bool = False) -> None:
        """For a run: that version, else the current one if asked for, else what the repository lets run from here."""
        if number is not None or current or self._deployed:
            self.files = self.version_files(number)
        elif self.runs_only_versions:
            from loadplan.operations.versions.deployed import current_if_unedited

            self.files = current_if_unedited(self)
        elif self.is_shared and not self.checkout.spec.name:
            raise InvalidError(
                "the repository has no version to run, and a project needs a name to share it. "
                f"Type 'loadplan import FILE', or add 'name:' to {PROJECT_FILE}."
            )
        else:
            self.files = self.checkout

    @cached_property
    def pool(self) -> "Pool":
        """Planning and running share it, so that a DuckDB file is opened once."""
        from loadplan.databases.pool import Pool

        return Pool()

    def survey(self, watcher: "Watcher | None" = None, *, servers: bool = True) -> "Survey":
        from loadplan.compiler.lineage.survey import Survey

        return Survey(self.folder, self.pool, lambda: self._scans, watcher, servers=servers)

    @cached_property
    def _scans(self) -> "Scans":
        """They go by content alone, so all surveys share them."""
        from loadplan.compiler.lineage.scans import Scans

        return Scans(self.folder / STATE_FOLDER)

    @cached_property
    def actor(self) -> str:
        try:
            return self._actor or pwd.getpwuid(os.getuid()).pw_name
        except KeyError:  # a container's user may have no name
            return f"uid {os.getuid()}"

    @property
    def repository(self) -> Repository:
        """For reading. Where there is none yet it is an empty one, and no file is made."""
        return self._repository or self._open(create=False)

    def writable_repository(self) -> Repository:
        if self._repository and self._is_real:
            return self._repository
        if self._repository:
            self._repository.store.close()
        return self._open(create=True)

    def _open(self, *, create: bool) -> Repository:
        location = self._location()
        self._is_real = create or not isinstance(location, Path) or location.exists()
        if self._reuse and (not isinstance(location, Path) or location.exists()):
            # A file that was put in the place of another is another repository.
            self._lent_as = location.stat().st_ino if isinstance(location, Path) else location
            store = self._reuse.lend(self._lent_as, lambda: self._connect(location))
        else:
            store = self._connect(location)
        self._repository = Repository(store)
        if self._recovers:
            self.recover()
        return self._repository

    def _connect(self, location: Path | Connection) -> Store:
        if not isinstance(location, Path):
            return _postgresql_store(location, self.own_lease or self.checkout.spec.lease or LEASE_SECONDS)
        if self._is_real and not location.parent.is_dir():
            self.state_folder() if location.parent == self.folder / STATE_FOLDER else _make_folder(location.parent)
        return SqliteStore(location if self._is_real else None)

    def recover(self) -> None:
        if self.repository.dead_runs():
            files = self.checkout
            with suppress(LoadplanError):  # an import needs no project, and may find several
                files = self.files
            recover(self.repository, files)
        if self.is_checkout and not self.is_shared and "LOADPLAN_REPOSITORY" not in os.environ:
            follow_project_rename(self.repository.store, self.checkout.name)
        interrupt_dead(self.repository.store)

    @property
    def is_on_postgresql(self) -> bool:
        return not isinstance(self._location(), Path)

    def mask_password(self, secrets: Secrets) -> None:
        """The repository's, which steps inherit with the environment."""
        location = self._location()
        for secret in () if isinstance(location, Path) else location.secrets:
            secrets.add(secret)

    @property
    def lease(self) -> float:
        return self.files.spec.lease or LEASE_SECONDS

    def _location(self) -> Path | Connection:
        """A server keeps to what it had while loadplan.yaml is broken, or a typo would lock everyone out."""
        if not self._reuse:
            return self._stated_location()
        try:
            self._reuse.last_good = self._stated_location(), self.checkout.name
        except InvalidError:
            if not self._reuse.last_good:
                raise
        location, self.checkout.name = self._reuse.last_good
        return location

    def _stated_location(self) -> Path | Connection:
        spec = self.checkout.spec
        if spec.lost("repository", "name"):
            self.checkout.mistakes.raise_any()  # it may name another repository
        given, mistakes = os.environ.get("LOADPLAN_REPOSITORY"), Mistakes()
        place = Place("LOADPLAN_REPOSITORY", 0) if given else spec.place("repository")
        location: Path | Connection = self.folder / STATE_FOLDER / "repository.db"
        try:
            text = (given or expand_env(spec.repository or "")).removeprefix("sqlite:///")
            if "://" in text:
                location = parse_connection("repository", ConnectionSpec(url=text), self.folder)
                if location.dialect != "postgresql":
                    raise ValueError("it is a SQLite file or a PostgreSQL database. Give a path, or postgresql://...")
            elif text or spec.repository:
                location = self.folder / Path(text).expanduser()
        except ValueError as error:
            mistakes.add(place, f"repository: {error}")
        is_own = isinstance(location, Path) and Path(os.path.normpath(location)).is_relative_to(self.folder)
        self.is_shared = not is_own
        if self.is_checkout and not spec.name and not is_own and not mistakes.found:
            message = "a repository outside the project may be shared, so the project needs a name."
            mistakes.add(place, f"{message} Add 'name:' to loadplan.yaml.")
        mistakes.raise_any()
        return location

    def state_folder(self) -> Path:
        folder = self.folder / STATE_FOLDER
        if not folder.is_dir():
            _make_folder(folder)
            (folder / ".gitignore").write_text("*\n")
        return folder

    def instance(self, ref: InstanceRef) -> Instance:
        repository, text = self.repository, str(ref)
        if text.isdecimal() and len(text) < 19 and (instance := repository.instance(int(text))):
            if instance.project != self.project:
                raise InvalidError(f"instance {ref} belongs to the project '{instance.project}'. Use it from there.")
            if self.context and instance.context != self.context:
                raise InvalidError(f"instance {ref} did not run in the context '{self.context}', and keeps its own.")
            return instance
        if instance := repository.latest_instance(self.project, None if ref is None else text, self.context):
            return instance
        if text.isdecimal():
            raise MissingError(f"there is no instance {ref}. 'loadplan runs' lists them.")
        if ref is None or text in self.files.plan_files:
            fact = f"{ref} has not run yet" if ref else "nothing has run yet"
            where = f" in {self.context}" if self.context else ""
            raise MissingError(f"{fact}{where}. Start it with 'loadplan run {ref or 'PLAN'}'.")
        raise MissingError(unknown("plan", text, {*repository.plans(self.project), *self.files.plan_files}))

    def run(self, instance: Instance, number: int | None) -> Run:
        latest = self.repository.latest_run(instance)
        if number is None:
            return latest
        if not (1 <= number <= latest.number and (run := self.repository.run(instance.id, number))):
            raise MissingError(f"instance {instance.id} has no run {number}. Its latest is run {latest.number}.")
        return run


def _postgresql_store(connection: Connection, lease: float) -> Store:
    from loadplan.databases.pool import adapter

    adapter("postgresql")  # which says how to install the driver
    from loadplan.repository.postgresql import PostgresqlStore

    return PostgresqlStore(connection, lease)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RepositoryError(f"cannot create {folder}: {error.strerror}") from None
