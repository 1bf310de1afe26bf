"""Bundles and stored versions."""

import os

from loadplan.databases.folder import absolute
from loadplan.operations.api.base import Base
from loadplan.operations.reports import (
    BundleReport,
    Deployment,
    FileChange,
    RepositoryKind,
    VersionReport,
)


class Versioning(Base):
    def export(self, file: str | os.PathLike[str], *, version: int | None = None) -> BundleReport:
        """Write the project's definitions, or a stored version, as one bundle."""
        from loadplan.operations.versions.deploying import export

        with self._workspace() as workspace:
            return export(workspace, absolute(file), version)

    def import_bundle(self, file: str | os.PathLike[str]) -> Deployment:
        """Store a bundle as the current version of its project."""
        from loadplan.operations.versions.deploying import import_bundle

        with self._workspace() as workspace:
            return import_bundle(workspace, absolute(file))

    def deploy(self) -> Deployment:
        """Store the folder's files as the current version."""
        from loadplan.operations.versions.deploying import deploy

        with self._workspace() as workspace:
            return deploy(workspace)

    def versions(self) -> list[VersionReport]:
        """Oldest first."""
        from loadplan.operations.versions.deploying import listing

        with self._workspace() as workspace:
            return listing(workspace)

    def compare_versions(self, first: int, second: int) -> list[FileChange]:
        """The files that differ."""
        from loadplan.operations.versions.deploying import compare

        with self._workspace() as workspace:
            return compare(workspace, first, second)

    def rollback(self, version: int) -> Deployment:
        """Make a stored version the current one."""
        from loadplan.operations.versions.deploying import rollback

        with self._workspace() as workspace:
            return rollback(workspace, version)

    def unpack(self, source: int | str | os.PathLike[str], folder: str | os.PathLike[str]) -> BundleReport:
        """Write the files of a stored version or a bundle into an empty or a new folder."""
        from loadplan.operations.versions.deploying import unpack

        with self._workspace() as workspace:
            return unpack(workspace, source if isinstance(source, int) else absolute(source), absolute(folder))

    def repository_kind(self, kind: RepositoryKind | None = None) -> RepositoryKind:
        """The repository's kind, after setting it if one is given. It holds for all of its projects."""
        from loadplan.operations.versions.deploying import repository_kind

        with self._workspace() as workspace:
            return repository_kind(workspace, kind)
